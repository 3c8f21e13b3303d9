"""The Python forms of the commands that train nothing: `report`, `compare`, `merge` and `score`."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from lubench.comparison import Comparison, compare_file
from lubench.errors import UserError
from lubench.files import check_outputs, write_atomically
from lubench.importing import import_predictions
from lubench.merging import plan_merge
from lubench.ownership import check_folder, claimed
from lubench.progress import Display, print_result
from lubench.record import Record
from lubench.reporting.build import write_report
from lubench.reporting.latex import as_latex
from lubench.reporting.markdown import as_markdown, for_terminal
from lubench.standings import Rules
from lubench.store import Store
from lubench.tabular import csv_text

Place = str | Path


def report(
    folder: Place, *, correction: str = "holm", over: str | None = None, quiet: bool = False
) -> pd.DataFrame:
    """Rebuild an output folder's tables, figures and page, and return the content of `scores.csv`."""
    store = Store(Path(folder).expanduser())
    with claimed(store, Record.read(store)):
        return _report(store, quiet, over, correction)


def merge(folders: Sequence[Place], out: Place, *, quiet: bool = False) -> pd.DataFrame:
    """Copy the results of several output folders to a new one, report on it, and return its scores."""
    sources = [_existing(folder) for folder in _several(folders)]
    if not sources:
        raise UserError("merge needs at least one output folder")
    store, merged = Store(Path(out).expanduser()), plan_merge(sources)
    check_folder(store, merged.record)
    if store.find("plan.json"):
        raise UserError(f"{out}: already holds results. Give a new folder.")
    with claimed(store, merged.record):
        merged.write(store)
        return _report(store, quiet)


def score(
    predictions: Place, folder: Place, *, method: str | None = None, quiet: bool = False
) -> pd.DataFrame:
    """Add a CSV file of another toolkit's predictions to an output folder's tables, and return its scores."""
    store, path = Store(Path(folder).expanduser()), Path(predictions).expanduser()
    with claimed(store, Record.read(store), [path]):
        import_predictions(path, store, method, Display(quiet).say)
        return _report(store, quiet)


def compare(
    scores: Place | pd.DataFrame,
    *,
    correction: str = "holm",
    over: str = "seeds",
    better: Mapping[str, str | float] | None = None,
    ignore: Sequence[str] = (),
    anchors: Sequence[str] | None = None,
    out: Place | Sequence[Place] = (),
    ask: Callable[[str], str] | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Test the scores in a CSV file or a DataFrame, and return a row for each ordered pair of methods.

    `better` maps a metric to "higher", "lower" or the value to be nearest to, and `ask` is called for any
    other that is not known. Each `out` file gets the tests (.csv) or the tables (.md, .tex, .html).
    """
    rules = Rules(over, correction)
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(scores, pd.DataFrame):
            write_atomically(path := Path(folder, "scores.csv"), csv_text(scores))
        else:
            path = Path(scores).expanduser()
        files = check_outputs(_several(out), _WRITERS, [path])
        named = None if anchors is None else _several(anchors)
        comparison = compare_file(path, rules, better or {}, _several(ignore), named, ask)
    for file in files:
        write_atomically(file, _WRITERS[file.suffix.lower()](comparison))
    if not quiet:
        print_result(for_terminal(comparison.document))
    return comparison.tests


def _html(comparison: Comparison) -> str:
    from lubench.reporting.html import as_html

    return as_html(comparison.document)


_WRITERS: dict[str, Callable[[Comparison], str]] = {
    ".csv": lambda comparison: csv_text(comparison.tests),
    ".md": lambda comparison: as_markdown(comparison.document),
    ".tex": lambda comparison: as_latex(comparison.document.tables),
    ".html": _html,
}


def _several(given: Place | Sequence[Place]) -> list[str]:
    return [str(each) for each in ([given] if isinstance(given, str | Path) else given)]


def _existing(folder: Place) -> Store:
    Record.read(store := Store(Path(folder).expanduser()))
    return store


def _report(store: Store, quiet: bool, over: str | None = None, correction: str = "holm") -> pd.DataFrame:
    made = write_report(store, over, correction)
    if not quiet:
        print_result(for_terminal(made.document))
    Display(quiet).say(f"Results are in {store.root}; open {store.root / 'report.html'}")
    return made.scores
