from collections.abc import Sequence
from typing import Annotated

import numpy as np

from lubench.audio import Speech
from lubench.distributions import Distribution, GaussianMixture
from lubench.method import Method, Setup, TrainingSet
from lubench.prediction import Prediction
from lubench.settings import Bounds
from lubench.wrapper import Wrapper


class Ensemble(Wrapper):
    """Several seeds of `gaussian-nll`, or of any method as in `ensemble:t-lu`, averaged."""

    name = "ensemble"
    default_base = "gaussian-nll"
    members: Annotated[int, Bounds(ge=2, le=100)] = 5

    def budget(self) -> dict[str, int]:
        return {"member": self.members} | super().budget()

    def fit(self, train: TrainingSet) -> None:
        checkpoint = train.checkpoint()
        self.restore(checkpoint.load() or {})
        while len(self.fitted) < self.members:
            self.fitted.append(self.member(train, len(self.fitted)))
            train.end_epoch(len(self.fitted), self.members)
            if state := self.state():
                checkpoint.save(state)

    def member(self, train: TrainingSet, number: int) -> Method:
        return self.train(train, number)

    def predict(self, speech: Speech) -> Prediction:
        return averaged([method.predict(speech) for method in self.fitted], self.setup)


def averaged(parts: Sequence[Prediction], setup: Setup) -> Prediction:
    """The average mean and spread, and the mixture of the predictive distributions."""
    means = np.stack([part.mean for part in parts])
    if not (given := [_components(part.predictive) for part in parts if part.predictive]):
        # Members without a spread can only disagree with each other.
        return Prediction(means.mean(0), means.std(0, ddof=len(parts) > 1).clip(min=setup.spread_floor))
    loc, scale, weights = (np.stack(each, axis=-2) for each in zip(*given, strict=True))
    if loc.shape[-1] > 1 and not (np.ptp(loc, axis=-2).any() or np.ptp(scale, axis=-2).any()):
        # Histograms over the same levels add up to one.
        mixture = loc[..., 0, :], scale[..., 0, :], weights.sum(-2)
    else:
        mixture = tuple(each.reshape(*means.shape[1:], -1) for each in (loc, scale, weights))  # type: ignore[assignment]
    spreads = [part.spread for part in parts if part.spread is not None]
    return Prediction(means.mean(0), np.mean(spreads, axis=0) if spreads else None, GaussianMixture(*mixture))


def _components(given: Distribution) -> tuple[np.ndarray, ...]:
    """Locations, scales and weights. A Student-t enters as the Gaussian of its deviation."""
    if isinstance(given, GaussianMixture):
        return given.loc, given.scale, given.weights
    return given.loc[..., None], given.deviation()[..., None], np.ones((*given.loc.shape, 1))
