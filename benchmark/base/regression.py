"""Ridge regression, for the methods and for the harness's own probes."""

from collections.abc import Iterable

import numpy as np

#: A larger Gram matrix is in single precision, which takes half the time and memory.
_DOUBLE_SIDE = 2048


def ridge_weights(x: np.ndarray, y: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    """The weights that minimise |y - x @ weights|² + penalty * |weights|², with no intercept.

    `x` is [rows, width]. `y` is [rows] or [rows, columns], and the result [width] or [width, columns].
    `penalty` may have an entry for each column. All columns share one Gram matrix, in the precision of `x`,
    which is over the rows if they are fewer than the width.

    >>> ridge_weights(np.array([[1.0], [1.0]]), np.array([3.0, 3.0]), penalty=2.0)
    array([1.5])
    """
    from sklearn.linear_model import ridge_regression

    return ridge_regression(x, y, penalty, solver="cholesky").T.reshape(x.shape[1], *y.shape[1:])


class RidgeProblem:
    """Ridge regression with an intercept, set up once from `blocks` of x's rows and solved for any penalty.

    `y` is [rows, columns]. It holds the Gram matrix of the `width` inputs, or else x and the Gram matrix of
    its rows if those are fewer, so it never holds more than two matrices of `width` squared. The inputs
    should be roughly standardised.

    >>> x, y = np.array([[-1.0], [1.0]]), np.array([[0.0], [4.0]])
    >>> RidgeProblem([x], y, width=1).solve(penalty=2.0)
    (array([[1.]]), array([2.]))
    """

    def __init__(self, blocks: Iterable[np.ndarray], y: np.ndarray, width: int) -> None:
        from scipy.linalg import get_blas_funcs

        side, dtype = _gram_layout(len(y), width)
        self._y_mean = y.mean(0, np.float64)
        self._x: np.ndarray | None = np.empty((side, width), dtype) if side < width else None
        gram = np.zeros((side, side), dtype, order="F")
        # These fill the upper triangle, in place.
        add_product, add_outer = get_blas_funcs(("syrk", "syr"), [gram])
        total, cross, start = np.zeros(width), np.zeros((width, y.shape[1])), 0
        for block in blocks:
            x, rows = block.astype(dtype, copy=False), slice(start, start + len(block))
            start = rows.stop
            total += x.sum(0, np.float64)
            if self._x is None:
                gram = add_product(1.0, x.T, beta=1.0, c=gram, overwrite_c=True)
                cross += x.T @ (y[rows] - self._y_mean).astype(dtype)
            else:
                self._x[rows] = x
        self._x_mean = total / len(y)
        if self._x is None:
            self._gram, self._right = add_outer(-len(y), self._x_mean, a=gram, overwrite_a=True), cross
        else:
            self._x -= self._x_mean.astype(dtype)
            self._gram = add_product(1.0, self._x.T, c=gram, trans=True, overwrite_c=True)
            self._right = y - self._y_mean

    @staticmethod
    def size(rows: int, width: int) -> int:
        """About how many bytes a problem of this shape holds."""
        side, dtype = _gram_layout(rows, width)
        return dtype.itemsize * side * (side + width if side < width else side)

    def solve(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """The weights [width, columns] and the bias that minimise |error|² + penalty * |weights|²."""
        from scipy.linalg import cho_factor, cho_solve

        matrix = self._gram.copy(order="F")
        matrix[np.diag_indices_from(matrix)] += penalty
        try:
            factor = cho_factor(matrix, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            raise FloatingPointError("the inputs are collinear, and need a larger ridge penalty") from None
        found = cho_solve(factor, self._right.astype(matrix.dtype), check_finite=False)
        weights = (found if self._x is None else (found.T @ self._x).T).astype(np.float64)
        return weights, self._y_mean - self._x_mean @ weights


def _gram_layout(rows: int, width: int) -> tuple[int, np.dtype]:
    side = min(rows, width)
    return side, np.dtype(np.float64 if side <= _DOUBLE_SIDE else np.float32)
