"""Runs packed for another process, which must train them with the very code that their keys hash."""

import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lubench.errors import UserError, explain
from lubench.execution import Outcome, execute, fail
from lubench.fingerprint import live_values, source_hash
from lubench.plan import Run
from lubench.registry import load_plugin, plugin_file
from lubench.store import Store
from lubench.training import Progress


@dataclass(frozen=True)
class Shipment:
    """Pickled runs, and what it takes to unpickle them. `code` identifies each run's method, if it can."""

    runs: bytes
    search_path: list[str]
    plugins: list[Path]
    code: list[object]
    live: bool
    root: Path
    threads: int

    @classmethod
    def pack(cls, runs: Sequence[Run], store: Store, threads: int, live: bool) -> "Shipment":
        """`live` says that some classes were given as objects, whose variables the caller may have set."""
        import cloudpickle

        classes = dict.fromkeys(run.choice.cls for run in runs)
        try:
            packed = cloudpickle.dumps(list(runs))
        except Exception as error:
            raise UserError(f"a method cannot be sent to another process ({explain(error)})") from error
        code = {each: _identify(each, live) for each in classes}
        plugins = list(dict.fromkeys(filter(None, map(plugin_file, classes))))
        own = [code[run.choice.cls] for run in runs]
        return cls(packed, list(sys.path), plugins, own, live, store.root.absolute(), threads)


class Receiver:
    """A shipment, unpacked. The code is loaded and compared at once, so that later edits do no harm."""

    def __init__(self, shipment: Shipment) -> None:
        sys.path[:] = shipment.search_path
        for path in shipment.plugins:
            load_plugin(path)
        self.shipment = shipment
        self.runs: list[Run] = pickle.loads(shipment.runs)
        classes = {run.choice.cls for run, code in zip(self.runs, shipment.code, strict=True) if code}
        self.code = {each: _identify(each, shipment.live) for each in classes}

    def execute(self, index: int, device: str, progress: Progress) -> Outcome:
        """Carry out one of the runs."""
        run, store = self.runs[index].on(device), Store(self.shipment.root)
        if self.shipment.code[index] not in (None, self.code.get(run.choice.cls)):
            cause = "its code, or a variable that it reads, is not what the plan was made from"
            return fail(run, store, f"{cause}. Repeat the command, or use --jobs 1.")
        return execute(run, store, self.shipment.threads, progress)


def _identify(cls: type, live: bool) -> object:
    """None for a class that no other process can import: its code travels in the pickle."""
    if cls.__module__ == "__main__" or "<locals>" in cls.__qualname__:
        return None
    return source_hash(cls), live and not plugin_file(cls) and live_values(cls)
