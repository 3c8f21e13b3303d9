"""How far raters agree, how much of the rest is bias, and the ceiling that their noise puts on a score."""

import numpy as np
import pandas as pd

from ..base import ragged
from .labels import NO_RATER, RATERS_FOR_SPREAD, Labels

_SPLITS = 10
#: The draws of pure bias that calibrate `bias_share`.
_DRAWS = 16
#: A share of bias needs this many recordings with a rater who also rated another.
_LEAST_LINKED = 10


def alpha(ratings: ragged.Array) -> float:
    """Krippendorff's alpha for interval data, of [rows, raters] with NaN where absent."""
    labels = Labels.from_ratings(ratings[:, None], 0)
    paired = labels[labels.count[:, 0] > 1]
    if not len(paired) or not (total := paired.ratings_of(0).astype(np.float64).var(ddof=1)):
        return float("nan")
    return float(1 - np.average(paired.spread.astype(np.float64) ** 2, weights=paired.count) / total)


def bias_share(values: np.ndarray, raters: np.ndarray, rows: np.ndarray, recordings: np.ndarray) -> float:
    """The share of the variance between a row's ratings that is due to each rater's constant offset.

    `values`, `raters` and `rows` have an entry for each rating, and `recordings` numbers the rows.

    A rater's squared offset is estimated by multiplying their deviations in different recordings. Noise
    cancels in those products, whereas it inflates the square of a mean deviation. A deviation also holds the
    other raters' offsets, so the result is divided by what pure bias gives with the same raters in each row.
    """
    known = raters != NO_RATER
    paired = known & (np.bincount(rows, known)[rows] > 1)
    if not paired.any():
        return float("nan")
    values, raters, rows = values[paired].astype(np.float64), raters[paired], rows[paired]
    size = int(raters.max()) + 1
    # A trace is one rater's ratings of one recording.
    trace, keys = pd.factorize(recordings[rows].astype(np.int64) * size + raters)
    trace_rater, lengths, row_sizes = keys % size, np.bincount(trace), np.bincount(rows)[rows]

    def cross_products(sums: np.ndarray) -> np.ndarray:
        """For each rater, the sum of the products of two different traces' `sums`."""
        return np.bincount(trace_rater, sums) ** 2 - np.bincount(trace_rater, sums**2)

    pairs = cross_products(lengths.astype(np.float64))
    if len(np.unique(keys[pairs[trace_rater] > 0] // size)) < _LEAST_LINKED:
        return float("nan")
    weights = np.divide(np.bincount(raters), pairs, out=np.zeros(size), where=pairs > 0)

    def sums_of_squares(ratings: np.ndarray) -> tuple[float, float]:
        """The part of the squared deviations that recurs between recordings, and all of them."""
        deviations = ratings - np.bincount(rows, ratings)[rows] / row_sizes
        return weights @ cross_products(np.bincount(trace, deviations)), deviations @ deviations

    recurring, total = sums_of_squares(values)
    rng = np.random.default_rng(0)
    pure, pure_total = np.sum([sums_of_squares(rng.normal(size=size)[raters]) for _ in range(_DRAWS)], axis=0)
    if not total or pure <= 0:
        return float("nan")
    return float(np.clip((recurring / total) / (pure / pure_total), 0, 1))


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
