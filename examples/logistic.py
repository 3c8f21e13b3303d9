import numpy as np
from sklearn.linear_model import LogisticRegression
from lubench import Classifier


class Logistic(Classifier):
    name = "logistic"
    c: float = 0.01

    def fit(self, train):
        self.shape = train.y.shape[1:]
        columns = train.y.reshape(len(train.y), -1).T
        self.models = [LogisticRegression(C=self.c, class_weight="balanced").fit(train.x, y) for y in columns]

    def predict(self, x):
        return np.stack([model.decision_function(x) for model in self.models], 1).reshape(-1, *self.shape)
