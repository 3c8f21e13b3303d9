"""A one-node Slurm cluster on loopback, from Debian's slurmctld, slurmd and slurm-client.

`python tests/cluster.py` runs one until Ctrl-C. It has no authentication, so every user of the machine can
run jobs as you: start it only on a machine of your own.
"""

import getpass
import ipaddress
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

CONFIG = """\
ClusterName=lubench
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
# A requeued job waits this long.
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=2
ReturnToService=2
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


@contextmanager
def cluster():
    """Yields the file for `SLURM_CONF`. A job in the partition `urgent` pre-empts those in `main`."""
    host = socket.gethostname()
    # The daemons listen on the address of the host's name.
    if not ipaddress.ip_address(socket.gethostbyname(host)).is_loopback:
        raise OSError(f"{host} is not a loopback address, so the cluster would be open to the network")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
            ports = one.getsockname()[1], two.getsockname()[1]
        file = folder / "slurm.conf"
        file.write_text(
            CONFIG.format(host=host.partition(".")[0], ports=ports, user=getpass.getuser(), folder=folder)
        )
        env = os.environ | {"SLURM_CONF": str(file), "PATH": f"{os.environ['PATH']}:/usr/sbin"}
        log = stack.enter_context((folder / "log").open("w"))
        for daemon in ("slurmctld", "slurmd"):
            process = subprocess.Popen(
                [daemon, "-D"], env=env, stdout=log, stderr=log, start_new_session=True
            )
            stack.enter_context(process)
            stack.callback(process.terminate)

        def wait_for(output, *command):
            deadline = time.monotonic() + 60
            while subprocess.run(command, env=env, capture_output=True, text=True).stdout.strip() != output:
                if time.monotonic() > deadline:
                    raise OSError(f"Slurm does not answer:\n{(folder / 'log').read_text()}")
                time.sleep(0.2)

        wait_for("idle", "sinfo", "--noheader", "--partition=main", "--format=%T")
        try:
            yield file
        finally:
            subprocess.run(["scancel", "--user", getpass.getuser()], env=env)
            wait_for("", "squeue", "--noheader")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), cluster() as conf:
        print(f"export SLURM_CONF={conf}", flush=True)
        signal.pause()
