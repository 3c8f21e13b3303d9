"""What `lubench inspect` says of each target's ratings."""

import math
from typing import Any

import numpy as np

from ...data.adapter import Adapter
from ...data.corpus import Corpus, Recording
from ...data.labels import RATERS_FOR_SPREAD, Labels
from ...data.partition import Partition
from ...data.reliability import alpha, ceilings
from .scales import spread_floor

#: Agreement and ceilings come from at most this many rows, evenly spaced.
_MOST_ROWS = 100_000


def target_statistics(
    corpus: Corpus, groups: list[list[Recording]], adapter: Adapter
) -> dict[str, dict[str, Any]]:
    if not corpus.targets:
        return {}
    # With a run's floor on this scale, the run finds these labels in the cache.
    floor = spread_floor(adapter, corpus.per_clip, corpus.scale or (-1, 1))
    parts = [Partition.prepare(corpus, own, floor, adapter.mean != "plain") for own in groups]
    step = -(-sum(len(part.labels) for part in parts) // _MOST_ROWS)
    sample, found = Labels.join([part.labels[::step] for part in parts]).with_nan(), {}
    firsts = np.cumsum([0, *(len(part.rows) for part in parts)])
    recordings = np.concatenate(
        [
            np.repeat(first + np.arange(len(p.rows)), p.rows)[::step]
            for first, p in zip(firsts, parts, strict=False)
        ]
    )
    for index, target in enumerate(corpus.targets):
        count, mean, spread = (
            np.concatenate([getattr(part.labels, name)[:, index] for part in parts])
            for name in ("count", "mean", "spread")
        )
        ratings = sample[:, index]
        figures = {
            "mean": _average(mean[count > 0]),
            "spread": _average(spread[count >= RATERS_FOR_SPREAD]),
            "agreement": alpha(ratings),
            **{f"ceiling_{metric}": value for metric, value in ceilings(ratings, recordings).items()},
        }
        found[target] = {"rated": int((count > 0).sum()), "unrated": int((count == 0).sum())}
        found[target] |= {name: None if math.isnan(value) else value for name, value in figures.items()}  # type: ignore[misc]
    return found


def _average(values: np.ndarray) -> float:
    return float(values.mean(dtype=np.float64)) if len(values) else math.nan
