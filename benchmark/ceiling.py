"""The best scores that can be expected on a corpus whose truth is known."""

import numpy as np

from lubench.distributions import Gaussian, GaussianMixture
from lubench.labels import RATERS_FOR_SPREAD, RATERS_FOR_T
from lubench.partitions import Partition
from lubench.prediction import Prediction
from lubench.scoring import Scores, score


def best_scores(partition: Partition) -> Scores:
    """Each metric's score for the prediction that is best for it, given all but the raters' own noise.

    No single prediction reaches them all: each KL divergence wants its own width.
    """
    truths = [recording.truth for recording in partition.recordings if recording.truth is not None]
    labels, targets = partition.labels, partition.targets
    if len(truths) < len(partition.recordings) or labels.count.min() < RATERS_FOR_SPREAD:
        return {}
    loc, scale = (np.concatenate([getattr(truth, name) for truth in truths]) for name in ("loc", "scale"))
    mask, count = labels.mask, labels.count
    mean = (loc * mask).sum(-1) / count
    noise = (scale**2 * mask).sum(-1) / count
    variance = ((loc - mean[..., None]) ** 2 * mask).sum(-1) / (count - 1) + noise

    single = GaussianMixture(loc, scale, mask)
    best = score(labels, Prediction(mean, np.sqrt(variance), single), targets)
    nu = count.clip(min=RATERS_FOR_T)
    for metric, widening in (("kl_gaussian", 1), ("kl_t", nu / (nu - 2))):
        optimal = Gaussian(mean, np.sqrt(widening * variance + noise / count))
        scores = score(labels, Prediction(mean, distribution=optimal), targets)
        best |= {key: value for key, value in scores.items() if key[1] == metric}
    # Rescaled to the truth's mean and variance, a prediction's CCC rises to its correlation.
    for index, target in enumerate(targets):
        for metric, truth, expected in (
            ("ccc_mean", labels.mean, mean),
            ("ccc_std", labels.spread, variance**0.5),
        ):
            best[target, metric] = float(np.corrcoef(truth[:, index], expected[:, index])[0, 1])
    return best
