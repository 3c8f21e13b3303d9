"""Ridge regression, for the methods and for the harness's own probes."""

import numpy as np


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
