"""Multi-task feature learning (Argyriou, Evgeniou and Pontil 2008) with the hinge loss.

The objective is sum(cost * hinge) + gamma * T², where T sums sqrt(size² + epsilon) over d sizes of W: its
singular values if U is learned, and its rows' norms if U = I. The published alternation fixes a matrix D,
solves an SVM for each task, and sets D from W. Here both steps interleave, in the SVMs' dual:

    W = diag(scales) @ X' (alpha * y) @ coupling / (2 gamma)

For U = I, `scales` is D. If U is learned, W has no more singular values than tasks, so the d x d matrix D
gives way to the tasks x tasks `coupling`, which has the same optimum and lets W's span turn freely.
"""

import numpy as np
from numba import njit

_compiled = njit(cache=True, fastmath=True, nogil=True)
#: The passes over the unsettled rows between two checks of all rows.
_ROUND = 10


class Solver:
    """For `x` [rows, d], and `signs` and `costs` [rows, tasks]. Each solve starts where the last ended."""

    def __init__(self, x: np.ndarray, signs: np.ndarray, costs: np.ndarray, learn: bool) -> None:
        self.x, self.learn = np.ascontiguousarray(x, np.float32), learn
        self.signs, self.costs = (np.ascontiguousarray(each, np.float64) for each in (signs, costs))
        self.alpha = np.zeros_like(self.signs)
        self.weights = np.zeros((signs.shape[1], x.shape[1]))
        #: Of the last solve: the objective, and how far above the optimum it is at most, as a share.
        self.objective = self.gap = np.inf

    def solve(self, gamma: float, epsilon: float, tolerance: float, passes: int) -> np.ndarray:
        """W as [d, tasks], once the gap is under `tolerance`, or else the best within `passes`."""
        self.objective, self.gap = _solve(
            self.x,
            self.signs,
            self.costs,
            self.alpha,
            self.weights,
            self.learn,
            gamma,
            epsilon,
            tolerance,
            passes,
        )
        return self.weights.T.copy()


@_compiled
def _solve(x, signs, costs, alpha, best, learn, gamma, epsilon, tolerance, passes):  # type: ignore[no-untyped-def]
    np.random.seed(0)
    # The regulariser at W = 0, which would hide the gap if it were counted.
    floor = gamma * x.shape[1] ** 2 * epsilon
    scales, coupling = _reweigh(best, learn, gamma, epsilon)
    sums = np.zeros_like(best)
    for row in range(len(x)):
        for task in range(len(sums)):
            if alpha[row, task]:
                sums[task] += alpha[row, task] * signs[row, task] * x[row]
    # The last solution's alpha may be far too large for a smaller gamma.
    square = (sums * (coupling @ (sums * scales))).sum()
    if square > alpha.sum():
        sums *= alpha.sum() / square
        alpha *= alpha.sum() / square
    upper, lower, spent = 1e300, -1e300, 0.0
    while True:
        weights = coupling @ (sums * scales)
        margins = _margins(x, signs, weights)
        value, stretch = _primal(margins, costs, weights, learn, gamma, epsilon)
        if value < upper:
            upper, best[:] = value, weights * stretch
        lower = max(lower, _dual(alpha.sum(), sums, weights, learn, gamma, epsilon))
        gap = (upper - lower) / upper
        if gap < tolerance or spent >= passes:
            return upper + floor, gap
        settled = ((alpha == 0) & (margins > 1.05)) | ((alpha == costs) & (margins < 0.95))
        rows = np.flatnonzero(settled.sum(1) < len(sums))
        for _ in range(_ROUND):
            np.random.shuffle(rows)
            _descend(x, signs, costs, alpha, sums, scales, coupling, rows)
            scales, coupling = _reweigh(coupling @ (sums * scales), learn, gamma, epsilon)
        spent += 1 + _ROUND * len(rows) / len(x)


