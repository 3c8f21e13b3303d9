from typing import Annotated

import numpy as np

from lubench import GaussianMixture, Prediction, Speech, TrainingSet
from lubench.kit import Bounds

from .constant import Constant


class Histogram(Constant):
    """A baseline: `constant`, with the training ratings' histogram as its predictive distribution.

    Where ratings take few values, it shows how much `nll` and `crps` reward peaks at them without any audio.
    """

    name = "histogram"
    levels: Annotated[int, Bounds(ge=3, le=101)] = 21

    def fit(self, train: TrainingSet) -> None:
        super().fit(train)
        self.loc = np.linspace(*self.setup.limits, self.levels, axis=1)
        edges = [np.r_[-np.inf, (own[1:] + own[:-1]) / 2, np.inf] for own in self.loc]
        given = (train.labels.ratings_of(target) for target in range(len(self.mean)))
        # One more rating at each level, so that none is impossible.
        self.counts = np.array([np.histogram(*each)[0] + 1 for each in zip(given, edges, strict=True)])

    def predict(self, speech: Speech) -> Prediction:
        found, scale = super().predict(speech), np.diff(self.loc[..., :2]) / 2
        weights = np.broadcast_to(self.counts, (len(found.mean), *self.counts.shape))
        return Prediction(found.mean, found.spread, GaussianMixture(self.loc, scale, weights))
