from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from lubench import (
    Declined,
    Egemaps,
    Feature,
    LogUniform,
    Method,
    Prediction,
    Pretrained,
    Speech,
    TrainingSet,
)
from lubench.kit import RATERS_FOR_SPREAD, Positive, RidgeProblem, shared, sharing_key

#: The inputs are read in blocks of about this many values.
_BLOCK_VALUES = 1 << 21


class Ridge(Method):
    """Ridge regression for the mean and the spread."""

    name = "ridge"
    uses_gpu = False
    min_raters = RATERS_FOR_SPREAD
    functionals, states = Egemaps(), Pretrained()
    #: The penalty for each training row, on standardised inputs.
    alpha: Positive = 0.1
    #: Inputs are clipped this many deviations from their training mean, since features can have long tails.
    clip_deviations: Positive | None = 6.0
    search_space = {"alpha": LogUniform(0.001, 100)}

    @property
    def feature(self) -> Feature:  # type: ignore[override]
        return self.states if self.states.pretrained else self.functionals

    def ignored(self, per_clip: bool) -> set[str]:
        return set(self.functionals.setting_types()) if self.states.pretrained else {"pretrained_layers"}

    def fit(self, train: TrainingSet) -> None:
        """Runs on equal data share all but the last step, whatever their `alpha`."""
        speeches, rated, y = self._rows(train)
        key = sharing_key(
            self.feature, speeches, "ridge", self.setup.per_clip, self.clip_deviations, rated, y
        )
        problem, centre, deviation, bounds = shared(
            key if type(self).inputs is Method.inputs else None,
            RidgeProblem.size(len(y), self.feature.width),
            partial(self._standardised, speeches, rated, y),
        )
        weights, bias = problem.solve(len(y) * self.alpha)
        self.weights = np.ascontiguousarray(weights / deviation[:, None])
        self.bias = bias - centre @ self.weights
        if self.clip_deviations:
            self.bounds = bounds.copy()

    def predict(self, speech: Speech) -> Prediction:
        return self._predict([speech])

    def predict_batch(self, speeches: Sequence[Speech]) -> Prediction:
        return self._predict(speeches)

    def _predict(self, speeches: Sequence[Speech]) -> Prediction:
        mean, spread = np.hsplit(np.concatenate([self._apply(x) for x in self._blocks(speeches)]), 2)
        return Prediction(mean, spread.clip(min=self.setup.spread_floor))

    def _apply(self, x: np.ndarray) -> np.ndarray:
        if self.clip_deviations:
            x = x.clip(*self.bounds)
        return x @ self.weights + self.bias

    def _standardised(
        self, speeches: Sequence[Speech], rated: np.ndarray, y: np.ndarray
    ) -> tuple[RidgeProblem, np.ndarray, np.ndarray, np.ndarray]:
        """The problem on clipped and standardised inputs, with their centre, deviation and bounds."""
        centre, deviation = _moments(self._blocks(speeches, rated))
        deviation[deviation <= 1e-6 * np.abs(centre)] = np.inf
        reach = (self.clip_deviations or np.inf) * deviation
        bounds = np.array([centre - reach, centre + reach], np.float32)
        blocks = ((x.clip(*bounds, out=x) - centre) / deviation for x in self._blocks(speeches, rated))
        return RidgeProblem(blocks, y, len(centre)), centre, deviation, bounds

    def _rows(self, train: TrainingSet) -> tuple[list[Speech], np.ndarray, np.ndarray]:
        """The recordings, which of their rows have enough raters, and those rows' means and spreads."""
        count, mean, spread = (
            np.concatenate([getattr(example.labels, name) for example in train.examples])
            for name in ("count", "mean", "spread")
        )
        rated = (count >= self.min_raters).all(axis=1)
        if not rated.any():
            raise Declined(f"it needs training rows with {self.min_raters} raters for every target at once")
        return [example.speech for example in train.examples], rated, np.hstack([mean, spread])[rated]

    def _blocks(self, speeches: Sequence[Speech], chosen: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The inputs of the recordings' rows, or of the `chosen` ones, as new arrays of bounded size."""
        most = max(_BLOCK_VALUES // self.feature.width, 1)
        parts: list[np.ndarray] = []
        start = waiting = 0
        for speech in speeches:
            for first in range(0, self.rows(speech), most):
                x = self.inputs(speech, first, first + most)
                parts.append(x if chosen is None else x[chosen[start : start + len(x)]])
                start, waiting = start + len(x), waiting + len(parts[-1])
                if waiting >= most:
                    yield np.concatenate(parts)
                    parts, waiting = [], 0
        if waiting:
            yield np.concatenate(parts)


def _moments(blocks: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation. Sums are taken around the first row, so that little cancels."""
    first = next(blocks)
    origin = first[0].astype(np.float64)
    rows, sums = 0, np.zeros((2, len(origin)))
    for block in chain([first], blocks):
        x = block - origin
        rows += len(x)
        sums += x.sum(0), np.einsum("ij,ij->j", x, x)
    mean, square = sums / rows
    return origin + mean, np.sqrt((square - mean**2).clip(min=0))
