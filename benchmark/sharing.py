"""Taking runs from the other studies beside an output folder, so that equal runs are trained once."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lubench.errors import UserError
from lubench.hardware import versions
from lubench.plan import Run
from lubench.store import Store


def borrow(runs: Sequence[Run], store: Store, study: str, threads: int | None) -> Counter[Path]:
    """Copy the runs that another study has trained alike, and count them by its folder.

    Alike is the same key, library versions, kind of device and, if they are given, `threads`. Another folder
    of the same study lends nothing, so that a repeat with a new `--out` is a real one.
    """
    wanted = {run.folder: run for run in runs if not store.has(run.record)}
    lent: Counter[Path] = Counter()
    ours = versions() if wanted else {}
    for other in _studies(store, study) if wanted else []:
        for folder, run in list(wanted.items()):
            if not other.has(run.record):
                continue
            record = other.read_json(run.record)
            if (
                (record["key"], record["versions"]) == (run.key, ours)
                and threads in (None, record["threads"])
                and record["setup"]["device"].partition(":")[0] == run.setup.device.partition(":")[0]
            ):
                store.copy_run(other, folder)
                lent[other.root] += 1
                del wanted[folder]
    return lent


def _studies(store: Store, study: str) -> list[Store]:
    """The user's own output folders of other configs that have the same parent."""
    root, found = store.root.resolve(), []
    with suppress(OSError):
        for folder in sorted(root.parent.iterdir()):
            with suppress(OSError, UserError, ValueError, KeyError, AttributeError):
                mine = folder != root and folder.stat().st_uid == root.stat().st_uid
                if mine and Store(folder).read_json("plan.json")["name"] != study:
                    found.append(Store(folder))
    return found
