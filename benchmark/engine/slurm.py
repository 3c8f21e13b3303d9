"""Carrying out runs as a Slurm job array. The jobs outlive a lost terminal, and a command rejoins them."""

import importlib.util
import os
import pickle
import shutil
import subprocess
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..base.errors import UserError
from ..base.files import digest, write_atomically
from ..base.progress import plural
from ..storage.store import Store
from ..study.allocation import Allocation
from ..study.run import Run
from .batch import RunBatch
from .execution import Outcome, fail, is_finished
from .progress_tracker import ProgressTracker
from .sbatch import requests_gpu, sbatch_options
from .slurm_task import Task, report_file

_JOBS = "slurm/jobs.json"
_ARRAY_SIZE = 1000
_REQUEUES = 100
_LONGEST_POLL = 30
#: A file written on a node may take this many seconds to show on a shared file system.
_FILE_DELAY = 10


def check_slurm(out: Path) -> None:
    """Refuse at once what would only fail after the corpora are loaded."""
    if not importlib.util.find_spec("submitit"):
        raise UserError('--slurm needs submitit. In a clone of lubench: pip install ".[slurm]"')
    if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
        raise UserError("--slurm: sbatch, srun and squeue are not on the PATH. Use a cluster's login node.")
    if set(str(out.absolute())) & set("%\\\n"):
        raise UserError(f"{out}: Slurm cannot write to a path with % or a backslash. Give --out.")


def queued(store: Store) -> dict[str, str]:
    """The state of each job that is waiting or running for this folder, by its id."""
    if not (store.has(_JOBS) and shutil.which("squeue")):
        return {}
    listing = _slurm("squeue", "--noheader", "--all", "--array", "--format=%i %T", f"--name={_name(store)}")
    return dict(line.split() for line in listing.splitlines())


def run_on_slurm(
    runs: Sequence[Run], shipment: RunBatch, allocation: Allocation, watch: ProgressTracker
) -> None:
    """Submit the runs that have no job yet, and wait for all. Ctrl-C cancels the folder's jobs."""
    store = Store(shipment.root)
    if allocation.slurm and not allocation.slurm.gpus and requests_gpu(allocation.slurm.options):
        watch.display.say("Warning: slurm.options asks for a GPU, which the runs use only with slurm.gpus=1.")
    try:
        _Array(runs, shipment, allocation, watch, store).wait()
    except KeyboardInterrupt:
        _slurm("scancel", f"--name={_name(store)}")
        raise


def tidy(store: Store) -> None:
    """Remove all but the scripts and logs, once the folder has no jobs."""
    if store.has(_JOBS) and not queued(store):
        ours = "slurm/shipment-*.pkl", "slurm/*_submitted.pkl", "slurm/*_result.pkl", report_file("*"), _JOBS
        for name in [name for pattern in ours for name in store.find(pattern)]:
            store.remove(name)


