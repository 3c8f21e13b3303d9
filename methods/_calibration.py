"""Small fits that adjust a method's outputs on speakers that it was not trained on."""

import numpy as np

from lubench import Declined, Labels


def squared_errors(mean: np.ndarray, labels: Labels) -> np.ndarray:
    """[rows, targets]: the single ratings' mean squared distance from `mean`."""
    if not labels.count.any(axis=0).all():
        raise Declined("the training speakers that it holds out have no ratings of some target")
    return labels.row_means(lambda ratings, rows: (ratings - mean[rows, :, None].astype(np.float64)) ** 2)


def concordant(predicted: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The gain and offset with the highest CCC: those that give the truth's mean and deviation."""
    if len(truth) < 2 or predicted.std() <= 1e-6 * truth.std() or not truth.std():
        return 1.0, 0.0
    gain = float(truth.std() / predicted.std())
    return gain, float(truth.mean() - gain * predicted.mean())


def log_linear(x: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The weights with which exp(x @ weights) is the likeliest variance of Gaussian errors. x[:, 0] is 1."""
    from sklearn.linear_model import GammaRegressor

    if len(squares) < 2:
        raise Declined("the training speakers that it holds out have too few ratings")
    fit = GammaRegressor(alpha=1 / len(x), solver="newton-cholesky").fit(x[:, 1:], squares.clip(min=1e-8))
    return np.append(fit.intercept_, fit.coef_)