@_compiled
def _descend(x, signs, costs, alpha, sums, scales, coupling, rows):  # type: ignore[no-untyped-def]
    """One pass of dual coordinate descent (Hsieh et al. 2008). `sums` stays X' (alpha * y)."""
    tasks, width = sums.shape
    scaled, products = np.empty(width), np.empty(tasks)
    for row in rows:
        own, norm = x[row], 0.0
        for j in range(width):
            scaled[j] = scales[j] * own[j]
            norm += scaled[j] * own[j]
        for task in range(tasks):
            products[task] = _dot(scaled, sums[task])
        for task in range(tasks):
            sign, before = signs[row, task], alpha[row, task]
            step = (1 - sign * _dot(coupling[task], products)) / (coupling[task, task] * norm)
            alpha[row, task] = min(max(before + step, 0.0), costs[row, task])
            change = (alpha[row, task] - before) * sign
            if change:
                products[task] += change * norm
                target = sums[task]
                for j in range(width):
                    target[j] += change * own[j]


@_compiled
def _dot(a, b):  # type: ignore[no-untyped-def]
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@_compiled
def _margins(x, signs, weights):  # type: ignore[no-untyped-def]
    margins = np.empty_like(signs)
    for row in range(len(x)):
        for task in range(len(weights)):
            margins[row, task] = signs[row, task] * _dot(x[row], weights[task])
    return margins


@_compiled
def _squared_sizes(matrix, learn):  # type: ignore[no-untyped-def]
    """The d squared sizes of [tasks, d]."""
    if not learn:
        return (matrix * matrix).sum(0)
    squares = np.zeros(matrix.shape[1])
    values = np.linalg.eigvalsh(matrix @ matrix.T)[::-1][: len(squares)]
    squares[: len(values)] = np.maximum(values, 0)
    return squares


@_compiled
def _reweigh(weights, learn, gamma, epsilon):  # type: ignore[no-untyped-def]
    """The `scales` and the `coupling` that are best for `weights`. The latter holds 1 / (2 gamma)."""
    tasks, width = weights.shape
    if not learn:
        sizes = np.sqrt((weights * weights).sum(0) + epsilon)
        return sizes / sizes.sum(), np.eye(tasks) / (2 * gamma)
    values, vectors = np.linalg.eigh(weights @ weights.T)
    sizes = np.sqrt(np.maximum(values, 0) + epsilon)
    total = sizes.sum() + (width - tasks) * np.sqrt(epsilon)
    return np.ones(width), (vectors * sizes) @ vectors.T / (2 * gamma * total)


@_compiled
def _primal(margins, costs, weights, learn, gamma, epsilon):  # type: ignore[no-untyped-def]
    """The objective above that of the regulariser at 0, and the factor on `weights` that gives it.

    If the classes are separable, a slight stretch removes losses that would dwarf the regulariser.
    """
    squares, root = _squared_sizes(weights, learn), np.sqrt(epsilon)
    least, factor = 1e300, 1.0
    for stretch in (1.0, 1 / min(max(margins.min(), 0.5), 1.0)):
        excess = (stretch**2 * squares / (np.sqrt(stretch**2 * squares + epsilon) + root)).sum()
        loss = (costs * np.maximum(1 - stretch * margins, 0)).sum()
        value = loss + gamma * excess * (excess + 2 * len(squares) * root)
        if value < least:
            least, factor = value, stretch
    return least, factor


@_compiled
def _dual(total, sums, weights, learn, gamma, epsilon):  # type: ignore[no-untyped-def]
    """A lower bound on `_primal`, from the regulariser's conjugate. Any `level` above the sizes gives one."""
    squares, root = _squared_sizes(sums, learn), np.sqrt(epsilon)
    level = 2 * gamma * np.sqrt(_squared_sizes(weights, learn) + epsilon).sum()
    shrink = min(1.0, level / np.sqrt(squares.max() + 1e-300))
    squares *= shrink**2
    deficit = (squares / (np.sqrt(np.maximum(level**2 - squares, 0)) + level)).sum()
    return shrink * total - root * deficit - (level - 2 * gamma * len(squares) * root) ** 2 / (4 * gamma)
