from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np

from lubench import (
    Distribution,
    GaussianMixture,
    Method,
    Mixture,
    Prediction,
    Setup,
    Speech,
    TrainingSet,
    Wrapper,
)
from lubench.kit import Bounds, is_built_in


class Ensemble(Wrapper):
    """Several seeds of `gaussian-nll`, or of any method as in `ensemble:t-lu`, averaged."""

    name = "ensemble"
    default_base = "gaussian-nll"
    members: Annotated[int, Bounds(ge=2, le=100)] = 5

    @property
    def fits(self) -> float:
        return self.members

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
        return averaged((method.predict(speech) for method in self.fitted), self.setup)

    def predict_batch(self, speeches: Sequence[Speech]) -> Prediction:
        return averaged((method.predict_batch(speeches) for method in self.fitted), self.setup)


def averaged(parts: Iterable[Prediction], setup: Setup) -> Prediction:
    """The average mean and spread, and the mixture of the predictive distributions."""
    means, spreads, mixed = [], [], list[tuple[np.ndarray, ...]]()
    others = []
    for part in parts:
        means.append(part.mean)
        spreads += [] if part.spread is None else [part.spread]
        given = part.predictive
        if given and not is_built_in(given):
            others.append(given)
        elif given:
            loc, scale, weights = _components(given)
            if (
                mixed
                and loc.shape[-1] > 1
                and all(map(np.array_equal, (loc, scale), mixed[-1][:2], strict=True))
            ):
                # Histograms over the same levels add up to one.
                weights = weights + mixed.pop()[2]
            mixed.append((loc, scale, weights))
    if others:
        return Prediction(np.mean(means, 0), np.mean(spreads, 0) if spreads else None, Mixture.of(others))
    if not mixed:
        # Members without a spread can only disagree with each other.
        return Prediction(
            np.mean(means, 0), np.std(means, 0, ddof=len(means) > 1).clip(min=setup.spread_floor)
        )
    mixture = GaussianMixture(*(np.concatenate(each, axis=-1) for each in zip(*mixed, strict=True)))
    return Prediction(np.mean(means, 0), np.mean(spreads, 0) if spreads else None, mixture)


def _components(given: Distribution) -> tuple[np.ndarray, ...]:
    """Locations, scales and weights. A Student-t enters as the Gaussian of its deviation."""
    if isinstance(given, GaussianMixture):
        return given.loc, given.scale, given.weights
    return given.loc[..., None], given.deviation()[..., None], np.ones((*given.loc.shape, 1))
