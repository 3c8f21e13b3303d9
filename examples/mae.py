from lubench import Metric


class MeanAbsoluteError(Metric):
    name = "mae"
    better = "lower"

    def score(self, labels, prediction):
        return abs(labels.mean - prediction.mean).mean()
