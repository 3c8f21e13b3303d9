"""How many runs go at once, on which devices, with how many threads and in which precision."""

from dataclasses import dataclass
from typing import Literal

from ..base.errors import UserError
from ..base.hardware import choose_devices, has_bfloat16, memory
from ..base.parallel import cores
from ..base.progress import plural
from .config import Slurm
from .experiment import Experiment

#: The memory to allow for a run on the host, and on a card. The paper's networks need about half.
_HOST_BYTES, _CARD_BYTES = 2 * 10**9, 6 * 10**9
#: A step of these networks is too small to fill a card.
_RUNS_PER_CARD = 4
_SLURM_JOBS = 256
#: None is "auto" unless the plan has methods of the caller's own.
Jobs = int | Literal["auto"] | None


@dataclass(frozen=True)
class Allocation:
    """`devices` has an entry for each run that goes at once. `slurm` is set if they go to a cluster."""

    devices: list[str]
    threads: int
    precision: str
    slurm: Slurm | None = None
    #: Whether the precision was chosen for this machine's hardware, not by the user.
    automatic: bool = False

    def __str__(self) -> str:
        place = "Slurm" if self.slurm else ", ".join(dict.fromkeys(self.devices))
        return (
            f"{place}, {len(self.devices)} at a time, {plural(self.threads, 'thread')} each, {self.precision}"
        )


def allocate(experiment: Experiment, device: str, jobs: Jobs, slurm: bool, splits: int = 0) -> Allocation:
    """Nothing here depends on which runs are finished or on the load, so a repeated command gets the same.

    `splits` counts the folds of all corpora and conditions, once they are known.
    """
    config = experiment.config
    runs_per_method = splits * config.seeds or experiment.runs_per_method
    if jobs is None and not slurm:
        # A user's method may read anything that the calling program has set, and a worker would not see it.
        homes = (choice.cls.__module__ for choice in experiment.methods.values())
        jobs = None if all(home.startswith("lubench.") for home in homes) else 1
    elif jobs == "auto":
        jobs = None
    if jobs is not None and (type(jobs) is not int or jobs < 1):
        raise UserError(f"--jobs {jobs}: give a whole number, at least 1")
    trained = sum(not choice.cls.baseline for choice in experiment.methods.values())
    runs = max(trained * runs_per_method, 1)
    if slurm:
        devices = ["cuda:0" if config.slurm.gpus else "cpu"]
        if device not in ("auto", devices[0].partition(":")[0]):
            raise UserError(f"--device {device}: with --slurm, choose the device by `slurm.gpus`")
        jobs, threads = jobs or _SLURM_JOBS, config.threads or 1
    else:
        devices = choose_devices(device)
        jobs = jobs or min(_suited(devices, config.threads or 1), runs)
        threads = config.threads or max(cores() // min(jobs, runs), 1)
    # The scores of bfloat16 on a GPU have not been compared with those of float32.
    native = devices == ["cpu"] and has_bfloat16("cpu")
    automatic = config.precision == "auto"
    precision = ("bfloat16" if native else "float32") if automatic else config.precision
    slots = [
        devices[slot % len(devices)] for slot in range(min(jobs, len(experiment.methods) * runs_per_method))
    ]
    return Allocation(slots, threads, precision, config.slurm if slurm else None, automatic)


def _suited(devices: list[str], threads: int) -> int:
    limits = [cores() // threads, memory("cpu") // _HOST_BYTES - 1]
    if devices != ["cpu"]:
        per_card = min(min(map(memory, devices)) // _CARD_BYTES, _RUNS_PER_CARD)
        limits.append(len(devices) * max(per_card, 1))
    return max(min(limits), 1)
