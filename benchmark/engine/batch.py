"""Runs packed for another process, which must train them with the very code that their keys hash."""

import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import UserError, explain
from ..models.fitting import Progress
from ..models.registry import load_plugin
from ..storage.store import Store
from ..study.plan import Plan, Run
from .execution import Outcome, execute


@dataclass(frozen=True)
class RunBatch:
    """Pickled runs, and what it takes to unpickle them."""

    runs: bytes
    search_path: list[str]
    plugins: list[Path]
    root: Path
    threads: int

    @classmethod
    def pack(cls, runs: Sequence[Run], plan: Plan, store: Store) -> RunBatch:
        import cloudpickle

        try:
            packed = cloudpickle.dumps(list(runs))
        except Exception as error:
            raise UserError(f"a method cannot be sent to another process ({explain(error)})") from error
        return cls(packed, list(sys.path), plan.plugins, store.root.absolute(), plan.allocation.threads)


class Receiver:
    """A batch, unpacked. The code is loaded and compared at once, so that later edits do no harm."""

    def __init__(self, batch: RunBatch) -> None:
        sys.path[:] = batch.search_path
        # A script's classes arrive as members of `__main__`, whose file here does not vouch for them.
        vars(sys.modules["__main__"]).pop("__file__", None)
        for path in batch.plugins:
            load_plugin(path)
        self.batch = batch
        self.runs: list[Run] = pickle.loads(batch.runs)
        methods = {run.label: run for run in self.runs}
        self.as_planned = {label: run.identity.holds(run.choice) for label, run in methods.items()}

    def execute(self, index: int, device: str, progress: Progress) -> Outcome | None:
        """Carry out one of the runs. None if its code or variables here are not what was planned."""
        run = self.runs[index].on(device)
        if not self.as_planned[run.label]:
            return None
        return execute(run, Store(self.batch.root), self.batch.threads, progress)
