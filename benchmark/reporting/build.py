"""Writing an output folder's tables, figures and page, from its stored predictions."""

import inspect
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from ..base.files import digest, file_key
from ..base.tables import csv_text
from ..storage.report_files import ReportFiles
from ..storage.store import Store
from . import statements
from .document import Document, named
from .latex import as_article, as_latex
from .markdown import as_markdown
from .results import Draw, ReportedTask, Results
from .runs import Times, run_tables, timings
from .tuning import trials_csv, tuning_tables


@dataclass(frozen=True)
class Report:
    """The content of `scores.csv`, and the tables."""

    scores: pd.DataFrame
    document: Document


def write_report(
    store: Store,
    task: ReportedTask,
    over: str | None = None,
    correction: str = "holm",
    figures: bool = True,
) -> Report:
    """Write all files for the folder's plan. A report that would not change is kept."""
    results = Results(store, task, over, correction)
    record, scores, times = results.record, results.scores(), timings(results)
    tables, extras, draw = task.report_parts(results)
    document = Document(
        f"Results: {record.name}",
        record.description,
        statements.stamp(results, record.sections),
        list(named([*tables, *tuning_tables(results), *run_tables(results, times)])),
        {f"{s.title}: {target}": results.columns(s, target) for s in record.sections for target in s.targets},
        list(record.methods),
    )
    files: dict[str, str | bytes] = {
        "scores.csv": csv_text(scores),
        "summary.csv": csv_text(results.summary()),
        "leaderboard.md": as_markdown(document),
        "leaderboard.tex": as_latex(document.tables),
        **{f"tables/{table.name}.tex": as_latex([table]) for table in document.tables},
    }
    extras["trials.csv"] = trials_csv(results)
    files |= {name: csv_text(table) for name, table in extras.items() if len(table)}

    key = digest(results.key, files, figures and _figure_inputs(results), _code(task))
    written = ReportFiles(store.root)
    if not written.are_complete(key):
        # These can have millions of rows, so `results.key` stands for them until they are needed.
        files["speaker_scores.csv"] = csv_text(results.scores(by_speaker=True))
        files["significance.csv"] = csv_text(results.tests())
        written.clear()
        written.add(files)
        if figures:
            written.add(_illustrated(results, document, times, draw))
        written.finish(key)
    return Report(scores, document)


def _illustrated(results: Results, document: Document, times: Times, draw: Draw) -> dict[str, str | bytes]:
    from .figures import draw_all
    from .html import as_html

    pictures = list(named(draw_all(results, times, draw())))
    files: dict[str, str | bytes] = {f"figures/{each.name}.pdf": each.pdf for each in pictures}
    files |= {f"figures/{each.name}.png": each.png for each in pictures}
    return files | {"report.tex": as_article(document, pictures), "report.html": as_html(document, pictures)}


def _figure_inputs(results: Results) -> list[str]:
    """What decides the figures, and shows in no table."""
    curves = (results.store.root / entry.run / "curves.csv" for entry in results.record.entries)
    return [version("matplotlib"), *(file_key(file) for file in dict.fromkeys(curves) if file.is_file())]


def _code(task: ReportedTask) -> list[str]:
    folders = Path(__file__).parent, Path(inspect.getfile(type(task))).parent
    files = sorted(file for folder in folders for file in folder.rglob("*.*"))
    return [file_key(file) for file in files if file.suffix != ".pyc"]
