import numpy as np
from sklearn.linear_model import Ridge
from lubench import Egemaps, Method, Prediction


class Linear(Method):
    name = "linear"
    min_raters = 2
    feature = Egemaps()
    alpha: float = 100.0

    def fit(self, train):
        x, labels = self.table(train)
        scale = x.std(axis=0) + 1e-6
        ridge = Ridge(self.alpha).fit(x / scale, np.hstack([labels.mean, labels.spread]))
        self.weights, self.bias = ridge.coef_ / scale, ridge.intercept_

    def predict(self, speech):
        mean, spread = np.hsplit(self.inputs(speech) @ self.weights.T + self.bias, 2)
        return Prediction(mean, spread.clip(min=self.setup.spread_floor))
