"""How far raters agree, and the ceiling that their noise puts on a score."""

import numpy as np

from ..base import ragged
from .labels import RATERS_FOR_SPREAD, Labels

_SPLITS = 10


def alpha(ratings: ragged.Array) -> float:
    """Krippendorff's alpha for interval data, of [rows, raters] with NaN where absent."""
    labels = Labels.from_ratings(ratings[:, None], 0)
    paired = labels[labels.count[:, 0] > 1]
    if not len(paired) or not (total := paired.ratings_of(0).astype(np.float64).var(ddof=1)):
        return float("nan")
    return float(1 - np.average(paired.spread.astype(np.float64) ** 2, weights=paired.count) / total)


def ceilings(ratings: ragged.Array, recordings: np.ndarray) -> dict[str, float]:
    """The `ccc_mean` and `ccc_std` that a perfect prediction can expect, from split-half reliability.

    The raters of each of the `recordings`, which number the rows, are halved at random. The halves'
    correlation is stepped up to the whole panel after Spearman and Brown, and its root is the ceiling.
    """
    rng = np.random.default_rng(0)
    blocks = [
        (ragged.pad(ratings[rows]), np.unique(recordings[rows], return_inverse=True)[1])
        for rows in ragged.by_width(ratings)
    ]
    found: dict[str, list[float]] = {"ccc_mean": [], "ccc_std": []}
    for _ in range(_SPLITS):
        shuffled = [_shuffled(block, numbers, rng) for block, numbers in blocks]
        a, b = (
            Labels.from_ratings(ragged.concatenate([block[:, start::2] for block in shuffled]), 0)
            for start in (0, 1)
        )
        for metric, x, y, least in (
            ("ccc_mean", a.mean, b.mean, 1),
            ("ccc_std", a.spread, b.spread, RATERS_FOR_SPREAD),
        ):
            both = b.count >= least
            if both.sum() > 2 and np.ptp(x[both]) and np.ptp(y[both]):
                found[metric].append(np.corrcoef(x[both], y[both])[0, 1])
    halves = {metric: max(float(np.mean(each)), 0.0) if each else np.nan for metric, each in found.items()}
    return {metric: float(np.sqrt(2 * r / (1 + r))) for metric, r in halves.items()}


def _shuffled(ratings: np.ndarray, recordings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[rows, raters] with each recording's raters in a random order, and the absent ratings last."""
    draws = rng.random((recordings.max(initial=0) + 1, ratings.shape[1]))[recordings]
    return np.take_along_axis(ratings, np.argsort(draws + np.isnan(ratings), axis=1), axis=1)
