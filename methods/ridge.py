import numpy as np

from lubench import Egemaps, Feature, Method, Prediction, Pretrained, Speech, TrainingSet
from lubench.kit import RATERS_FOR_SPREAD, Positive, ridge_weights

from .joint.search import Grid


class Ridge(Method):
    """Ridge regression for the mean and the spread. Held-out training speakers choose each one's penalty."""

    name = "ridge"
    min_raters = RATERS_FOR_SPREAD
    functionals, states = Egemaps(), Pretrained()
    #: For each training row, on standardised inputs.
    alphas: Grid = (0.01, 0.1, 1.0, 10.0, 100.0)
    #: Inputs are clipped this many deviations from their training mean, since features can have long tails.
    clip_deviations: Positive | None = 6.0

    @property
    def feature(self) -> Feature:  # type: ignore[override]
        return self.states if self.states.pretrained else self.functionals

    def ignored(self, per_clip: bool) -> set[str]:
        return set(self.functionals.setting_types()) if self.states.pretrained else {"pretrained_layers"}

    def fit(self, train: TrainingSet) -> None:
        rest, held = train.split()
        x, y = self._columns(held)
        self._solve(rest, np.array(self.alphas)[:, None].repeat(y.shape[1], axis=1))
        errors = np.square(self._apply(x).reshape(len(x), -1, y.shape[1]) - y[:, None]).mean(0)
        self._solve(train, np.array(self.alphas)[errors.argmin(0)][None])

    def predict(self, speech: Speech) -> Prediction:
        step = self.rows(speech) if self.setup.per_clip else 10_000
        blocks = [self._apply(self.inputs(speech, at, at + step)) for at in range(0, self.rows(speech), step)]
        mean, spread = np.hsplit(np.concatenate(blocks), 2)
        return Prediction(mean, spread.clip(min=self.setup.spread_floor))

    def _apply(self, x: np.ndarray) -> np.ndarray:
        if self.clip_deviations:
            x = x.clip(*self.bounds)
        return x @ self.weights + self.bias

    def _columns(self, train: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
        x, labels = self.table(train)
        return x, np.hstack([labels.mean, labels.spread])

    def _solve(self, train: TrainingSet, alphas: np.ndarray) -> None:
        """Fit every column once for each row of `alphas`, from one Gram matrix."""
        x, y = self._columns(train)
        centre, deviation, y = x.mean(0, np.float64), x.std(0), np.tile(y, len(alphas))
        deviation[deviation <= 1e-6 * np.abs(centre)] = np.inf
        if self.clip_deviations:
            reach = self.clip_deviations * deviation
            self.bounds = np.array([centre - reach, centre + reach], x.dtype)
            centre = x.clip(*self.bounds, out=x).mean(0, np.float64)
        x -= centre
        x /= deviation
        weights = ridge_weights(x, y - y.mean(0), len(x) * alphas.ravel())
        self.weights = np.ascontiguousarray(weights / deviation[:, None])
        self.bias = y.mean(0) - centre @ self.weights
