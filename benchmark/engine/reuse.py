"""Taking runs from the other studies beside an output folder, so that equal runs are trained once."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..base.errors import UserError
from ..base.hardware import versions
from ..storage.store import Store
from ..study.plan import Plan
from ..study.run import Run

#: In a copied run's folder. It names the study that trained the run.
_ORIGIN = "origin.json"


def copy_cached_runs(runs: Sequence[Run], plan: Plan, store: Store) -> Counter[Path]:
    """Copy the runs of `find_cached_runs`, and count them by the folder that they came from."""
    found = find_cached_runs(runs, plan, store)
    for folder, (other, origin) in found.items():
        store.copy_run(other, folder)
        store.write_json(f"{folder}/{_ORIGIN}", {"study": origin})
    return Counter(other.root for other, _ in found.values())


def find_cached_runs(runs: Sequence[Run], plan: Plan, store: Store) -> dict[str, tuple[Store, str]]:
    """For each run folder that `store` lacks: where it was trained alike, and by which study.

    Alike is the same key, library versions, kind of device and, if the config gives them, threads. A study is
    never given what it trained itself, so that a repeat with a new `--out` is a real one.
    """
    wanted = {run.folder: run for run in runs if not store.has(run.record)}
    if not wanted:
        return {}
    ours, found = versions(), {}
    for other, study in _neighbours(store):
        for folder, run in wanted.items():
            if folder in found or not other.has(run.record):
                continue
            record, marker = other.read_json(run.record), f"{folder}/{_ORIGIN}"
            origin = other.read_json(marker)["study"] if other.has(marker) else study
            if (
                plan.record.name not in origin.split(" + ")
                and (record["key"], record["versions"]) == (run.key, ours)
                and run.is_current(other)
                and plan.config.threads in (None, record["threads"])
                and record["setup"]["device"].partition(":")[0] == run.setup.device.partition(":")[0]
            ):
                found[folder] = other, origin
    return found


def _neighbours(store: Store) -> list[tuple[Store, str]]:
    """The user's own output folders that have the same parent, each with its study's name."""
    root, found = store.root.resolve(), []
    # Windows gives every file the owner 0.
    user = os.getuid() if hasattr(os, "getuid") else 0
    with suppress(OSError):
        for folder in sorted(root.parent.iterdir()):
            # Whatever else lies there is none of our business.
            with suppress(OSError, UserError, ValueError, KeyError, AttributeError):
                if folder != root and folder.stat().st_uid == user:
                    found.append((Store(folder), str(Store(folder).read_json("plan.json")["name"])))
    return found
