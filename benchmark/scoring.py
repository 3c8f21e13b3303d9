"""The metrics of the dimensional task. Every method is scored here, from its stored predictions."""

from collections.abc import Callable, Iterable
from itertools import product

import numpy as np

from lubench.distributions import Distribution
from lubench.labels import RATERS_FOR_SPREAD, RATERS_FOR_T, Labels
from lubench.losses import gaussian_kl, student_t_kl
from lubench.metrics import ccc
from lubench.parallel import row_batches
from lubench.prediction import Prediction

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
    pairs = {"ccc_mean": (labels.mean, prediction.mean)}
    if prediction.spread is not None:
        pairs["ccc_std"] = labels.spread, prediction.spread
    parts = ((labels[rows], prediction[rows].predictive) for rows in row_batches(labels.ratings))
    scores = averages(((y, dict.fromkeys(AVERAGED, q)) for y, q in parts if q is not None), targets)
    for index, target in enumerate(targets):
        for metric, sides in pairs.items():
            if (rated := labels.count[:, index] >= METRICS[metric]).any():
                scores[target, metric] = ccc(*(side[rated, index] for side in sides))
    return {key: scores[key] for key in product(targets, METRICS) if key in scores}


def averages(parts: Iterable[tuple[Labels, dict[str, Distribution]]], targets: tuple[str, ...]) -> Scores:
    """Pool `AVERAGED` metrics over batches of rows, each with its labels and a distribution per metric."""
    sums: dict[str, np.ndarray] = {}
    for labels, distributions in parts:
        for metric, distribution in distributions.items():
            rows = (labels.count >= METRICS[metric]).sum(0)
            average = labels.average(AVERAGED[metric](labels, distribution), METRICS[metric])
            sums[metric] = sums.get(metric, 0) + np.stack([average * rows, rows], axis=1)
    return {
        (target, metric): float(total / rows)
        for metric, by_target in sums.items()
        for target, (total, rows) in zip(targets, by_target, strict=True)
        if rows
    }
