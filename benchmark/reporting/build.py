"""Writing an output folder's tables, figures and page, from its stored predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lubench.files import digest, file_key
from lubench.method import CATEGORICAL
from lubench.report_files import ReportFiles
from lubench.reporting import statements
from lubench.reporting.document import Document, Picture, Table, named
from lubench.reporting.joint.study import studies
from lubench.reporting.joint.tables import by_emotion, study_tables
from lubench.reporting.latex import as_article, as_latex
from lubench.reporting.leaderboard import across_conditions, leaderboard
from lubench.reporting.markdown import as_markdown
from lubench.reporting.published import published_tables
from lubench.reporting.runs import Times, run_tables, timings
from lubench.reporting.transfer import transfer_scores, transfer_tables
from lubench.results import Results
from lubench.store import Store
from lubench.tabular import csv_text

#: Figures are imported when they are drawn, because a repeated command needs neither matplotlib nor Jinja.
Draw = Callable[[], Iterator[Picture]]
#: A task's own tables, CSV files and figures.
Parts = tuple[list[Table], dict[str, pd.DataFrame], Draw]


@dataclass(frozen=True)
class Report:
    """The content of `scores.csv`, and the tables."""

    scores: pd.DataFrame
    document: Document


def write_report(
    store: Store, over: str | None = None, correction: str = "holm", figures: bool = True, reuse: bool = False
) -> Report:
    """Write all files for the folder's plan. With `reuse`, a report that would not change is kept."""
    results = Results(store, over, correction)
    record, scores, times = results.record, results.scores(), timings(results)
    tables, extras, draw = (_categorical if record.task == CATEGORICAL else _dimensional)(results)
    document = Document(
        f"Results: {record.name}",
        record.description,
        statements.stamp(results, record.sections),
        list(named([*tables, *run_tables(results, times)])),
        {f"{s.title}: {target}": results.columns(s, target) for s in record.sections for target in s.targets},
        list(record.methods),
    )
    files: dict[str, str | bytes] = {
        "scores.csv": csv_text(scores),
        "speaker_scores.csv": csv_text(results.scores(by_speaker=True)),
        "significance.csv": csv_text(results.tests()),
        "summary.csv": csv_text(results.summary()),
        "leaderboard.md": as_markdown(document),
        "leaderboard.tex": as_latex(document.tables),
        **{f"tables/{table.name}.tex": as_latex([table]) for table in document.tables},
    }
    files |= {name: csv_text(table) for name, table in extras.items() if len(table)}

    key = digest(store.content_key("plan.json"), files, vars(results.rules), figures, _code())
    written = ReportFiles(store.root)
    if not (reuse and written.are_complete(key)):
        written.clear()
        written.add(files)
        if figures:
            written.add(_illustrated(results, document, times, draw))
        written.finish(key)
    return Report(scores, document)


def _dimensional(results: Results) -> Parts:
    def draw() -> Iterator[Picture]:
        from lubench.reporting.figures import dimensional

        return dimensional(results)

    boards = [leaderboard(results, section) for section in results.record.sections]
    tables = [*transfer_tables(results), *across_conditions(results), *boards, *published_tables(results)]
    return tables, {"transfer.csv": transfer_scores(results)}, draw


def _categorical(results: Results) -> Parts:
    def draw() -> Iterator[Picture]:
        from lubench.reporting.joint.figures import pictures

        return pictures(results, found)

    found = studies(results)
    tables = [table for study in found for table in study_tables(results, study)]
    tables += [by_emotion(results, section) for section in results.record.sections]
    extras = {
        f"joint_{name}.csv": pd.concat([each.export(name) for each in found]) for name in ("scores", "tests")
    }
    return tables, extras, draw


def _illustrated(results: Results, document: Document, times: Times, draw: Draw) -> dict[str, str | bytes]:
    from lubench.reporting.figures import draw_all
    from lubench.reporting.html import as_html

    pictures = list(named(draw_all(results, times, draw())))
    files: dict[str, str | bytes] = {f"figures/{each.name}.pdf": each.pdf for each in pictures}
    files |= {f"figures/{each.name}.png": each.png for each in pictures}
    return files | {"report.tex": as_article(document, pictures), "report.html": as_html(document, pictures)}


def _code() -> list[str]:
    files = sorted(Path(__file__).parent.rglob("*.*"))
    return [file_key(file) for file in files if file.suffix != ".pyc"]
