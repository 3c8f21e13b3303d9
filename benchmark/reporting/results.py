"""Scores and their standings, derived from an output folder's stored predictions alone."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load, save

from ..base.cache import DamagedCache, read_bytes, write_bytes
from ..base.files import digest
from ..base.fingerprint import fingerprint
from ..base.parallel import in_threads
from ..data.labels import Labels
from ..evaluation.standings import SUMMARY_FIELDS, TEST_FIELDS, Column, Rules, stacked
from ..evaluation.sums import Breakdown, Key, Scores, Speakers, Summed, break_down
from ..models.prediction import Prediction
from ..storage.metric_scores import Row, breakdowns, read_metric, scores_key
from ..storage.plan_record import Entry, PlanRecord, Section
from ..storage.store import PLAN, Store, Truth
from .document import Picture, Table

PLACE = ["train_corpus", "test_corpus", "partition"]
#: Figures are imported when they are drawn, because a repeated command needs neither matplotlib nor Jinja.
Draw = Callable[[], Iterator[Picture]]
#: A task's own tables, CSV files and figures.
Parts = tuple[list[Table], dict[str, pd.DataFrame], Draw]
#: The speakers who are held out together.
Groups = tuple[tuple[str, ...], ...]
Arrays = dict[str, np.ndarray]
#: One run's part in a column: its scores, and the index of the column's among them.
_Cell = tuple[Entry, Breakdown, int]


class ReportedTask(ABC):
    """What a report needs of a task."""

    name: str
    #: For each metric "greater", "less" or the value to be nearest to.
    better: Mapping[str, str | float]
    #: What the tests are over by default, where there are too few speakers to test over both.
    over: str
    #: The rule by which a model is chosen, which is stated under every table.
    selection: str
    #: What its training times cover.
    timed: str
    #: By default, validation judges a method by the first of these metrics that it has. All have the last.
    criteria: tuple[str, ...]
    #: Metrics that keep training going while they improve, since a head may learn one long after another.
    watched: tuple[str, ...] = ()

    @abstractmethod
    def score_groups(
        self, labels: Labels, prediction: Prediction, targets: tuple[str, ...], groups: Iterable[Any]
    ) -> list[Scores]:
        """The scores of each group of rows, which is a slice or an array of indices."""

    @abstractmethod
    def summed(
        self, labels: Labels, prediction: Prediction, targets: tuple[str, ...]
    ) -> Iterable[tuple[Key, Summed]]:
        """The sufficient statistics of those scores."""

    @abstractmethod
    def report_parts(self, results: Results) -> Parts:
        """The task's tables, CSV files and figures."""

    def metric_cautions(self, sections: Sequence[Section]) -> list[tuple[str, str]]:
        """Each metric that the labels of these sections support badly, with a sentence that says why."""
        return []

    def trivial_scores(self, results: Results, section: Section, target: str) -> dict[str, float]:
        """By metric, the score that a method must beat to be better than a constant."""
        return {}


class Scorer:
    """Scores stored predictions against stored labels. Scores are cached by both files and by this code."""

    def __init__(self, store: Store, task: ReportedTask) -> None:
        self._store, self._task = store, task
        #: A hash of the code that scores and tests.
        self.code = fingerprint(Scorer, type(task))
        self.truth = lru_cache(maxsize=4)(store.read_truth)
        self.speakers = lru_cache(maxsize=4)(self._speakers)
        self._labels_key = cache(self._key)

    def __call__(self, entry: Entry) -> list[Row]:
        """The scores over the whole partition, whose speaker is None."""
        scores = self.breakdown(entry)
        return [(None, *key, value) for key, value in zip(scores.keys, scores.pooled.tolist(), strict=True)]

    def breakdown(self, entry: Entry, groups: Groups = ()) -> Breakdown:
        """All of an entry's scores. The speakers of each of `groups` are left out together."""

        def compute(prediction: Prediction, truth: Truth) -> Arrays:
            metrics = self._task.summed(truth.labels, prediction, truth.targets)
            return break_down(metrics, self.speakers(entry.labels, groups)).arrays()

        return Breakdown.from_arrays(self.cached(entry, ["breakdown", groups], compute))

    def cached(self, entry: Entry, key: object, compute: Callable[[Prediction, Truth], Arrays]) -> Arrays:
        """What `compute` makes of an entry. `key` holds what decides it, beside the files and the code."""
        files = self._labels_key(entry.labels), self._key(entry.predictions)
        name = f"scores/{digest(self.code, files, key)}"
        with suppress(DamagedCache, SafetensorError):
            return load(read_bytes(name) or b"")
        arrays = compute(*self.read(entry))
        # A report can be made without a cache.
        with suppress(OSError, DamagedCache):
            write_bytes(name, save({key: np.ascontiguousarray(array) for key, array in arrays.items()}))
        return arrays

    def read(self, entry: Entry) -> tuple[Prediction, Truth]:
        """An entry's prediction, and the labels of its targets."""
        return self._store.read_prediction(entry.predictions, self.truth(entry.labels))

    def _speakers(self, labels: str, groups: Groups) -> Speakers:
        truth = self.truth(labels)
        return Speakers.of(truth.speakers, truth.rows, groups)

    def _key(self, name: str) -> str:
        self._store.require(name)
        return self._store.content_key(name)


def groups_by_place(record: PlanRecord) -> dict[object, Groups]:
    """Each section's groups of speakers."""
    return {section.place: tuple(map(tuple, section.groups)) for section in record.sections}


