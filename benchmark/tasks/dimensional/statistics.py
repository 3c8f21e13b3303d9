"""What `lubench inspect` says of each target's ratings. The tables repeat its flags."""

import math
from typing import Any

import numpy as np

from ...data.adapter import Adapter
from ...data.corpus import PARTITIONS, Corpus
from ...data.labels import RATERS_FOR_SPREAD, Labels
from ...data.partition import Partition
from ...data.reliability import alpha, bias_share, ceilings
from ...storage.plan_record import Flag
from .cautions import spread_flags, width_flags
from .scales import spread_floor

#: Agreement, bias and ceilings come from at most this many rows, evenly spaced.
_MOST_ROWS = 100_000


def target_statistics(corpus: Corpus, adapter: Adapter) -> dict[str, dict[str, Any]]:
    if not corpus.targets:
        return {}
    parts, found = _partitions(corpus, adapter), {}
    sample, recordings = _sample(parts)
    ratings = sample.with_nan()
    for index, target in enumerate(corpus.targets):
        count, mean, spread = (_column(parts, name, index) for name in ("count", "mean", "spread"))
        ceiling = ceilings(ratings[:, index], recordings)
        rows = np.repeat(np.arange(len(sample)), sample.count[:, index].astype(int))
        figures = {
            "mean": _average(mean[count > 0]),
            "spread": _average(spread[count >= RATERS_FOR_SPREAD]),
            "agreement": alpha(ratings[:, index]),
            "rater_bias": bias_share(sample.ratings_of(index), sample.raters_of(index), rows, recordings),
            **{f"ceiling_{metric}": value for metric, value in ceiling.items()},
        }
        found[target] = {
            "rated": int((count > 0).sum()),
            "unrated": int((count == 0).sum()),
            **{name: None if math.isnan(value) else value for name, value in figures.items()},
            "flags": spread_flags(count, ceiling["ccc_std"]) + width_flags(count),
        }
    return found


def corpus_spread_flags(corpus: Corpus, adapter: Adapter) -> dict[str, list[Flag]]:
    """By target, the flags for `ccc_std` that `lubench inspect` gives."""
    # Kept on the corpus, as a `cached_property` would be, since every section of a grid asks.
    if "_spread_flags" not in vars(corpus):
        vars(corpus)["_spread_flags"] = partition_spread_flags(_partitions(corpus, adapter))
    return vars(corpus)["_spread_flags"]


def partition_spread_flags(parts: list[Partition]) -> dict[str, list[Flag]]:
    """By target, the flags for `ccc_std` of these partitions together."""
    sample, recordings = _sample(parts)
    ratings = sample.with_nan()
    return {
        target: spread_flags(
            _column(parts, "count", index), ceilings(ratings[:, index], recordings)["ccc_std"]
        )
        for index, target in enumerate(parts[0].targets)
    }


def _partitions(corpus: Corpus, adapter: Adapter) -> list[Partition]:
    groups = [own for own in map(corpus.partition, PARTITIONS) if own] or [corpus.recordings]
    # With a run's floor on this scale, the run finds these labels in the cache.
    floor = spread_floor(adapter, corpus.per_clip, corpus.scale or (-1, 1))
    return [Partition.prepare(corpus, own, floor, adapter.mean != "plain") for own in groups]


def _sample(parts: list[Partition]) -> tuple[Labels, np.ndarray]:
    """Evenly spaced rows, and the number of each one's recording."""
    step = -(-sum(len(part.labels) for part in parts) // _MOST_ROWS)
    firsts = np.cumsum([0, *(len(part.rows) for part in parts)])
    recordings = [
        np.repeat(first + np.arange(len(part.rows)), part.rows)[::step]
        for first, part in zip(firsts, parts, strict=False)
    ]
    return Labels.join([part.labels[::step] for part in parts]), np.concatenate(recordings)


def _column(parts: list[Partition], name: str, target: int) -> np.ndarray:
    return np.concatenate([getattr(part.labels, name)[:, target] for part in parts])


def _average(values: np.ndarray) -> float:
    return float(values.mean(dtype=np.float64)) if len(values) else math.nan