class _Array:
    def __init__(
        self,
        runs: Sequence[Run],
        shipment: RunBatch,
        allocation: Allocation,
        watch: ProgressTracker,
        store: Store,
    ) -> None:
        self.runs, self.allocation, self.watch, self.store = runs, allocation, watch, store
        self.file = f"slurm/shipment-{uuid.uuid4().hex}.pkl"
        write_atomically(store.root / self.file, pickle.dumps(shipment))
        live, known = queued(store), store.read_json(_JOBS)["jobs"] if store.has(_JOBS) else {}
        #: Job ids by run folder.
        self.jobs: dict[str, str] = {folder: job for folder, job in known.items() if job in live}
        self.inherited = self.jobs.keys() & watch.left.keys()
        # A command that died while submitting leaves jobs of which nothing is known.
        if strays := live.keys() - set(self.jobs.values()):
            _slurm("scancel", *strays)
        if self.inherited:
            watch.display.say(f"Rejoining {plural(len(self.inherited), 'Slurm job')}")

    def wait(self) -> None:
        start = time.monotonic()
        gone: dict[str, float] = {}
        while self.watch.left:
            self._submit([i for i, run in enumerate(self.runs) if run.folder not in self.jobs])
            time.sleep(min(1 + (time.monotonic() - start) / 50, _LONGEST_POLL))
            try:
                live = queued(self.store)
            except OSError as error:
                self.watch.show(f"{error}; trying again")
                continue
            for run in list(self.watch.left.values()):
                if (job := self.jobs[run.folder]) not in live:
                    waited = time.monotonic() - gone.setdefault(job, time.monotonic())
                    self._collect(run, patient=waited < _FILE_DELAY)
            states = Counter(live.values())
            self.watch.show("Slurm: " + ", ".join(f"{n} {state.lower()}" for state, n in states.items()))

    def _collect(self, run: Run, patient: bool) -> None:
        """Take the outcome of a job that has left the queue."""
        store, job = self.store, self.jobs[run.folder]
        report = store.read_json(report_file(job)) if store.has(report_file(job)) else {}
        if is_finished(run, store):
            self.watch.end(run, Outcome("finished"))
        elif run.folder in self.inherited:
            # It may have had other partitions to predict, or other limits.
            self.inherited.remove(run.folder)
            del self.jobs[run.folder]
        elif report.get("status") == "declined" or (report and store.has(run.failure)):
            self.watch.end(run, Outcome(report["status"], report["reason"]))
        elif report.get("status") == "failed":
            self.watch.end(run, fail(run, store, report["reason"]))
        elif not patient:
            log = store.root / f"slurm/{job}_0_log.out"
            cause = f"see {log}" if log.exists() else "it wrote no log, so the nodes may not see this folder"
            self.watch.end(run, fail(run, store, f"Slurm job {job} ended without a result; {cause}"))

    def _submit(self, indices: list[int]) -> None:
        import submitit

        allocation, store, slurm = self.allocation, self.store, self.allocation.slurm
        assert slurm
        options = sbatch_options(slurm, allocation.threads)
        # Some versions of srun do not inherit it.
        srun_args = [f"--cpus-per-task={options['cpus-per-task']}"] if "cpus-per-task" in options else []
        for at in range(0, len(indices), _ARRAY_SIZE):
            chosen = indices[at : at + _ARRAY_SIZE]
            executor = submitit.SlurmExecutor(store.root / "slurm", max_num_timeout=_REQUEUES)
            executor.update_parameters(
                job_name=_name(store),
                # submitit needs the limit to tell a timeout from pre-emption.
                time=slurm.minutes,
                array_parallelism=len(allocation.devices),
                # Slurm may send the signal a minute early.
                signal_delay_s=min(90, 5 * slurm.minutes),
                srun_args=srun_args,
                stderr_to_stdout=True,
                wckey=None,
                additional_parameters=options,
            )
            store.write_json(_JOBS, {"jobs": self.jobs})
            tasks = [Task(store, self.file, index, self.runs[index].folder, allocation) for index in chosen]
            try:
                with _outside_any_job():
                    jobs = executor.submit_array(tasks)
            except RuntimeError as error:
                raise UserError(f"Slurm refused the jobs: {error}") from error
            self.jobs |= {self.runs[i].folder: job.job_id for i, job in zip(chosen, jobs, strict=True)}
            store.write_json(_JOBS, {"jobs": self.jobs})
            array = jobs[0].job_id.partition("_")[0]
            self.watch.display.say(f"Submitted {plural(len(jobs), 'run')} as Slurm job {array}")


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """If this command is itself a job, its limits must not pass to the jobs that it submits."""
    own = [name for name in os.environ if name.startswith("SLURM_") and name != "SLURM_CONF"]
    hidden = {name: os.environ.pop(name) for name in own if "SLURM_JOB_ID" in own}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _name(store: Store) -> str:
    return f"lubench-{digest(str(store.root.resolve()))[:12]}"


def _slurm(*command: str) -> str:
    # A user's own filters would hide jobs, or list those that have ended.
    plain = {
        name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=plain)
    if done.returncode:
        raise OSError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
