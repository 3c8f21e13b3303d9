import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from lubench import Classifier


class Logistic(Classifier):
    name = "logistic"
    c: float = 0.01

    def fit(self, train):
        self.shape = train.y.shape[1:]
        columns = train.y.reshape(len(train.y), -1).T
        self.models = [self.model(y).fit(train.x, y) for y in columns]

    def model(self, y):
        # An emotion may never occur among a fold's training speakers.
        if y.all() or not y.any():
            return DummyClassifier()
        return LogisticRegression(C=self.c, class_weight="balanced")

    def predict(self, x):
        return np.stack([model.predict(x) for model in self.models], 1).reshape(-1, *self.shape)
