"""Scores, tests and tables, derived from an output folder's stored predictions alone."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import pandas as pd

from lubench.files import cache_folder, digest, write_atomically
from lubench.fingerprint import fingerprint
from lubench.leaderboard import leaderboard
from lubench.record import Entry, Record
from lubench.scoring import score
from lubench.significance import significance
from lubench.store import Store

KEYS = ["train_corpus", "test_corpus", "partition", "method", "seed"]
TABLES = ("scores.csv", "speaker_scores.csv", "significance.csv", "leaderboard.md", "plan.json")
#: Speaker, target, metric and value.
Row = tuple[str | None, str, str, float]


@dataclass(frozen=True)
class Results:
    """The scores, and the leaderboard as Markdown."""

    scores: pd.DataFrame
    leaderboard: str


class Scorer:
    """Scores stored predictions against stored labels. Scores are cached by both files and by this code."""

    def __init__(self, store: Store) -> None:
        self._store, self._code = store, fingerprint(Scorer)
        self._truth = lru_cache(maxsize=4)(store.read_truth)
        self._labels_key = cache(store.content_key)

    def __call__(self, entry: Entry) -> list[Row]:
        """The scores over the whole partition, whose speaker is None, and over each speaker's recordings."""
        key = digest(self._code, self._labels_key(entry.labels), self._store.content_key(entry.predictions))
        path = cache_folder() / f"scores/{key}.json"
        with suppress(OSError, ValueError):
            return [tuple(row) for row in json.loads(path.read_bytes())]
        truth, prediction = self._truth(entry.labels), self._store.read_prediction(entry.predictions)
        groups: list[tuple[str | None, Any]] = [(None, slice(None)), *truth.speaker_rows.items()]
        rows = [
            (speaker, target, metric, value)
            for speaker, own in groups
            for (target, metric), value in score(truth.labels[own], prediction[own], truth.targets).items()
        ]
        with suppress(OSError):
            write_atomically(path, json.dumps(rows))
        return rows


def write_results(store: Store, width: int | None = None) -> Results:
    """Write the score files and the leaderboard for the folder's plan. The returned tables fit `width`."""
    record, scorer = Record.read(store), Scorer(store)
    pooled, by_speaker = [], []
    for entry in record.entries:
        if entry.status == "finished":
            keys = [getattr(entry, key) for key in KEYS]
            rows = scorer(entry)
            pooled += [(*keys, *row[1:]) for row in rows if row[0] is None]
            by_speaker += [(*keys, *row) for row in rows if row[0] is not None]
    table = pd.DataFrame(pooled, columns=[*KEYS, "target", "metric", "value"])
    tests = significance(table, set(record.anchors))
    markdown = leaderboard(record, table, tests)
    store.write_csv("scores.csv", table)
    store.write_csv(
        "speaker_scores.csv",
        pd.DataFrame(by_speaker, columns=[*KEYS, "speaker", "target", "metric", "value"]),
    )
    store.write_csv("significance.csv", tests)
    write_atomically(store.root / "leaderboard.md", markdown)
    return Results(table, markdown if width is None else leaderboard(record, table, tests, width))
