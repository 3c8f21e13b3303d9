"""What one measurement is asked to do, and the clock that ends it."""

import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

#: Unless their number is given, this many repeats are timed, or fewer once they have taken this long.
REPEATS = 5
ENOUGH_SECONDS = 5.0


@dataclass(frozen=True)
class Sizes:
    """The sizes of the synthetic inputs. A batch is the paper's."""

    sequences: int = 5
    frames: int = 300
    raters: int = 6
    predicted_sequences: int = 5
    egemaps_seconds: float = 5
    recordings: int = 18
    recording_seconds: int = 300
    utterances: int = 967
    features: int = 924
    seeds: int = 10
    clips: int = 2000
    clip_features: int = 1536
    audio_clips: int = 5000


@dataclass(frozen=True)
class Job:
    """One side of one row: lubench's, or the `plain` baseline."""

    name: str
    plain: bool
    device: str = "cpu"
    precision: str = "float32"
    threads: int = 1
    repeats: int | None = None
    sizes: Sizes = field(default_factory=Sizes)


#: Called after each repeat, with the number of steps in it. It raises when enough have been timed.
Lap = Callable[[int], None]


class _Enough(Exception):
    pass


def clock(work: Callable[[Lap], None], repeats: int | None, warm_up_steps: int = 1) -> tuple[float, int]:
    """The median seconds of a step of endless `work`, and the number of repeats after the warm-up."""
    ends: list[float] = []
    seconds: list[float] = []

    def lap(steps: int) -> None:
        nonlocal warm_up_steps
        warm_up_steps -= steps
        if warm_up_steps > 0:
            return
        ends.append(time.perf_counter())
        if len(ends) > 1:
            seconds.append((ends[-1] - ends[-2]) / steps)
        if len(seconds) == (repeats or REPEATS) or (not repeats and ends[-1] - ends[0] > ENOUGH_SECONDS):
            raise _Enough

    with suppress(_Enough):
        work(lap)
    return statistics.median(seconds), len(seconds)


def repeat(function: Callable[[], object], lap: Lap) -> None:
    """Call `function` until the clock has enough."""
    while True:
        function()
        lap(1)
