"""Multi-task feature learning as it is published: a d x d eigendecomposition, and cold SVMs."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

_MOST_ROUNDS = 200


def objective(
    x: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    w: np.ndarray,
    learn: bool,
    gamma: float,
    epsilon: float,
) -> float:
    squares = np.linalg.svdvals(w) ** 2 if learn else (w**2).sum(1)
    size = np.sqrt(np.pad(squares, (0, len(w) - len(squares))) + epsilon).sum()
    return float((costs * np.maximum(1 - signs * (x @ w), 0)).sum() + gamma * size**2)


def alternate(
    x: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    learn: bool,
    gamma: float,
    epsilon: float,
    tolerance: float,
) -> np.ndarray:
    """W, once a round lowers the objective by less than the share `tolerance`."""
    width, before = x.shape[1], np.inf
    svm = LinearSVC(loss="hinge", C=1 / (2 * gamma), fit_intercept=False, random_state=0)
    roots, basis = np.full(width, width**-0.5), np.eye(width)
    for _ in range(_MOST_ROUNDS):
        scaled = (x @ basis if learn else x) * roots
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            found = [
                svm.fit(scaled, y, own).coef_[0] * roots for y, own in zip(signs.T, costs.T, strict=True)
            ]
        w = basis @ np.transpose(found)
        value = objective(x, signs, costs, w, learn, gamma, epsilon) - gamma * width**2 * epsilon
        if before - value < tolerance * value:
            break
        squares, basis = np.linalg.eigh(w @ w.T) if learn else ((w**2).sum(1), basis)
        sizes, before = np.sqrt(squares.clip(min=0) + epsilon), value
        roots = np.sqrt(sizes / sizes.sum())
    return w
