"""`lubench merge`: one output folder from several."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ..base.errors import UserError
from ..reporting.ownership import check_folder, claimed
from ..storage.merging import plan_merge
from ..storage.plan_record import PlanRecord
from ..storage.store import Store
from .arguments import Place, several
from .report import rebuild_report


def merge(folders: Sequence[Place], out: Place, *, quiet: bool = False) -> pd.DataFrame:
    """Copy the results of several output folders to a new one, report on it, and return its scores."""
    sources = [_existing(folder) for folder in several(folders)]
    if not sources:
        raise UserError("merge needs at least one output folder")
    store, merged = Store(Path(out).expanduser()), plan_merge(sources)
    check_folder(store, merged.record)
    if store.find("plan.json"):
        raise UserError(f"{out}: already holds results. Give a new folder.")
    with claimed(store, merged.record):
        merged.write(store)
        return rebuild_report(store, quiet)


def _existing(folder: Place) -> Store:
    PlanRecord.read(store := Store(Path(folder).expanduser()))
    return store
