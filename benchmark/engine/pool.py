"""Carrying out runs in worker processes on this machine."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from ..storage.store import Store
from ..study.plan import Run
from .batch import Receiver, RunBatch
from .execution import fail
from .processes import in_workers
from .progress_tracker import ProgressTracker


def run_in_workers(
    runs: Sequence[Run], batch: RunBatch, devices: Sequence[str], tracker: ProgressTracker
) -> None:
    """One worker for each of `devices`. One that dies fails only its run, and none outlives this call.

    Runs that a worker cannot train as planned stay in `tracker.left`.
    """
    needs_card = [run.setup.device != "cpu" for run in runs]
    with closing(in_workers(partial(Receiver, batch), needs_card, devices, batch.threads)) as events:
        for index, kind, content, at in events:
            if kind == "progress":
                tracker.progress(runs[index], content[0], content[1], at)
            elif content is not None:
                outcome = content if kind == "ended" else fail(runs[index], Store(batch.root), content)
                tracker.end(runs[index], outcome, at)
