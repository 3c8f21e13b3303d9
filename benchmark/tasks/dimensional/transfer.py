"""The cross-corpus matrix, and what is lost from matched to unmatched training."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...evaluation.standings import Standing
from ...reporting import statements
from ...reporting.document import HEADLINE, Cell, Panel, Table, digits, score_cell
from ...reporting.leaderboard import mark_notes, method_cells, metric_head
from ...reporting.results import PLACE, Results
from ...storage.plan_record import Section, spelled

_FIELDS = ["method", "target", "metric", "matched", "unmatched", "n_matched", "n_unmatched"]
_FIELDS += ["loss", "ci_low", "ci_high", "loss_percent"]
# Of a smaller concordance, a percentage is noise.
_LEAST_CCC = 0.05


@dataclass(frozen=True)
class Matrix:
    """Sections by (training corpus, test corpus), under one condition. Each test corpus has one partition."""

    title: str
    sections: dict[tuple[str, str], Section]

    def corpora(self, side: int) -> list[str]:
        """The training (0) or the test (1) corpora, in one order."""
        sides = list(zip(*self.sections, strict=True))
        return [name for name in dict.fromkeys(sides[0] + sides[1]) if name in sides[side]]

    @property
    def targets(self) -> list[str]:
        """Those that some two corpora share."""
        return list(
            dict.fromkeys(t for each in self.sections.values() if not each.matched for t in each.targets)
        )


@dataclass(frozen=True)
class Loss:
    """How much worse a method is on a corpus when it was trained on another. `margin` is for 95 %."""

    matched: Standing
    unmatched: Standing
    loss: float
    margin: float
    percent: float


def matrices(results: Results) -> list[Matrix]:
    """A matrix for each condition that has cross-corpus tests, and for dev and test if both are reported."""
    sections = results.record.sections
    reported = statements.grouped((section.test_corpus, section.partition) for section in sections)
    several = any(len(partitions) > 1 for partitions in reported.values())
    groups: dict[str, dict[tuple[str, str], Section]] = defaultdict(dict)
    for section in sections:
        title = ", ".join(
            filter(None, [f"{section.partition} partitions" * several, spelled(section.condition)])
        )
        groups[title][section.train_corpus, section.test_corpus] = section
    return [Matrix(title, own) for title, own in groups.items() if not all(s.matched for s in own.values())]


def losses(results: Results, matrix: Matrix, section: Section, target: str, metric: str) -> dict[str, Loss]:
    """By method, against the models that were trained on the section's test corpus."""
    home = matrix.sections.get((section.test_corpus, section.test_corpus))
    if home is None or section.matched:
        return {}
    matched, unmatched = (results.columns(each, target).get(metric) for each in (home, section))
    if matched is None or unmatched is None:
        return {}
    found = {}
    for method in filter(unmatched.standings.__contains__, matched.standings):
        sides = [matched.samples[method], unmatched.samples[method]]
        gap = matched.compare(sides if matched.alternative == "greater" else sides[::-1])
        loss, before = float(gap.difference[0, 1]), matched.standings[method].mean
        percent = 100 * loss / before if metric.startswith("ccc") and before >= _LEAST_CCC else np.nan
        found[method] = Loss(
            matched.standings[method], unmatched.standings[method], loss, float(gap.margin[0, 1]), percent
        )
    return found


def transfer_scores(results: Results) -> pd.DataFrame:
    """`transfer.csv`."""
    rows = [
        (
            *(getattr(section, key) for key in PLACE),
            *(
                method,
                target,
                metric,
                each.matched.mean,
                each.unmatched.mean,
                each.matched.n,
                each.unmatched.n,
            ),
            *(each.loss, each.loss - each.margin, each.loss + each.margin, each.percent),
            *map(section.condition.get, results.conditions),
        )
        for matrix in matrices(results)
        for section in matrix.sections.values()
        for target in section.targets
        for metric in results.better
        for method, each in losses(results, matrix, section, target, metric).items()
    ]
    return pd.DataFrame(rows, columns=[*PLACE, *_FIELDS, *results.conditions])


def transfer_tables(results: Results) -> Iterator[Table]:
    """For each headline metric: a row per training corpus and method, a score and loss per test corpus."""
    for matrix in matrices(results):
        sections = list(matrix.sections.values())
        partitions = {section.test_corpus: section.partition for section in sections}
        header = ["trained on", "method"]
        header += [head for test in matrix.corpora(1) for head in (f"on {test} ({partitions[test]})", "loss")]
        for metric in HEADLINE:
            notes = [
                "The loss is how much worse a method scores than when it is trained on the test corpus itself"
                + (f"; as a percentage where that score is at least {_LEAST_CCC}" * metric.startswith("ccc"))
                + ". Marks compare the methods that have the same training and test corpus.",
                *mark_notes(results, sections, [metric]),
                *statements.experiment(results, sections, lambda section: section.corpora),
            ]
            panels = [Panel(target, _rows(results, matrix, target, metric)) for target in matrix.targets]
            title = ", ".join(
                filter(None, [f"Cross-corpus {metric_head(results, sections, metric)}", matrix.title])
            )
            yield Table(title, title, header, panels, notes, labels=2, together=2)


def _rows(results: Results, matrix: Matrix, target: str, metric: str) -> list[list[Cell]]:
    rows = []
    for train in matrix.corpora(0):
        sections = [matrix.sections.get((train, test)) for test in matrix.corpora(1)]
        lost = [losses(results, matrix, each, target, metric) if each else {} for each in sections]
        if not any(each and target in each.targets for each in sections):
            continue
        names = {
            m: name for each in filter(None, sections) for m, name in method_cells(results, each).items()
        }
        for method, name in names.items():
            row = [Cell(train), name]
            for section, own in zip(sections, lost, strict=True):
                column = results.columns(section, target).get(metric) if section else None
                row += [score_cell(column, method), _loss_cell(own.get(method))]
            rows.append(row)
    return rows


def _loss_cell(loss: Loss | None) -> Cell:
    if loss is None or not np.isfinite(loss.loss):
        return Cell("")
    percent = f" ({loss.percent:z.0f} %)" if np.isfinite(loss.percent) else ""
    ends = (digits(loss.loss + sign * loss.margin) for sign in (-1, 1))
    interval = "[{}, {}]".format(*ends) if np.isfinite(loss.margin) else ""
    return Cell(digits(loss.loss) + percent, loss.loss, interval=interval)
