"""Scores, tests and tables, derived from an output folder's stored predictions alone."""

from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from lubench.files import write_atomically
from lubench.leaderboard import leaderboard
from lubench.record import Entry, Record
from lubench.scoring import Scores, score
from lubench.significance import significance
from lubench.store import Store

KEYS = ["train_corpus", "test_corpus", "partition", "method", "seed"]
TABLES = ("scores.csv", "speaker_scores.csv", "significance.csv", "leaderboard.md", "plan.json")


@dataclass(frozen=True)
class Results:
    """The scores, and the leaderboard as Markdown."""

    scores: pd.DataFrame
    leaderboard: str


class Scorer:
    """Scores stored predictions against stored labels."""

    def __init__(self, store: Store) -> None:
        self._truth = lru_cache(maxsize=4)(store.read_truth)
        self._prediction = lru_cache(maxsize=1)(store.read_prediction)

    def pooled(self, entry: Entry) -> Scores:
        """The scores over the whole partition."""
        truth = self._truth(entry.labels)
        return score(truth.labels, self._prediction(entry.predictions), truth.targets)

    def by_speaker(self, entry: Entry) -> dict[str, Scores]:
        """The scores over each speaker's recordings."""
        truth, prediction = self._truth(entry.labels), self._prediction(entry.predictions)
        return {
            speaker: score(truth.labels[rows], prediction[rows], truth.targets)
            for speaker, rows in truth.speaker_rows.items()
        }


def write_results(store: Store, width: int | None = None) -> Results:
    """Write the score files and the leaderboard for the folder's plan. The returned tables fit `width`."""
    record, scorer = Record.read(store), Scorer(store)
    pooled, by_speaker = [], []
    for entry in record.entries:
        if entry.status == "finished":
            keys = [getattr(entry, key) for key in KEYS]
            pooled += [(*keys, *key, value) for key, value in scorer.pooled(entry).items()]
            for speaker, scores in scorer.by_speaker(entry).items():
                by_speaker += [(*keys, speaker, *key, value) for key, value in scores.items()]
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
