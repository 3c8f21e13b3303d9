"""The metrics of the dimensional task. Every method is scored here, from its stored predictions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np

from ..base.ragged import row_order
from ..data.labels import RATERS_FOR_SPREAD, RATERS_FOR_T, Labels
from ..losses import gaussian_kl, student_t_kl
from ..models.distributions import Distribution
from ..models.prediction import Prediction
from .sums import Key, Scores, Summed, score_rows

#: The raters that a row needs for each metric.
METRICS = {
    "ccc_mean": 1,
    "ccc_std": RATERS_FOR_SPREAD,
    "kl_gaussian": RATERS_FOR_SPREAD,
    "kl_t": RATERS_FOR_T,
    "nll": 1,
    "crps": 1,
    "coverage_90": 1,
}
#: Whether a "greater" or a "less" value is better, or the value to be nearest to.
BETTER: dict[str, str | float] = {
    "ccc_mean": "greater",
    "ccc_std": "greater",
    "kl_gaussian": "less",
    "kl_t": "less",
    "nll": "less",
    "crps": "less",
    "coverage_90": 0.9,
}
#: The metrics that are averages: their values for each row, or for each rating.
AVERAGED: dict[str, Callable[[Labels, Distribution], np.ndarray]] = {
    "kl_gaussian": lambda y, q: gaussian_kl(y.mean, y.floored_spread, q.mean(), q.deviation()),
    "kl_t": lambda y, q: student_t_kl(
        y.mean, y.floored_spread, y.count.clip(min=RATERS_FOR_T), q.mean(), q.deviation()
    ),
    "nll": lambda y, q: -q.log_density(y.ratings),
    "crps": lambda y, q: q.crps(y.ratings),
    "coverage_90": lambda y, q: (np.abs(q.cdf(y.ratings) - 0.5) <= 0.45).astype(float),
}
#: A variance that is this share of the mean square, or less, is the rounding error of a constant's sums.
_FLAT = 1e-10


def score(labels: Labels, prediction: Prediction, targets: tuple[str, ...]) -> Scores:
    """Scores by (target, metric), pooled over all rows.

    A metric is absent if the prediction lacks what it needs, or if no row has enough raters.
    """
    return score_groups(labels, prediction, targets, [slice(None)])[0]


def score_groups(
    labels: Labels, prediction: Prediction, targets: tuple[str, ...], groups: Iterable[slice | np.ndarray]
) -> list[Scores]:
    """`score` for each group of rows. The work on single ratings is done once."""
    return score_rows(summed(labels, prediction, targets), groups)


def summed(labels: Labels, prediction: Prediction, targets: tuple[str, ...]) -> Iterator[tuple[Key, Summed]]:
    """The sufficient statistics of each metric that the prediction has."""
    pairs = {"ccc_mean": (labels.mean, prediction.mean)}
    if prediction.spread is not None:
        pairs["ccc_std"] = labels.spread, prediction.spread
    batches = labels.batches()
    parts = (_along_rows(labels[rows], prediction[rows]) for rows in batches)
    values = row_values((y, dict.fromkeys(AVERAGED, q)) for y, q in parts if q is not None)
    order = row_order(batches)
    for (index, target), (metric, raters) in product(enumerate(targets), METRICS.items()):
        rated = labels.count[:, index] >= raters
        if metric in pairs and rated.any():
            truth, predicted = pairs[metric]
            yield (target, metric), _concordance(truth[:, index], predicted[:, index], rated)
        elif metric in values:
            terms = rated, np.where(rated, values[metric][order, index], 0)
            yield (target, metric), Summed(terms, lambda sums: sums[1] / sums[0])


@np.errstate(all="ignore")
def _concordance(truth: np.ndarray, predicted: np.ndarray, rated: np.ndarray) -> Summed:
    """`metrics.ccc` from sums. Both sides are centred first, so that their squares keep their precision."""
    centres = [side.mean(where=rated, dtype=float) for side in (truth, predicted)]
    x, y = (
        np.where(rated, side.astype(float) - c, 0)
        for side, c in zip((truth, predicted), centres, strict=True)
    )

    def formula(sums: np.ndarray) -> np.ndarray:
        mean_x, mean_y, xx, yy, xy = sums[1:] / sums[0]
        var_x, var_y = xx - mean_x**2, yy - mean_y**2
        gap = (centres[0] + mean_x - centres[1] - mean_y) ** 2
        flat_x, flat_y = var_x <= _FLAT * xx, var_y <= _FLAT * yy
        value = 2 * (xy - mean_x * mean_y) / (var_x + var_y + gap)
        # Exactly, so that rounding gives no constant a different score from another.
        value = np.where((flat_x | flat_y) & np.isfinite(gap), 0.0, value)
        return np.where(flat_x & flat_y & (gap <= _FLAT**2 * (xx + yy + centres[0] ** 2)), np.nan, value)

    # One row has no variance, so its concordance would be 0 whatever is predicted.
    return Summed((rated, x, y, x * x, y * y, x * y), formula, least=2)


def _along_rows(labels: Labels, prediction: Prediction) -> tuple[Labels, Distribution | None]:
    """Laid out so that NumPy's inner loops run along the many rows, and not along the few raters."""
    return labels.map(np.asfortranarray), prediction.map(np.asfortranarray).predictive


def row_values(parts: Iterable[tuple[Labels, dict[str, Distribution]]]) -> dict[str, np.ndarray]:
    """`AVERAGED` metrics as [rows, targets], from batches of labels with a distribution for each metric."""
    found = defaultdict(list)
    for labels, distributions in parts:
        for metric, distribution in distributions.items():
            values = AVERAGED[metric](labels, distribution)
            if values.ndim == 3:
                # An absent rating's placeholder may lie outside the distribution's support.
                values = np.where(labels.mask, values, 0).sum(-1) / labels.count.clip(min=1)
            found[metric].append(values)
    return {metric: np.concatenate(values) for metric, values in found.items()}


def averages(values: dict[str, np.ndarray], count: np.ndarray, targets: tuple[str, ...]) -> Scores:
    """The mean of `row_values` over the rows whose `count` of raters is enough."""
    return {
        (target, metric): float(each[:, index].sum(where=rated) / size)
        for metric, each in values.items()
        for index, target in enumerate(targets)
        if (size := np.count_nonzero(rated := count[:, index] >= METRICS[metric]))
    }


def coverage(labels: Labels, prediction: Prediction, levels: np.ndarray) -> np.ndarray:
    """[levels, targets]: like `coverage_90`, the share of ratings inside each central interval."""
    sums = np.zeros((labels.count.shape[1], len(levels) + 1))
    for rows in labels.batches():
        own, distribution = labels[rows], prediction[rows].predictive
        assert distribution
        bins = np.searchsorted(levels, 2 * np.abs(distribution.cdf(own.ratings) - 0.5))
        weights = own.mask / own.count.clip(min=1)[..., None]
        for index, each in enumerate(sums):
            each += np.bincount(bins[:, index].ravel(), weights[:, index].ravel(), len(each))
    return (sums.cumsum(1)[:, :-1] / sums.sum(1, keepdims=True).clip(min=1e-12)).T
