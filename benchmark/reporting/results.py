"""Scores and their standings, derived from an output folder's stored predictions alone."""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import pandas as pd

from ..base.files import cache_folder, digest, write_atomically
from ..base.fingerprint import fingerprint
from ..base.parallel import in_threads
from ..data.labels import Labels
from ..evaluation.scoring import Scores
from ..evaluation.standings import SUMMARY_FIELDS, TEST_FIELDS, Column, Rules, stacked
from ..models.prediction import Prediction
from ..storage.metric_scores import Row, read_metric, scores_key
from ..storage.plan_record import Entry, PlanRecord, Section
from ..storage.store import Store, Truth
from .document import Picture, Table

PLACE = ["train_corpus", "test_corpus", "partition"]
#: Figures are imported when they are drawn, because a repeated command needs neither matplotlib nor Jinja.
Draw = Callable[[], Iterator[Picture]]
#: A task's own tables, CSV files and figures.
Parts = tuple[list[Table], dict[str, pd.DataFrame], Draw]


class ReportedTask(ABC):
    """What a report needs of a task."""

    name: str
    #: For each metric "greater", "less" or the value to be nearest to.
    better: Mapping[str, str | float]
    #: The unit of the tests, unless the user gives one.
    over: str
    #: The rule by which a model is chosen, which is stated under every table.
    selection: str
    #: What its training times cover.
    timed: str

    @abstractmethod
    def score_groups(
        self, labels: Labels, prediction: Prediction, targets: tuple[str, ...], groups: Iterable[Any]
    ) -> list[Scores]:
        """The scores of each group of rows, which is a slice or an array of indices."""

    @abstractmethod
    def report_parts(self, results: "Results") -> Parts:
        """The task's tables, CSV files and figures."""

    def metric_cautions(self, sections: Sequence[Section]) -> list[tuple[str, str]]:
        """Each metric that the labels of these sections support badly, with a sentence that says why."""
        return []


class Scorer:
    """Scores stored predictions against stored labels. Scores are cached by both files and by this code."""

    def __init__(self, store: Store, task: ReportedTask) -> None:
        self._store, self._task, self._code = store, task, fingerprint(Scorer, type(task))
        self.truth = lru_cache(maxsize=4)(store.read_truth)
        self._labels_key = cache(store.content_key)

    def __call__(self, entry: Entry) -> list[Row]:
        """The scores over the whole partition, whose speaker is None, and over each speaker's recordings."""
        self._store.require(entry.labels)
        self._store.require(entry.predictions)
        key = digest(self._code, self._labels_key(entry.labels), self._store.content_key(entry.predictions))
        path = cache_folder() / f"scores/{key}.json"
        with suppress(OSError, ValueError):
            return [tuple(row) for row in json.loads(path.read_bytes())]
        prediction, truth = self.read(entry)
        groups: dict[str | None, Any] = {None: slice(None), **truth.speaker_rows}  # type: ignore[dict-item]
        found = self._task.score_groups(truth.labels, prediction, truth.targets, groups.values())
        rows = [
            (speaker, target, metric, value)
            for speaker, scores in zip(groups, found, strict=True)
            for (target, metric), value in scores.items()
        ]
        with suppress(OSError):
            write_atomically(path, json.dumps(rows))
        return rows

    def read(self, entry: Entry) -> tuple[Prediction, Truth]:
        """An entry's prediction, and the labels of its targets."""
        return self._store.read_prediction(entry.predictions, self.truth(entry.labels))


