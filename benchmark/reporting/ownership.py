"""Refusing an output folder in which a command would replace a file that lubench did not write."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..base.errors import UserError
from ..base.files import TEMPORARY
from ..storage.plan_record import PlanRecord
from ..storage.report_files import MANIFEST, TOP_LEVEL, ReportFiles
from ..storage.store import PLAN, Store
from .names import is_report_file
from .statements import listed

_KEY = "[0-9a-f]" * 16
#: What only lubench writes, and long before the plan.
_FIRST_FILES = (
    f"labels/*-{_KEY}.safetensors",
    f"runs/*/seed*-{_KEY}",
    f"runs/*/trial*-{_KEY}",
    ".mlflow-unfinished",
)
#: What else lubench keeps in an output folder, and changes as it likes.
_WORKING_FILES = (
    MANIFEST,
    "runs/**/*",
    "labels/**/*",
    "imported/**/*",
    "metrics/*.json",
    "slurm/*.json",
    "slurm/*.pkl",
)
_MLFLOW_FILES = ("mlflow.db", "mlflow.db-*", "mlartifacts/**/*", ".mlflow.json")
_FOLDERS = ("runs", "labels", "imported", "metrics", "tables", "figures")


@contextmanager
def claimed(store: Store, record: PlanRecord, inputs: Sequence[Path] = ()) -> Iterator[None]:
    """Check the folder for the plan `record`, and then lock it."""
    check_folder(store, record, inputs)
    with store.locked():
        written = ReportFiles(store.root)
        if not written.listed and store.has(PLAN):
            written.adopt(_report_names(store, PlanRecord.read(store)))
        yield


def check_folder(store: Store, record: PlanRecord, inputs: Sequence[Path] = ()) -> None:
    """Refuse, without touching anything, if results for `record` would replace a user's file or an input."""
    root, written = store.root, ReportFiles(store.root)
    names = [
        name for name in {*_report_names(store, record), *written.hashes} if os.path.lexists(root / name)
    ]
    for path in (root / name for name in (PLAN, *names)):
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise UserError(
                f"{path}: the results would overwrite this input. Move it, or use another folder."
            )

    has_plan = _is_plan(root / PLAN)
    foreign = [name for name in _FOLDERS if os.path.lexists(root / name) and not (root / name).is_dir()]
    if os.path.lexists(root / PLAN) and not has_plan:
        foreign.append(PLAN)
    if not has_plan and not any(map(store.find, _FIRST_FILES)):
        foreign += _working_files(store)
    # A report whose hashes were not recorded cannot be checked. It is moved aside when it is replaced.
    if written.listed or not has_plan:
        foreign += [n for n in sorted(names) if written.hashes.get(n) != "" and not written.is_unchanged(n)]
    if foreign:
        first, *rest = foreign
        cause = (
            "was changed after lubench wrote it" if first in written.hashes else "lubench did not write it"
        )
        more = f" Also in the way: {listed(rest)}." if rest else ""
        raise UserError(
            f"{root / first}: {cause}, and the results need its place. Move or delete it, or use another "
            f"output folder.{more}"
        )


def _report_names(store: Store, record: PlanRecord) -> list[str]:
    """The files in the folder whose names a report on `record` can have."""
    nested = [
        name for name in (*store.find("tables/*"), *store.find("figures/*")) if is_report_file(name, record)
    ]
    return [name for name in (*TOP_LEVEL, *nested) if os.path.lexists(store.root / name)]


def _working_files(store: Store) -> list[str]:
    """For a folder that lubench has not used: the first file in each place that it would take over."""
    patterns = _WORKING_FILES if os.environ.get("MLFLOW_TRACKING_URI") else _WORKING_FILES + _MLFLOW_FILES
    found = []
    for pattern in patterns:
        files = (path for path in store.root.glob(pattern) if path.is_file() and not path.match(TEMPORARY))
        first = next(files, None)
        if first:
            found.append(first.relative_to(store.root).as_posix())
    # Locking empties the file.
    lock = store.root / ".lock"
    return [*found, lock.name] if lock.is_file() and lock.stat().st_size else found


def _is_plan(path: Path) -> bool:
    try:
        content = json.loads(path.read_bytes())
    except OSError, ValueError:
        return False
    return isinstance(content, dict) and content.keys() >= {"format", "sections", "entries"}