class Results:
    """All that the tables and figures of a folder's plan are made of."""

    def __init__(
        self, store: Store, task: ReportedTask, over: str | None = None, correction: str = "holm"
    ) -> None:
        self.store, self.record, self.scorer = store, PlanRecord.read(store), Scorer(store, task)
        self.task, self.rules = task, Rules(over or self.record.over, correction)
        #: For each metric "greater", "less" or the value to be nearest to.
        self.better = {**task.better, **self.record.metrics}
        self._entries: dict[object, list[Entry]] = defaultdict(list)
        for entry in self.record.entries:
            self._entries[entry.place].append(entry)
        #: By place and a plugin's metric, the methods with a run that was added without the plugin.
        self.unscored: dict[tuple[object, str], set[str]] = defaultdict(set)
        self._scored = list(self._score())

        cells: dict[tuple[object, str, str], list[_Cell]] = defaultdict(list)
        self._speakers: dict[object, int] = defaultdict(int)
        for entry, scores in self._scored:
            place = entry.place
            self._speakers[place] = max(self._speakers[place], len(scores.speakers))
            for index, key in enumerate(scores.keys):
                cells[place, *key].append((entry, scores, index))
        self._cells = cells
        self._columns = {
            (section.place, target): {
                metric: column
                for metric in self.better
                if (column := self._column(section, metric, cells[section.place, target, metric]))
            }
            for section in self.record.sections
            for target in section.targets
        }

    def curves(self, entries: Iterable[Entry]) -> list[pd.DataFrame]:
        """The scores after each epoch, as a table for each of the entries that has them."""
        files = (self.store.root / entry.run / "curves.csv" for entry in entries)
        return [pd.read_csv(file) for file in files if file.is_file() and file.stat().st_size]

    def _score(self) -> Iterator[tuple[Entry, Breakdown]]:
        """Each finished entry with the task's scores, and again with those of each plugin's metric."""
        finished = [entry for entry in self.record.entries if entry.status == "finished"]
        groups = groups_by_place(self.record)
        # In the order of their labels, so that each file of them is read once.
        order = sorted(range(len(finished)), key=lambda index: finished[index].labels)
        found = in_threads(lambda at: self.scorer.breakdown(finished[at], groups[finished[at].place]), order)
        own = dict(zip(order, found, strict=True))
        plugins = {metric: read_metric(self.store, metric)[1] for metric in self.record.metrics}
        for index, entry in enumerate(finished):
            yield entry, own[index]
            key = scores_key(self.store, entry) if plugins else ""
            for metric, stored in plugins.items():
                if key not in stored:
                    self.unscored[entry.place, metric].add(entry.method)
                yield from ((entry, scores) for scores in breakdowns(stored.get(key, [])))

    def rules_of(self, section: Section) -> Rules:
        """The rules of a section's tests. Speakers who all form one group cannot be left out."""
        speakers = self._speakers[section.place]
        one_group = any(len(group) == speakers for group in section.groups)
        return self.rules.given(1 if one_group else speakers, self.task.over)

    def _column(self, section: Section, metric: str, cells: list[_Cell]) -> Column | None:
        rules, jackknives = self.rules_of(section), defaultdict(list)
        values: list[tuple[str, Any, float]] = []
        for entry, scores, at in cells:
            if rules.over == "speakers":
                alone = zip(scores.speakers, scores.alone[at].tolist(), strict=True)
                values += [(entry.method, *each) for each in compress(alone, scores.has_alone[at])]
            else:
                values.append((entry.method, entry.seed, scores.pooled[at].item()))
            if rules.over == "both":
                jackknives[entry.method].append(scores.jackknife(at))
        if not values:
            return None
        incomplete = self._incomplete(section, metric, values)
        return Column(
            values, self.better[metric], rules, self.record.baselines, incomplete, metric, jackknives
        )

    def entries(self, section: Section) -> list[Entry]:
        return self._entries[section.place]

    def methods(self, *sections: Section) -> list[str]:
        """The methods that were planned for any of `sections`."""
        planned = {entry.method for section in sections for entry in self.entries(section)}
        return [method for method in self.record.methods if method in planned]

    def columns(self, section: Section, target: str) -> dict[str, Column]:
        """By metric, those for which some method has a score."""
        return self._columns.get((section.place, target), {})

    def seed_scores(self, section: Section, target: str, metric: str) -> dict[str, dict[int, float]]:
        """The scores over the whole partition, by method and seed."""
        found: dict[str, dict[int, float]] = defaultdict(dict)
        for entry, scores, at in self._cells[section.place, target, metric]:
            found[entry.method][entry.seed] = scores.pooled[at].item()
        return dict(found)

    @property
    def key(self) -> str:
        """A hash of all that decides the scores' CSV files and the tests."""
        arrays = (array for _, scores in self._scored for array in scores.arrays().values())
        return digest(self.scorer.code, self.store.content_key(PLAN), vars(self.rules), *arrays)

    def scores(self, by_speaker: bool = False) -> pd.DataFrame:
        """`scores.csv` or `speaker_scores.csv`."""
        parts = (self.keys(entry) | scores.columns(by_speaker) for entry, scores in self._scored)
        fields = ["speaker", "target", "metric", "value"] if by_speaker else ["target", "metric", "value"]
        return self._table(parts, [*PLACE, "method", "seed", *fields], self.record.axes)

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
