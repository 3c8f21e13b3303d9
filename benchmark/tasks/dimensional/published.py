"""The paper's figures beside the user's, for RECOLA and MSP-Conversation."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ...reporting import statements
from ...reporting.document import Cell, Panel, Table, number, score_cell
from ...reporting.leaderboard import mark_notes, method_cells, metric_heads
from ...reporting.results import PLACE, Results
from ...storage.plan_record import Section

_CORPORA = ("recola", "msp-conversation")
_METRICS = ("ccc_mean", "ccc_std", "kl_gaussian", "kl_t")
_NOTE = (
    "The published figures are copied from Raj Prabhu, Lehmann-Willenbrock and Gerkmann (2022; Tables 1 "
    "and 2 and section 5.4), not measured here, and enter no test. They are pooled over the partition. Their "
    "KL is the Student-t one for t-lu and the Gaussian one for the other five methods of Table 1, and on "
    "MSP-Conversation it is the least value of the test curve, not the last."
)


def published_tables(results: Results) -> Iterator[Table]:
    """A table for each section whose corpora, by adapter or by name, and partition the paper reports on."""
    sections = results.record.sections
    known = {s.test_corpus: n for s in sections for n in (s.test_corpus.lower(), s.adapter) if n in _CORPORA}
    if not known:
        return
    paper = dict(iter(pd.read_csv(Path(__file__).with_suffix(".csv")).groupby(PLACE)))
    for section in sections:
        figures = paper.get(
            (known.get(section.train_corpus), known.get(section.test_corpus), section.partition)
        )
        if figures is not None and (panels := list(_panels(results, section, figures))):
            mean, spread, gaussian, student = metric_heads(results, [section])[:4]
            header = ["method", mean, "published", spread, "published", gaussian, student, "published KL"]
            notes = [
                _NOTE,
                *mark_notes(results, [section], _METRICS),
                *statements.experiment(results, [section]),
            ]
            title = f"Beside the published figures: {section.title}"
            yield Table(f"published-{section.title}", title, header, panels, notes)


def _panels(results: Results, section: Section, figures: pd.DataFrame) -> Iterator[Panel]:
    by_method = figures.set_index(["target", "method"])[["ccc_mean", "ccc_std", "kl"]]
    for target in section.targets:
        columns, rows = results.columns(section, target), list[list[Cell]]()
        for method, name in method_cells(results, section).items():
            if (key := (target, results.record.about[method].name)) in by_method.index:
                ours = [score_cell(columns.get(metric), method) for metric in _METRICS]
                theirs = [number(None if pd.isna(value) else value, 4) for value in by_method.loc[key]]
                rows.append([name, ours[0], theirs[0], ours[1], theirs[1], *ours[2:], theirs[2]])
        if rows:
            yield Panel(target, rows)
