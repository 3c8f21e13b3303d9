import numpy as np

from lubench.audio import Speech
from lubench.distributions import Gaussian
from lubench.labels import RATERS_FOR_SPREAD
from lubench.method import Method, TrainingSet
from lubench.prediction import Prediction


class Constant(Method):
    """The training mean and spread, whatever the audio. It anchors every table.

    Its predictive distribution is the Gaussian that best fits all single training ratings, which is wider
    than the spread because the mean varies too.
    """

    name = "constant"
    anchor = True

    def fit(self, train: TrainingSet) -> None:
        labels = train.labels.map(lambda array: array.astype(np.float64))
        self.mean = labels.average(labels.mean)
        self.spread = labels.average(labels.spread, RATERS_FOR_SPREAD)
        variance = labels.average((labels.ratings - self.mean[:, None]) ** 2)
        self.deviation = np.maximum(np.sqrt(variance), labels.floored_spread.min(axis=0))

    def predict(self, speech: Speech) -> Prediction:
        mean, spread = (np.tile(values, (self.rows(speech), 1)) for values in (self.mean, self.spread))
        return Prediction(mean, spread, Gaussian(mean, self.deviation))
