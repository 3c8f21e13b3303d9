"""The paper's Tables 2 to 4 and its tests, and a leaderboard by emotion."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ...reporting import statements
from ...reporting.document import Cell, Panel, Table, number, score_cell
from ...reporting.leaderboard import mark_notes, method_cells
from ...reporting.results import Results
from ...storage.plan_record import Section
from .scoring import MEAN, METRIC, Layout
from .study import ALL, Study, average

#: Table 2 of the paper: self-report and perceived, for each of `_MODALITIES`, and the mean.
_PUBLISHED = {
    "svm": (0.574, 0.534, 0.532, 0.475, 0.477, 0.492, 0.514),
    "mtfl": (0.579, 0.551, 0.513, 0.487, 0.493, 0.500, 0.521),
    "dbn-svm": (0.578, 0.584, 0.533, 0.533, 0.487, 0.497, 0.535),
    "dbn-mtfl": (0.588, 0.585, 0.555, 0.534, 0.502, 0.499, 0.544),
}
_MODALITIES = ["combined", "face", "audio"]
_SPLITS = {
    ("prototypical", "non-prototypical"): "An utterance is prototypical if all its raters name one emotion.",
    ("mixed", "clear"): "An utterance is mixed if its speaker gives several emotions, and clear if one.",
}


def study_tables(results: Results, study: Study) -> Iterator[Table]:
    if not study.methods:
        return
    notes = [
        "Cells are the F-score of the positive class, pooled over the folds, and averaged over the emotions "
        "that occur and the seeds. They carry no marks: the tests have a table of their own.",
        *[f"Left out, since some runs are missing: {statements.listed(study.incomplete)}."]
        * bool(study.incomplete),
        *statements.experiment(
            results, list(study.sections.values()), lambda section: str(section.condition["modality"])
        ),
    ]
    empty = [
        f"No utterance is {name}, so no table shows those."
        for name in study.subsets
        if name not in study.scores
    ]
    searches = [f"{statements.listed(found, '; ')}."] if (found := study.searches()) else []
    yield _by_modality(study, notes + searches + empty)
    for subsets, definition in _SPLITS.items():
        if all(subset in study.scores for subset in subsets):
            yield _by_subset(study, subsets, [definition, *notes])
    stamp = [f"{text}." for text in [statements.stamp(results, [study.first])] if text]
    if len(study.tests):
        yield from _tests(study, stamp)
    rows = [
        [
            Cell(name),
            _count(study.subsets[name].sum()),
            *map(number, (*(own := study.similarity(name)), own.mean())),
        ]
        for name in study.scores
    ]
    header = ["utterances", "count", *study.layout.emotions, MEAN]
    note = (
        "The Hamming similarity: the share of utterances on which the two label types agree about an emotion."
    )
    yield Table(
        f"similarity-{study.title}",
        f"Agreement of the labels: {study.title}",
        header,
        [Panel("", rows)],
        [note, *stamp],
    )


def by_emotion(results: Results, section: Section, metric: str) -> Table:
    """Every method by every emotion, with the marks that the dimensional leaderboards have."""
    layout, built_in = Layout.of(section.targets), metric == METRIC
    # A plugin's metric scores one emotion at a time.
    names, panels = [MEAN, *layout.emotions] if built_in else list(layout.emotions), []
    for kind in layout.label_types:
        columns = {name: results.columns(section, f"{kind}/{name}").get(metric) for name in names}
        rows = [
            [cell, *(score_cell(column, method) for column in columns.values())]
            for method, cell in method_cells(results, section).items()
        ]
        mean = columns.get(MEAN)
        panels.append(Panel(kind, rows, leaders=statements.leaders({MEAN: mean} if mean else {})))
    notes = [*mark_notes(results, [section], [metric]), *statements.experiment(results, [section])]
    name, title = metric, metric
    if built_in:
        name, title = "leaderboard", "F-scores"
        notes.insert(
            1, "An emotion that no scored utterance has gets no F-score, and is left out of the mean."
        )
    title = f"{title} by emotion: {section.title}"
    return Table(f"{name}-{section.title}", title, ["method", *names], panels, notes)


def _by_modality(study: Study, notes: list[str]) -> Table:
    cells = list(product(enumerate(study.sections), enumerate(study.layout.label_types)))

    def row(name: Cell, scores: np.ndarray) -> list[Cell]:
        return [name, *(number(average(scores[m, k])) for (m, _), (k, _) in cells), number(average(scores))]

    rows = [row(Cell(method, method=method), scores) for method, scores in study.scores[ALL].items()]
    panels = [Panel("", rows)]
    if study.first.adapter == "iemocap":
        shown = [2 * _MODALITIES.index(modality) + kind for modality in study.sections for kind in (0, 1)]
        published = [
            [Cell(name), *(number(own[at]) for at in shown), number(own[-1] if len(shown) == 6 else None)]
            for name, own in _PUBLISHED.items()
        ]
        panels = [Panel("measured here", rows), Panel("published", published)]
        notes = [
            "The published figures are Table 2 of Zhang, Essl and Mower Provost (2016), and enter no test.",
            *notes,
        ]
    header = ["method", *(f"{modality}: {kind}" for (_, modality), (_, kind) in cells), MEAN]
    return Table(f"modalities-{study.title}", f"F-scores by modality: {study.title}", header, panels, notes)


def _by_subset(study: Study, subsets: tuple[str, str], notes: list[str]) -> Table:
    cells = list(product(subsets, enumerate(study.layout.label_types)))
    means = {m: [average(study.scores[subset][m][:, k]) for subset, (k, _) in cells] for m in study.methods}
    rows, footer = [[Cell(m, method=m), *map(number, own)] for m, own in means.items()], []
    # The paper's last row is its last method's. Choosing the best here would flatter the gain.
    if study.baseline and (last := study.rivals[-1]) != study.baseline:
        sides = zip(means[last], means[study.baseline], strict=True)
        gains = (None if a is None or b is None else a - b for a, b in sides)
        footer = [[Cell(f"{last} less {study.baseline}"), *map(number, gains)]]
    sizes = " and ".join(f"{study.subsets[subset].sum():,} {subset}" for subset in subsets)
    return Table(
        f"{subsets[0]}-{study.title}",
        f"F-scores of {' and '.join(subsets)} utterances: {study.title}",
        ["method", *(f"{subset}: {kind}" for subset, (_, kind) in cells)],
        [Panel("", rows, footer)],
        [f"{notes[0]} There are {sizes} ones. The modalities are averaged.", *notes[1:]],
    )


def _tests(study: Study, stamp: list[str]) -> Iterator[Table]:
    tests = study.tests
    # A subset that is the whole corpus would repeat its rows.
    tests = tests[[name == ALL or not study.subsets[name].all() for name in tests["subset"]]]
    effects, pairs = tests[tests["test"] == "anova"], tests[tests["test"] != "anova"]
    caveat = "The emotions share their utterances, so they are not independent, and a small p can flatter."

    def panels(table: pd.DataFrame, cells: Callable[[Any], list[Cell]]) -> list[Panel]:
        groups = table.groupby("subset", sort=False)
        return [Panel(f"{name} utterances", [cells(row) for row in own.itertuples()]) for name, own in groups]

    yield Table(
        f"anova-{study.title}",
        f"Repeated-measures ANOVA: {study.title}",
        ["label type", "effect", "df", "n", "F", "p"],
        panels(
            effects,
            lambda r: [
                *map(Cell, (r.label_type, r.effect, r.df)),
                _count(r.n),
                number(r.statistic, 2),
                _p(r.p),
            ],
        ),
        [
            "The n subjects are the emotions. Baselines are left out, sphericity is assumed, and p is not "
            f"corrected. {caveat}",
            *stamp,
        ],
        labels=3,
    )
    holm = study.results.rules.correction == "holm"
    correction = (
        "by Holm's correction over the pairs of one subset and label type" if holm else "not corrected"
    )
    yield Table(
        f"pairs-{study.title}",
        f"Paired t-tests: {study.title}",
        ["label type", "difference", "n", "mean", "t", "p", "adjusted p"],
        panels(
            pairs,
            lambda r: [
                *(Cell(r.label_type), Cell(f"{r.method_a} less {r.method_b}"), _count(r.n)),
                *(number(r.difference), number(r.statistic, 2), _p(r.p), _p(r.p_adjusted)),
            ],
        ),
        [
            f"Two-tailed, over the n cells of emotion x modality. The adjusted p is {correction}. {caveat}",
            *stamp,
        ],
        labels=2,
    )


def _count(n: int) -> Cell:
    return Cell(f"{n:,}", float(n))


def _p(p: float) -> Cell:
    return Cell("<0.001", p) if p < 0.001 else number(p)
