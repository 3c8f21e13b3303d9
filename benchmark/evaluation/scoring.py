"""The metrics of the dimensional task. Every method is scored here, from its stored predictions."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import product

import numpy as np

from ..base.ragged import row_order
from ..data.labels import RATERS_FOR_SPREAD, RATERS_FOR_T, Labels
from ..losses import gaussian_kl, student_t_kl
from ..metrics import ccc
from ..models.distributions import Distribution
from ..models.prediction import Prediction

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
Scores = dict[tuple[str, str], float]


def score(labels: Labels, prediction: Prediction, targets: tuple[str, ...]) -> Scores:
    """Scores by (target, metric), pooled over all rows.

    A metric is absent if the prediction lacks what it needs, or if no row has enough raters.
    """
    return score_groups(labels, prediction, targets, [slice(None)])[0]


def score_groups(
    labels: Labels, prediction: Prediction, targets: tuple[str, ...], groups: Iterable[slice | np.ndarray]
) -> list[Scores]:
    """`score` for each group of rows. The work on single ratings is done once."""
    pairs = {"ccc_mean": (labels.mean, prediction.mean)}
    if prediction.spread is not None:
        pairs["ccc_std"] = labels.spread, prediction.spread
    batches = labels.batches()
    parts = (_along_rows(labels[rows], prediction[rows]) for rows in batches)
    values = row_values((y, dict.fromkeys(AVERAGED, q)) for y, q in parts if q is not None)
    order = row_order(batches)
    values = {metric: each[order] for metric, each in values.items()}
    results = []
    for rows in groups:
        count = labels.count[rows]
        scores = averages({metric: each[rows] for metric, each in values.items()}, count, targets)
        for (index, target), (metric, sides) in product(enumerate(targets), pairs.items()):
            # One row has no variance, so its concordance would be 0 whatever is predicted.
            if (rated := count[:, index] >= METRICS[metric]).sum() > 1:
                scores[target, metric] = ccc(*(side[rows, index][rated] for side in sides))
        results.append({key: scores[key] for key in product(targets, METRICS) if key in scores})
    return results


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
