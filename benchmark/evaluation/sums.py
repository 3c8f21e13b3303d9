"""Metrics as functions of sums over rows, so that one pass scores every speaker, and all but each speaker."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .jackknife import Jackknife

#: A target and a metric.
Key = tuple[str, str]
Scores = dict[Key, float]


@dataclass(frozen=True)
class Summed:
    """A metric's sufficient statistics. `terms` are [rows], and `formula` takes their sums as [terms, sets].

    The first term is 1 for each row that counts. A set with fewer than `least` of those has no score.
    """

    terms: Sequence[np.ndarray]
    formula: Callable[[np.ndarray], np.ndarray]
    least: int = 1

    @np.errstate(all="ignore")
    def scores(self, sums: np.ndarray) -> np.ndarray:
        return np.where(sums[0] >= self.least, self.formula(sums), np.nan)


@dataclass(frozen=True)
class Speakers:
    """The speakers' `names`, each row's speaker, and each speaker's group, which is left out as one."""

    names: list[str]
    of_rows: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, speakers: Sequence[str], rows: Sequence[int], together: Iterable[Sequence[str]]) -> Speakers:
        """From each recording's speaker and number of rows, and the groups of more than one speaker."""
        names, numbers = np.unique(speakers, return_inverse=True)
        first = {name: group[0] for group in together for name in group}
        groups = np.unique([first.get(name, name) for name in names.tolist()], return_inverse=True)[1]
        return cls(names.tolist(), np.repeat(numbers, rows), groups)


@dataclass(frozen=True)
class Breakdown:
    """One run's scores: `pooled` over all rows, of each speaker `alone`, and with each group `left_out`."""

    keys: list[Key]
    speakers: list[str]
    #: [keys]
    pooled: np.ndarray
    #: [keys, speakers], and which of those scores exist.
    alone: np.ndarray
    has_alone: np.ndarray
    #: [keys, groups], and how many of each group's rows count.
    left_out: np.ndarray
    sizes: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        """All fields as arrays, for storage."""
        names = np.frombuffer(json.dumps([self.keys, self.speakers]).encode(), np.uint8)
        return {"names": names} | {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Breakdown:
        keys, speakers = json.loads(arrays["names"].tobytes())
        numbers = {name: array for name, array in arrays.items() if name != "names"}
        return cls([tuple(key) for key in keys], speakers, **numbers)

    @np.errstate(all="ignore")
    def jackknife(self, key: int) -> Jackknife:
        return Jackknife(self.left_out[key] - self.pooled[key], self.sizes[key])

    def columns(self, by_speaker: bool) -> dict[str, np.ndarray]:
        """The pooled scores, or the speakers' own, as the columns of a table."""
        targets, metrics = np.array(self.keys, object).reshape(-1, 2).T
        if not by_speaker:
            return {"target": targets, "metric": metrics, "value": self.pooled}
        speaker, key = np.nonzero(np.atleast_2d(self.has_alone).T)
        return {
            "speaker": np.array(self.speakers, object)[speaker],
            "target": targets[key],
            "metric": metrics[key],
            "value": np.atleast_2d(self.alone)[key, speaker],
        }


def score_rows(metrics: Iterable[tuple[Key, Summed]], groups: Iterable[slice | np.ndarray]) -> list[Scores]:
    """The scores of each group of rows."""
    results: list[tuple[slice | np.ndarray, Scores]] = [(rows, {}) for rows in groups]
    for key, metric in metrics:
        for rows, scores in results:
            sums = np.array([[term[rows].sum(dtype=float)] for term in metric.terms])
            if sums[0] >= metric.least:
                scores[key] = metric.scores(sums).item()
    return [scores for _, scores in results]


@np.errstate(all="ignore")
def break_down(metrics: Iterable[tuple[Key, Summed]], speakers: Speakers) -> Breakdown:
    """Costs about as much as the pooled scores, however many speakers there are."""
    keys, found = [], []
    for key, metric in metrics:
        by_speaker = np.array([np.bincount(speakers.of_rows, term) for term in metric.terms])
        by_group = np.array([np.bincount(speakers.groups, sums) for sums in by_speaker])
        total = by_speaker.sum(axis=1, keepdims=True)
        if total[0] >= metric.least:
            keys.append(key)
            alone = metric.scores(by_speaker), by_speaker[0] >= metric.least
            found.append((metric.scores(total).item(), *alone, metric.scores(total - by_group), by_group[0]))
    arrays = [np.array([each[field] for each in found]) for field in range(5)]
    return Breakdown(keys, speakers.names, *arrays)
