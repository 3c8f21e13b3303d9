"""Agreement between truth and prediction."""

from typing import Any

import numpy as np

from .base.arrays import common


def ccc(truth: Any, prediction: Any) -> float:
    """Lin's concordance: 2 cov / (var + var + (difference of means)²), all divided by N.

    Takes two sequences of one length. It is NaN if they are empty, hold a NaN, or are one equal constant.

    >>> ccc([1, 2, 3], [1, 2, 3]), round(ccc([1, 2, 3], [2, 3, 4]), 3)
    (1.0, 0.571)
    """
    xp, (truth, prediction) = common(truth, prediction)
    if truth.shape != prediction.shape or truth.ndim != 1:
        shapes = f"{tuple(truth.shape)} and {tuple(prediction.shape)}"
        raise ValueError(f"ccc takes two sequences of one length; their shapes are {shapes}")
    if not len(truth):
        return float("nan")
    if (prediction == prediction[0]).all() and xp.isfinite(truth + prediction).all():
        # Exactly, so that rounding gives no constant a different score from another.
        return float("nan") if (truth == prediction).all() else 0.0
    numerator, denominator = ccc_terms(truth, prediction, xp.ones_like(truth))
    return float(numerator / denominator)


def ccc_terms(truth: Any, prediction: Any, mask: Any) -> tuple[Any, Any]:
    """The numerator and denominator of the CCC along axis 0, over the entries where `mask` is set."""
    count = mask.sum(0).clip(min=1)

    def average(values: Any) -> Any:
        return (values * mask).sum(0) / count

    truth_mean, prediction_mean = average(truth), average(prediction)
    x, y = truth - truth_mean, prediction - prediction_mean
    return 2 * average(x * y), average(x * x) + average(y * y) + (truth_mean - prediction_mean) ** 2


def f_scores(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The positive class's F-score along axis 0 of two boolean arrays. NaN where no row is positive."""
    positives = truth.sum(0)
    return np.where(
        positives, 2 * (truth & predicted).sum(0) / (positives + predicted.sum(0)).clip(min=1), np.nan
    )
