"""The paper's analyses of one corpus: F-scores by modality and subset, and the tests on them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from ...base.files import digest
from ...evaluation.significance import anova, holm, paired
from ...metrics import f_scores
from ...reporting.results import Results
from ...storage.plan_record import Section, spelled
from .scoring import UNANIMOUS, Layout

ALL = "all"
_TEST_FIELDS = ["subset", "label_type", "test", "effect", "method_a", "method_b", "n", "difference"]
_TEST_FIELDS += ["statistic", "df", "p", "p_adjusted"]
_EFFECTS = {(1,): "model", (2,): "modality", (1, 2): "model x modality"}


@dataclass
class Study:
    """The sections of one corpus that differ only in their modality, by its name."""

    results: Results
    sections: dict[str, Section]

    def __post_init__(self) -> None:
        self.first = next(iter(self.sections.values()))
        self.others = {name: value for name, value in self.first.condition.items() if name != "modality"}
        self.title = ", ".join(filter(None, [self.first.corpora, spelled(self.others)]))
        stored = self.results.scorer.truth(self.results.entries(self.first)[0].labels)
        self.layout = Layout.of(stored.targets)
        #: [rows, label types, emotions]
        self.truth = self.layout.present(stored.labels.mean)
        unanimous, own = stored.of((UNANIMOUS,)).labels.mean[:, 0] > 0, self.truth[:, 0].sum(1)
        self.subsets = {
            ALL: np.ones(len(own), bool),
            "prototypical": unanimous,
            "non-prototypical": ~unanimous,
            "mixed": own > 1,
            "clear": own == 1,
        }
        self._predicted: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        failed = set()
        for modality, section in self.sections.items():
            for entry in self.results.entries(section):
                if entry.status == "finished":
                    decisions = self.results.scorer.read(entry)[0].mean
                    self._predicted[entry.method, modality].append(self.layout.present(decisions))
                else:
                    failed.add(entry.method)
        planned = self.results.methods(*self.sections.values())
        #: Those with all their runs, in every modality, so that their averages compare.
        self.methods = [
            m for m in planned if m not in failed and all((m, k) in self._predicted for k in self.sections)
        ]
        self.incomplete = [method for method in planned if method not in self.methods]
        self.rivals = [method for method in self.methods if method not in self.results.record.baselines]

    @cached_property
    def scores(self) -> dict[str, dict[str, np.ndarray]]:
        """By subset and method: F-scores as [modalities, label types, emotions], averaged over the seeds."""
        return {
            subset: {
                method: np.array([self._f_scores(method, modality, rows) for modality in self.sections])
                for method in self.methods
            }
            for subset, rows in self.subsets.items()
            if rows.any()
        }

    @property
    def baseline(self) -> str | None:
        """`svm`, or else the first method that is no baseline."""
        names = [method for method in self.rivals if self.results.record.about[method].name == "svm"]
        return next(iter(names + self.rivals), None)

    def right(self, method: str) -> np.ndarray:
        """The shares of (utterance, emotion) with both label types right, with one, and with neither."""
        runs = (each for modality in self.sections for each in self._predicted[method, modality])
        wrong = [np.bincount((each != self.truth).sum(1).ravel(), minlength=3) for each in runs]
        return np.mean(wrong, axis=0) / self.truth[:, 0].size

    def similarity(self, subset: str) -> np.ndarray:
        """For each emotion, the share of utterances on which the two label types agree."""
        own, perceived = self.truth[self.subsets[subset]].transpose(1, 0, 2)
        return (own == perceived).mean(0)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """For each subset and label type, the ANOVA's effects and a two-tailed test of each pair."""
        rows: list[dict[str, Any]] = []
        for (subset, scores), (at, kind) in product(self.scores.items(), enumerate(self.layout.label_types)):
            if len(self.rivals) < 2:
                break
            # [emotions, methods, modalities]
            values = np.array([scores[method][:, at] for method in self.rivals]).transpose(2, 0, 1)
            values, keys = (
                values[np.isfinite(values).all(axis=(1, 2))],
                {"subset": subset, "label_type": kind},
            )
            if len(values) < 2:
                continue
            for axes, (f, freedom, rest, p) in anova(values, scale=1).items():
                effect = {"effect": _EFFECTS[axes], "n": len(values), "df": f"{freedom}, {rest}"}
                rows.append(keys | effect | {"test": "anova", "statistic": f, "p": p})
            rows += [keys | row for row in self._pairs(values)]
        return pd.DataFrame(rows, columns=_TEST_FIELDS)

    def searches(self) -> list[str]:
        """For each method, how many of its choices lie at an end of its gammas, or did not converge."""
        store, counts = self.results.store, defaultdict(list)
        for entry in (each for section in self.sections.values() for each in self.results.entries(section)):
            if entry.status == "finished" and store.find(name := f"{entry.run}/selection.csv"):
                table, gammas = (
                    pd.read_csv(store.root / name),
                    store.read_json(f"{entry.run}/run.json")["settings"].get("gammas"),
                )
                if gammas and {"gamma", "converged"} <= set(table):
                    ends = np.isclose(table[["gamma"]], [min(gammas), max(gammas)], atol=0).any(axis=1)
                    counts[entry.method].append((len(table), ends.sum(), (~table["converged"]).sum()))
        return [
            "{}: of {} final fits, {} are at an end of the gammas and {} did not converge".format(
                m, *np.array(own).sum(axis=0)
            )
            for m, own in counts.items()
        ]

    def export(self, name: str) -> pd.DataFrame:
        """Its part of `joint_scores.csv` or `joint_tests.csv`."""
        cells = list(product(self.sections, self.layout.label_types, self.layout.emotions))
        rows = (
            (subset, method, *cell, value)
            for subset, scores in self.scores.items()
            for method, values in scores.items()
            for cell, value in zip(cells, values.flat, strict=True)
            if np.isfinite(value)
        )
        fields = ["subset", "method", "modality", "label_type", "emotion", "f1"]
        table = self.tests if name == "tests" else pd.DataFrame(rows, columns=fields)
        axes = {f"corpus.{k}" if k in ("corpus", *table) else k: v for k, v in self.others.items()}
        return table.assign(corpus=self.first.corpora, **axes)[["corpus", *table, *axes]]

    def _f_scores(self, method: str, modality: str, rows: np.ndarray) -> np.ndarray:
        return np.mean(
            [f_scores(self.truth[rows], each[rows]) for each in self._predicted[method, modality]], axis=0
        )

    def _pairs(self, values: np.ndarray) -> list[dict[str, Any]]:
        found = paired([dict(enumerate(own.flat)) for own in values.transpose(1, 0, 2)], scale=1)
        pairs = [(later, earlier) for earlier, later in combinations(range(len(self.rivals)), 2)]
        p = 2 * np.minimum(found.p("greater"), found.p("less"))[tuple(zip(*pairs, strict=True))]
        adjusted = holm(p) if self.results.rules.correction == "holm" else p
        return [
            {
                "test": found.test[at].replace("speakers", "cells"),
                "method_a": self.rivals[at[0]],
                "method_b": self.rivals[at[1]],
            }
            | {"n": found.n[at], "difference": found.difference[at], "statistic": found.statistic[at]}
            | {"df": str(found.n[at] - 1), "p": p[index], "p_adjusted": adjusted[index]}
            for index, at in enumerate(pairs)
        ]


def studies(results: Results) -> list[Study]:
    groups: dict[object, dict[str, Section]] = defaultdict(dict)
    for section in results.record.sections:
        others = frozenset(item for item in section.condition.items() if item[0] != "modality")
        # Merged folders may give one corpus's name to other labels or folds.
        data = section.protocol, digest(results.scorer.truth(results.entries(section)[0].labels).labels.mean)
        groups[section.corpora, others, data][str(section.condition["modality"])] = section
    return [Study(results, sections) for sections in groups.values()]


def average(values: np.ndarray) -> float | None:
    """The mean of the F-scores that exist."""
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else None
