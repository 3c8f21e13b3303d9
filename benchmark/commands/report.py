"""`lubench report`: the tables, figures and page, from stored predictions."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ..base.progress import Display, print_result
from ..models.registry import load_registry
from ..reporting.build import write_report
from ..reporting.markdown import for_terminal
from ..reporting.ownership import claimed
from ..reporting.plugin_metrics import add_metrics
from ..storage.plan_record import PlanRecord
from ..storage.store import Store
from ..tasks.task import find_task
from .arguments import Place


def report(
    folder: Place,
    *,
    correction: str = "holm",
    over: str | None = None,
    plugins: Sequence[Place | type] = (),
    quiet: bool = False,
) -> pd.DataFrame:
    """Rebuild an output folder's tables, figures and page, and return the content of `scores.csv`.

    `over` is "both", "seeds", "speakers" or "auto", and by default as the folder's config had it.
    The metrics of `plugins` are added to the folder.
    """
    store = Store(Path(folder).expanduser())
    with claimed(store, PlanRecord.read(store)):
        return rebuild_report(store, quiet, over, correction, plugins)


def rebuild_report(
    store: Store,
    quiet: bool,
    over: str | None = None,
    correction: str = "holm",
    plugins: Sequence[Place | type] = (),
) -> pd.DataFrame:
    task = find_task(PlanRecord.read(store).task)
    if plugins:
        add_metrics(store, task, load_registry(plugins)[0].metrics.values())
    made = write_report(store, task, over, correction)
    if not quiet:
        print_result(for_terminal(made.document))
    Display(quiet).say(f"Results are in {store.root}; open {store.root / 'report.html'}")
    return made.scores
