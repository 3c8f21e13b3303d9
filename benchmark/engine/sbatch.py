"""The options of sbatch for one run: lubench's own, and the user's in place of those they conflict with."""

import re
from collections.abc import Mapping

from ..study.config import Slurm

Options = Mapping[str, str | bool]
#: Each of lubench's options, and the others that ask for the same thing.
_ALTERNATIVES = {
    "mem": {"mem-per-cpu", "mem-per-gpu"},
    "cpus-per-task": {"cpus-per-gpu"},
    "requeue": {"no-requeue"},
}


def sbatch_options(slurm: Slurm, threads: int) -> Options:
    """Long options by name. True stands for one without a value, and the user's False removes one."""
    own: dict[str, str | bool] = {
        "partition": slurm.partition or False,
        "mem": f"{slurm.memory_gb}G",
        "cpus-per-task": str(threads),
        "requeue": True,
    }
    if slurm.gpus and not requests_gpu(slurm.options):
        own["gpus-per-node"] = str(slurm.gpus)
    given = {name for name, value in slurm.options.items() if value is not False}
    for name, alternatives in _ALTERNATIVES.items():
        if alternatives & given:
            del own[name]
    options = own | slurm.options
    # Most clusters requeue unless they are told not to.
    if options.get("requeue") is False:
        options["no-requeue"] = True
    return {name: value for name, value in options.items() if value is not False}


def requests_gpu(options: Options) -> bool:
    """Whether one of the options asks for a GPU. `gres` may also ask for something else, such as a disk."""
    for name, value in options.items():
        if value is not False and name in ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"):
            return True
        if name in ("gres", "tres-per-task") and re.search(r"(^|[,/:])(gpu|mps|shard)\b", str(value)):
            return True
    return False
