"""How many runs go at once, on which devices, with how many threads and in which precision."""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal

from ..base.cards import is_exclusive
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
    """`devices` has an entry for each run that goes at once, with the cards first.

    `slurm` is set if they go to a cluster.
    """

    devices: list[str]
    threads: int
    precision: str
    slurm: Slurm | None = None
    #: Whether the precision was chosen for this machine's hardware, not by the user.
    automatic: bool = False
    #: This machine's cards that extract a pretrained encoder's features, for any method.
    cards: tuple[str, ...] = ()
    #: Whether exclusive mode holds each card to one run.
    exclusive: bool = False

    def __str__(self) -> str:
        place = "Slurm" if self.slurm else ", ".join(dict.fromkeys(self.devices))
        text = f"{place}, {len(self.devices)} at a time, {plural(self.threads, 'thread')} each"
        limit = "; a card in exclusive mode takes one run at a time" if self.exclusive else ""
        return f"{text}, {self.precision}{limit}"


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
    classes = [choice.cls for choice in experiment.methods.values()]
    trained = [cls for cls in classes if not cls.baseline]
    runs, exclusive = max(len(trained) * runs_per_method, 1), False
    if slurm:
        devices = ["cuda:0" if config.slurm.gpus else "cpu"]
        if device not in ("auto", devices[0].partition(":")[0]):
            raise UserError(f"--device {device}: with --slurm, choose the device by `slurm.gpus`")
        slots, threads = devices * (jobs or _SLURM_JOBS), config.threads or 1
        cards = _cards(choose_devices("auto")) if config.slurm.gpus else ()
    else:
        devices = choose_devices(device)
        cards = _cards(devices)
        training_cards = cards if any(cls.uses_gpu for cls in classes) else ()
        if jobs:
            slots = list(islice(cycle(training_cards or ["cpu"]), jobs))
        else:
            exclusive = any(map(is_exclusive, training_cards))
            card_runs = sum(cls.uses_gpu for cls in trained) * runs_per_method if training_cards else 0
            card_slots = _card_slots(training_cards, exclusive)[: max(card_runs, 1)]
            slots = (card_slots + ["cpu"] * (runs - card_runs))[: min(_host_jobs(config.threads or 1), runs)]
        threads = config.threads or max(cores() // min(len(slots), runs), 1)
    # The scores of bfloat16 on a GPU have not been compared with those of float32.
    native = devices == ["cpu"] and has_bfloat16("cpu")
    automatic = config.precision == "auto"
    precision = ("bfloat16" if native else "float32") if automatic else config.precision
    slots = slots[: len(classes) * runs_per_method]
    return Allocation(slots, threads, precision, config.slurm if slurm else None, automatic, cards, exclusive)


def _cards(devices: list[str]) -> tuple[str, ...]:
    return tuple(device for device in devices if device != "cpu")


def _card_slots(cards: tuple[str, ...], exclusive: bool) -> list[str]:
    """The cards in turn, once for each run that they take at a time."""
    room = min(map(memory, cards), default=0) // _CARD_BYTES
    return list(cards) * (1 if exclusive else max(min(room, _RUNS_PER_CARD), 1))


def _host_jobs(threads: int) -> int:
    """How many runs the cores and the memory take at a time."""
    return max(min(cores() // threads, memory("cpu") // _HOST_BYTES - 1), 1)
