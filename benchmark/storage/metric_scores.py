"""The scores by a plugin's metric. They are stored, so that a report needs no plugin."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..base.files import digest, slug
from ..evaluation.sums import Breakdown
from .plan_record import Entry
from .store import Store

#: Speaker (None for all), target, metric and value. The row for all goes on with the scores when each group
#: of speakers is left out and with the groups' sizes, unless an earlier release wrote it.
Row = tuple[Any, ...]


def metric_file(metric: str) -> str:
    """It holds the hash of the metric's `source`, and its `scores` by `scores_key`."""
    return f"metrics/{slug(metric)}-{digest(metric)[:8]}.json"


def read_metric(store: Store, metric: str) -> tuple[str, dict[str, list[Row]]]:
    """The hash of the metric's source, and its scores. Both are empty if it is not stored."""
    if not store.has(metric_file(metric)):
        return "", {}
    content = store.read_json(metric_file(metric))
    return content["source"], {key: [tuple(row) for row in rows] for key, rows in content["scores"].items()}


def breakdowns(rows: list[Row]) -> Iterator[Breakdown]:
    """One for each target of an entry's rows."""
    alone: dict[str, dict[str, float]] = defaultdict(dict)
    for speaker, target, _, value, *_ in rows:
        if speaker is not None:
            alone[target][speaker] = value
    for speaker, target, metric, value, *jackknife in rows:
        if speaker is None:
            scores, (left_out, sizes) = np.array([list(alone[target].values())]), jackknife or ([], [])
            arrays = (
                np.array([value]),
                scores,
                np.ones(scores.shape, bool),
                np.array([left_out]),
                np.array([sizes]),
            )
            yield Breakdown([(target, metric)], list(alone[target]), *arrays)


def write_metric(store: Store, metric: str, source: str, scores: dict[str, list[Row]]) -> None:
    store.write_json(metric_file(metric), {"source": source, "scores": scores})


def scores_key(store: Store, entry: Entry) -> str:
    """The key of an entry's scores. It is the same in a merged folder."""
    return digest(store.content_key(entry.predictions), entry.place[:3], sorted(entry.condition.items()))
