"""The best scores that can be expected on a corpus whose truth is known."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ...base.cache import CachedArray
from ...base.files import digest
from ...base.fingerprint import fingerprint
from ...base.ragged import row_batches
from ...data.corpus import RaterModel
from ...data.labels import RATERS_FOR_SPREAD, RATERS_FOR_T, Labels
from ...data.partition import Partition
from ...evaluation.scoring import AVERAGED, METRICS, averages, row_values
from ...evaluation.sums import Scores
from ...models.distributions import Distribution, Gaussian, GaussianMixture


def best_scores(partition: Partition) -> Scores:
    """Each metric's score for the prediction that is best for it, given all but the raters' own noise.

    No single prediction reaches them all: each KL divergence wants its own width.
    """
    truths = [recording.truth for recording in partition.recordings if recording.truth is not None]
    if len(truths) < len(partition.recordings) or partition.labels.count.min() < RATERS_FOR_SPREAD:
        return {}
    names = list(product(partition.targets, METRICS))
    key = digest(partition.key, fingerprint(best_scores), *(a for t in truths for a in (t.loc, t.scale)))
    array = CachedArray(f"ceilings/{key}.f64", np.float64, (len(names),))
    if not array.is_ready():
        scores = _compute(partition, truths)
        array.write([scores.get(name, np.nan) for name in names])
    return {
        name: float(value) for name, value in zip(names, array.read(), strict=True) if not np.isnan(value)
    }


def _compute(partition: Partition, truths: list[RaterModel]) -> Scores:
    labels, targets = partition.labels, partition.targets
    means, variances = np.empty((2, *labels.mean.shape))

    def parts() -> Iterator[tuple[Labels, dict[str, Distribution]]]:
        for truth, span in zip(truths, partition.spans, strict=True):
            for rows in row_batches(truth.loc):
                part, loc, scale = labels[span][rows], truth.loc[rows], truth.scale[rows]
                mask, count, nu = part.mask, part.count, part.count.clip(min=RATERS_FOR_T)
                mean = (loc * mask).sum(-1) / count
                noise = (scale**2 * mask).sum(-1) / count
                variance = ((loc - mean[..., None]) ** 2 * mask).sum(-1) / (count - 1) + noise
                means[span][rows], variances[span][rows] = mean, variance
                best: dict[str, Distribution] = dict.fromkeys(AVERAGED, GaussianMixture(loc, scale, mask))
                for metric, widening in (("kl_gaussian", 1), ("kl_t", nu / (nu - 2))):
                    best[metric] = Gaussian(mean, np.sqrt(widening * variance + noise / count))
                yield part, best

    scores = averages(row_values(parts()), labels.count, targets)
    # Rescaled to the truth's mean and variance, a prediction's CCC rises to its correlation.
    for metric, found, expected in (
        ("ccc_mean", labels.mean, means),
        ("ccc_std", labels.spread, variances**0.5),
    ):
        for index, target in enumerate(targets):
            scores[target, metric] = float(np.corrcoef(found[:, index], expected[:, index])[0, 1])
    return scores
