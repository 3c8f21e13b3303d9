"""Following the runs of a plan as they start, advance and end."""

import heapq
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from ..base.progress import Display, clock
from ..study.run import Run
from .execution import Outcome


class ProgressTracker:
    """Shows progress and the time left while `jobs` runs go at once, and passes each outcome on."""

    def __init__(
        self, runs: Sequence[Run], jobs: int, display: Display, on_end: Callable[[Run, Outcome], None]
    ) -> None:
        self.left = {run.folder: run for run in runs}
        self.total, self.jobs, self.display, self.on_end = len(runs), jobs, display, on_end
        self._started: dict[str, float] = {}
        # The first and the latest (time, share) of each run in progress. A resumed one starts above 0.
        self._marks: dict[str, list[tuple[float, float]]] = {}
        self._seconds: dict[tuple[str, str], list[float]] = defaultdict(list)

    def progress(self, run: Run, epoch: int = 0, epochs: int = 0, at: float | None = None) -> None:
        """`run` has started, or has finished an epoch: now, or `at` an earlier time."""
        at = at or time.monotonic()
        if not epochs:
            self._started[run.folder] = at
        else:
            self._marks.setdefault(run.folder, [])[1:] = [(at, epoch / epochs)]
        self.show(f"{run}: epoch {epoch} of {epochs}" if epochs else str(run))

    def show(self, text: str) -> None:
        """Put `text` beside the bar."""
        done = self.total - len(self.left)
        share = (done + sum(marks[-1][1] for marks in self._marks.values())) / self.total
        self.display.show(f"[{done}/{self.total}] {text}{self._remaining()}", share)

    def end(self, run: Run, outcome: Outcome, at: float | None = None) -> None:
        """`run` is over."""
        del self.left[run.folder]
        self._marks.pop(run.folder, None)
        text = f"[{self.total - len(self.left)}/{self.total}] {run}: {outcome.status}"
        text += f" ({outcome.reason})" if outcome.reason else ""
        if run.folder in self._started:
            seconds = (at or time.monotonic()) - self._started[run.folder]
            text += f" in {clock(seconds)}"
            if outcome.status == "finished":
                self._seconds[run.kind].append(seconds)
        self.display.say(text + self._remaining())
        self.on_end(run, outcome)

    def _remaining(self) -> str:
        """Runs of one kind take alike, and a kind that has not been seen takes the average."""
        typical = {kind: fmean(seconds) for kind, seconds in self._seconds.items()}
        for folder, marks in self._marks.items():
            (start, first), (end, last) = marks[0], marks[-1]
            if last > first:
                typical.setdefault(self.left[folder].kind, (end - start) / (last - first))
        trained = {folder: run.kind for folder, run in self.left.items() if not run.choice.cls.baseline}
        if not (known := [typical[kind] for kind in set(trained.values()) & set(typical)]):
            return ""
        shares = {folder: marks[-1][1] for folder, marks in self._marks.items()}
        each = [typical.get(kind, fmean(known)) * (1 - shares.get(f, 0)) for f, kind in trained.items()]
        return f", about {clock(makespan(each, self.jobs))} left"


def makespan(seconds: Sequence[float], jobs: int) -> float:
    """How long it takes `jobs` workers to get through work of these durations, in order."""
    busy = [0.0] * min(jobs, len(seconds))
    for duration in seconds:
        heapq.heapreplace(busy, busy[0] + duration)
    return max(busy, default=0)