class Results:
    """All that the tables and figures of a folder's plan are made of."""

    def __init__(
        self, store: Store, task: ReportedTask, over: str | None = None, correction: str = "holm"
    ) -> None:
        self.store, self.record, self.scorer = store, PlanRecord.read(store), Scorer(store, task)
        self.task = task
        over = over or self.record.over
        self.rules = rules = Rules(self.task.over if over == "auto" else over, correction)
        self._entries: dict[object, list[Entry]] = defaultdict(list)
        for entry in self.record.entries:
            self._entries[entry.place].append(entry)
        finished = [entry for entry in self.record.entries if entry.status == "finished"]
        # In the order of their labels, so that each file of them is read once.
        order = sorted(range(len(finished)), key=lambda index: finished[index].labels)
        rows = dict(zip(order, in_threads(self.scorer, [finished[index] for index in order]), strict=True))
        #: By place and a plugin's metric, the methods with a run that was added without the plugin.
        self.unscored: dict[tuple[object, str], set[str]] = defaultdict(set)
        for metric in self.record.metrics:
            stored = read_metric(store, metric)[1]
            for index, entry in enumerate(finished):
                key = scores_key(store, entry)
                rows[index] = rows[index] + stored.get(key, [])
                if key not in stored:
                    self.unscored[entry.place, metric].add(entry.method)
        self._scored = [(entry, rows[index]) for index, entry in enumerate(finished)]
        #: For each metric "greater", "less" or the value to be nearest to.
        self.better = {**task.better, **self.record.metrics}

        cells = defaultdict(list)
        for entry, own in self._scored:
            place = entry.place
            for speaker, target, metric, value in own:
                if (speaker is None) == (rules.over == "seeds"):
                    unit = entry.seed if speaker is None else speaker
                    cells[place, target, metric].append((entry.method, unit, value))
        self._columns = {
            (section.place, target): {
                metric: Column(
                    scores,
                    better,
                    rules,
                    self.record.baselines,
                    self._incomplete(section, metric, scores),
                    metric,
                )
                for metric, better in self.better.items()
                if (scores := cells.get((section.place, target, metric)))
            }
            for section in self.record.sections
            for target in section.targets
        }

    def entries(self, section: Section) -> list[Entry]:
        return self._entries[section.place]

    def methods(self, *sections: Section) -> list[str]:
        """The methods that were planned for any of `sections`."""
        planned = {entry.method for section in sections for entry in self.entries(section)}
        return [method for method in self.record.methods if method in planned]

    def columns(self, section: Section, target: str) -> dict[str, Column]:
        """By metric, those for which some method has a score."""
        return self._columns.get((section.place, target), {})

    def scores(self, by_speaker: bool = False) -> pd.DataFrame:
        """`scores.csv` or `speaker_scores.csv`."""
        fields = ["speaker", "target", "metric", "value"]
        parts = (
            self.keys(entry) | dict(zip(fields, zip(*own, strict=True), strict=True))
            for entry, rows in self._scored
            if (own := [row for row in rows if (row[0] is not None) == by_speaker])
        )
        return self._table(parts, [*PLACE, "method", "seed", *fields[not by_speaker :]], self.record.axes)

    def tests(self) -> pd.DataFrame:
        """`significance.csv`."""
        parts = (keys | column.tests() for keys, column in self._keyed())
        return self._table(parts, [*PLACE, "target", "metric", *TEST_FIELDS], self.conditions)

    def summary(self) -> pd.DataFrame:
        """`summary.csv`."""
        parts = (keys | column.summary() for keys, column in self._keyed())
        return self._table(parts, [*PLACE, "target", "metric", *SUMMARY_FIELDS], self.conditions)

    @property
    def conditions(self) -> list[str]:
        """The axes that are not a method's."""
        return [axis for axis in self.record.axes if any(axis in s.condition for s in self.record.sections)]

    def keys(self, place: Section | Entry) -> dict[str, Any]:
        """The values of the CSV files' leading columns, and of the axes."""
        keys = {name: getattr(place, name) for name in PLACE} | place.condition
        if isinstance(place, Entry):
            keys |= {"method": place.method, "seed": place.seed} | self.record.about[place.method].axes
        return keys

    def _incomplete(self, section: Section, metric: str, scores: list[tuple[str, Any, float]]) -> set[str]:
        """The methods of a column that lack some scores, and those of which every run failed."""
        entries = self.entries(section)
        finished, failed, declined = (
            {entry.method for entry in entries if entry.status == status}
            for status in ("finished", "failed", "declined")
        )
        lacking = ((failed | declined) & {method for method, *_ in scores}) | (failed - finished)
        return lacking | self.unscored.get((section.place, metric), set())

    def _keyed(self) -> Iterator[tuple[dict[str, Any], Column]]:
        for section in self.record.sections:
            for target in section.targets:
                for metric, column in self.columns(section, target).items():
                    yield self.keys(section) | {"target": target, "metric": metric}, column

    @staticmethod
    def _table(parts: Iterator[dict[str, Any]], fields: list[str], axes: list[str]) -> pd.DataFrame:
        table = stacked(parts, [*fields, *axes])
        for axis in axes:
            if table[axis].dtype == float and table[axis].hasnans:
                table[axis] = table[axis].convert_dtypes()
        return table
