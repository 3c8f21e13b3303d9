"""The metrics of the dimensional task. Every method is scored here, from its stored predictions."""

import numpy as np

from lubench.labels import RATERS_FOR_SPREAD, RATERS_FOR_T, Labels
from lubench.losses import gaussian_kl, student_t_kl
from lubench.metrics import ccc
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
Scores = dict[tuple[str, str], float]


def score(labels: Labels, prediction: Prediction, targets: tuple[str, ...]) -> Scores:
    """Scores by (target, metric), pooled over all rows.

    A metric is absent if the prediction lacks what it needs, or if no row has enough raters.
    """
    pairs = {"ccc_mean": (labels.mean, prediction.mean)}
    if prediction.spread is not None:
        pairs["ccc_std"] = labels.spread, prediction.spread
    averages = {}
    if (predictive := prediction.predictive) is not None:
        m, s, mu, sigma = labels.mean, labels.floored_spread, predictive.mean(), predictive.deviation()
        values = {
            "kl_gaussian": gaussian_kl(m, s, mu, sigma),
            "kl_t": student_t_kl(m, s, labels.count.clip(min=RATERS_FOR_T), mu, sigma),
            "nll": -predictive.log_density(labels.ratings),
            "crps": predictive.crps(labels.ratings),
            "coverage_90": (np.abs(predictive.cdf(labels.ratings) - 0.5) <= 0.45).astype(float),
        }
        averages = {metric: labels.average(value, METRICS[metric]) for metric, value in values.items()}

    scores = {}
    for index, target in enumerate(targets):
        for metric, raters in METRICS.items():
            rated = labels.count[:, index] >= raters
            if rated.any() and metric in pairs:
                scores[target, metric] = ccc(*(side[rated, index] for side in pairs[metric]))
            elif rated.any() and metric in averages:
                scores[target, metric] = float(averages[metric][index])
    return scores
