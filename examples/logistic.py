import numpy as np
from sklearn.linear_model import LogisticRegression
from lubench import Classifier


class Logistic(Classifier):
    name = "logistic"
    alpha: float = 100.0

    def fit(self, train):
        columns = train.y.reshape(len(train.y), -1).T
        weights = np.stack([self.solve(train.x, y) for y in columns], axis=1)
        self.weights = weights.reshape(-1, *train.y.shape[1:])

    def solve(self, x, y):
        # An emotion may never occur among a fold's training speakers.
        if y.all() or not y.any():
            return np.append(np.zeros(x.shape[1]), y[0])
        model = LogisticRegression(alpha=self.alpha, class_weight="balanced").fit(x, y)
        return np.append(model.coef_, model.intercept_)

    def predict(self, x):
        return np.tensordot(x, self.weights[:-1], axes=1) + self.weights[-1]
