"""Controls, which show how much of a method's gain a simpler cause explains."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np
from torch import Tensor

from lubench import Gaussian, Labels, Prediction, Speech, TrainingSet, Wrapper
from lubench.kit import RATERS_FOR_SPREAD, RATERS_FOR_T, Positive, ridge_weights

from ._calibration import concordant, log_linear, squared_errors
from .mu_lu import GaussianLabelUncertainty
from .neural.heads import Output


class FixedSigma(Wrapper):
    """Control: the mean of `stl`, or of any method as in `fixed-sigma:mu`, with one fitted deviation.

    The deviation is fitted on a fifth of the training speakers, from a base that was trained without them.
    """

    name = "fixed-sigma"
    default_base = "stl"
    fits = 1.8
    calibrates = True

    def fit(self, train: TrainingSet) -> None:
        rest, held = train.split()
        trial = self.train(rest)
        batches = trial.in_batches([each.speech for each in held.examples])
        means = [self.as_scored(Prediction(trial.predict_batch(each).mean), each).mean for each in batches]
        self.calibrate(np.concatenate(means), held.labels)
        self.fitted = [self.train(train)]

    def predict(self, speech: Speech) -> Prediction:
        return self._with_widths(self.fitted[0].predict(speech).mean, [speech])

    def predict_batch(self, speeches: Sequence[Speech]) -> Prediction:
        return self._with_widths(self.fitted[0].predict_batch(speeches).mean, speeches)

    def _with_widths(self, mean: np.ndarray, speeches: Sequence[Speech]) -> Prediction:
        widths = self.widths(self.as_scored(Prediction(mean), speeches).mean)
        spread, deviation = (
            np.broadcast_to(each, mean.shape).clip(min=self.setup.spread_floor) for each in widths
        )
        return Prediction(mean, spread, Gaussian(mean, deviation))

    def calibrate(self, mean: np.ndarray, labels: Labels) -> None:
        self.spread = labels.average(labels.spread.astype(np.float64), RATERS_FOR_SPREAD)
        self.deviation = np.sqrt(labels.average(squared_errors(mean, labels)))

    def widths(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The spread, and the predictive deviation."""
        return self.spread, self.deviation


class SpreadFromMean(FixedSigma):
    """Control: like `fixed-sigma`, with a spread and a deviation that follow from the means alone."""

    name = "spread-from-mean"
    min_raters = RATERS_FOR_SPREAD

    def calibrate(self, mean: np.ndarray, labels: Labels) -> None:
        self.limits = np.quantile(mean, [0.01, 0.99], axis=0)
        x, errors = self._powers(mean), squared_errors(mean, labels)
        self.spread, self.deviation = np.zeros((2, x.shape[1], mean.shape[1]))
        for target, rated in enumerate((labels.count >= RATERS_FOR_SPREAD).T):
            own, truth = x[rated], labels.spread[rated, target]
            self.deviation[:, target] = log_linear(own, errors[rated, target]) / 2
            weights = ridge_weights(own, truth, 1e-3)
            gain, offset = concordant(own @ weights, truth)
            self.spread[:, target] = gain * weights + offset * (np.arange(len(weights)) == 0)

    def widths(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, (low, high) = self._powers(mean), self.setup.limits
        return x @ self.spread, np.exp(x @ self.deviation).clip(max=high - low)

    def _powers(self, mean: np.ndarray) -> np.ndarray:
        """The terms of a cubic in all targets' means, which are held to the range that it is fitted on."""
        low, high = self.limits
        x = np.c_[np.ones(len(mean)), (2 * mean.clip(low, high) - low - high) / (high - low).clip(min=1e-6)]
        return np.stack(
            [x[:, list(at)].prod(1) for at in combinations_with_replacement(range(x.shape[1]), 3)], 1
        )


class WidenedLabelUncertainty(GaussianLabelUncertainty):
    """Control: `mu-lu` with its label spread times `widening`. With `student`, it trains as `t-lu` does."""

    name = "mu-lu-wide"
    widening: Positive | Literal["student"] = 1.5

    def loss(self, output: Output, labels: Labels) -> Tensor:
        if self.widening != "student":
            return super().loss(output, replace(labels, floored_spread=labels.floored_spread * self.widening))
        nu = labels.count.clip(min=RATERS_FOR_T)
        # Two raters are too few for the Student-t, and count as one: for the mean alone.
        count = labels.count.where(labels.count >= RATERS_FOR_T, labels.count.clip(max=1))
        wide = labels.floored_spread * (nu / (nu - 2)).sqrt()
        return super().loss(output, replace(labels, floored_spread=wide, count=count))
