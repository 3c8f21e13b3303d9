import numpy as np

from lubench import Gaussian, Method, Prediction, Speech, TrainingSet
from lubench.kit import RATERS_FOR_SPREAD


class Constant(Method):
    """The training mean and spread, whatever the audio. It is every table's baseline.

    Its predictive distribution is the Gaussian that best fits all single training ratings, which is wider
    than the spread because the mean varies too.
    """

    name = "constant"
    baseline = True
    uses_gpu = False

    def fit(self, train: TrainingSet) -> None:
        labels = train.labels
        self.mean = labels.average(labels.mean.astype(np.float64))
        self.spread = labels.average(labels.spread.astype(np.float64), RATERS_FOR_SPREAD)
        squares = labels.row_means(lambda ratings, _: (ratings - self.mean[:, None]) ** 2)
        variance = labels.average(squares)
        self.deviation = np.maximum(np.sqrt(variance), labels.floored_spread.min(axis=0))

    def predict(self, speech: Speech) -> Prediction:
        mean, spread = (np.tile(values, (self.rows(speech), 1)) for values in (self.mean, self.spread))
        return Prediction(mean, spread, Gaussian(mean, self.deviation))
