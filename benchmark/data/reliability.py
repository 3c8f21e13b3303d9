"""How far raters agree, and the ceiling that their noise puts on a score."""

import numpy as np

from .labels import RATERS_FOR_SPREAD, Labels

_SPLITS = 10


def alpha(ratings: np.ndarray) -> float:
    """Krippendorff's alpha for interval data, of [rows, raters] with NaN where absent."""
    count = (~np.isnan(ratings)).sum(1)
    paired, count = ratings[count > 1].astype(np.float64), count[count > 1]
    if not len(paired) or not (total := np.nanvar(paired, ddof=1)):
        return float("nan")
    return float(1 - np.average(np.nanvar(paired, axis=1, ddof=1), weights=count) / total)


def ceilings(ratings: np.ndarray, recordings: np.ndarray) -> dict[str, float]:
    """The `ccc_mean` and `ccc_std` that a perfect prediction can expect, from split-half reliability.

    The raters of each of the `recordings`, which number the rows, are halved at random. The halves'
    correlation is stepped up to the whole panel after Spearman and Brown, and its root is the ceiling.
    """
    rng, absent = np.random.default_rng(0), np.isnan(ratings)
    found: dict[str, list[float]] = {"ccc_mean": [], "ccc_std": []}
    for _ in range(_SPLITS):
        draws = rng.random((recordings.max(initial=0) + 1, ratings.shape[1]))[recordings]
        shuffled = np.take_along_axis(ratings, np.argsort(draws + absent, axis=1), axis=1)
        a, b = (Labels.from_ratings(shuffled[:, None, start::2], 0) for start in (0, 1))
        for metric, x, y, least in (
            ("ccc_mean", a.mean, b.mean, 1),
            ("ccc_std", a.spread, b.spread, RATERS_FOR_SPREAD),
        ):
            both = b.count >= least
            if both.sum() > 2 and np.ptp(x[both]) and np.ptp(y[both]):
                found[metric].append(np.corrcoef(x[both], y[both])[0, 1])
    halves = {metric: max(float(np.mean(each)), 0.0) if each else np.nan for metric, each in found.items()}
    return {metric: float(np.sqrt(2 * r / (1 + r))) for metric, r in halves.items()}
