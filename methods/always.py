import numpy as np

from lubench import Classifier, Utterances


class Always(Classifier):
    """Categorical: every emotion is always present, which is the best F-score without any input."""

    name = "always"
    baseline = True
    uses_gpu = False

    def fit(self, train: Utterances) -> None:
        self.present = np.ones(train.y.shape[1:])

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.tile(self.present, (len(x), 1, 1))
