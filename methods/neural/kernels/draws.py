"""One pass of the Bayesian head, apart from its large matrix products."""

from typing import Any

import numpy as np

from .common import Array, compiled, narrow, summing, widen


@summing
def _dot(a: Array, b: Array) -> Any:
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def draw_weights(mean: Array, deviation: Array, noise: Array, matrix: Array, bias: Array) -> None:
    """One draw of a layer's weights [outputs, inputs + 1], with the last column apart."""
    for row in range(len(mean)):
        for i in range(matrix.shape[1]):
            matrix[row, i] = narrow(mean[row, i] + deviation[row, i] * noise[row, i], matrix)
        bias[row] = mean[row, -1] + deviation[row, -1] * noise[row, -1]


@compiled
def draw_weights_backward(
    matrix_grad: Array, bias_grad: Array, noise: Array, mean_grad: Array, deviation_grad: Array
) -> None:
    """Add one draw's gradients to those of the posterior."""
    for row in range(len(noise)):
        for i in range(matrix_grad.shape[1]):
            grad = widen(matrix_grad[row, i])
            mean_grad[row, i] += grad
            deviation_grad[row, i] += grad * noise[row, i]
        mean_grad[row, -1] += bias_grad[row]
        deviation_grad[row, -1] += bias_grad[row] * noise[row, -1]


@compiled
def draw_activations(mean: Array, deviation: Array, noise: Array, slopes: Array, out: Array) -> None:
    """`prelu(mean + deviation * noise, slopes)`, all [rows, units]."""
    for row in range(len(mean)):
        for i in range(len(slopes)):
            value = mean[row, i] + deviation[row, i] * noise[row, i]
            scaled = value * slopes[i]
            out[row, i] = narrow(value if value > 0 else scaled, out)


@compiled
def draw_activations_backward(
    grad: Array,
    mean: Array,
    deviation: Array,
    noise: Array,
    slopes: Array,
    mean_grad: Array,
    deviation_grad: Array,
    slopes_grad: Array,
) -> None:
    """Add one draw's gradients to the last three arrays."""
    zero = mean.dtype.type(0)
    for row in range(len(mean)):
        for i in range(len(slopes)):
            own, own_noise = widen(grad[row, i]), noise[row, i]
            value, scaled = mean[row, i] + deviation[row, i] * own_noise, own * slopes[i]
            passed = own if value > 0 else scaled
            slopes_grad[i] += own * (zero if value > 0 else value)
            mean_grad[row, i] += passed
            deviation_grad[row, i] += passed * own_noise


@compiled
def read_out(x: Array, bias: Array, slopes: Array, matrix: Array, out: Array) -> None:
    """`prelu(x + bias, slopes) @ matrix.T`, for a matrix with few rows."""
    active = np.empty_like(bias)
    for row in range(len(x)):
        for i in range(len(bias)):
            value = widen(x[row, i]) + bias[i]
            scaled = value * slopes[i]
            active[i] = value if value > 0 else scaled
        for output in range(len(matrix)):
            out[row, output] = _dot(active, matrix[output])


@compiled
def read_out_backward(
    grad: Array,
    x: Array,
    bias: Array,
    slopes: Array,
    matrix: Array,
    x_grad: Array,
    bias_grad: Array,
    slopes_grad: Array,
    matrix_grad: Array,
) -> None:
    """Write `x_grad`, and add to the other gradients."""
    zero = bias.dtype.type(0)
    active, active_grad = np.empty_like(bias), np.empty_like(bias)
    for row in range(len(x)):
        for i in range(len(bias)):
            value = widen(x[row, i]) + bias[i]
            scaled = value * slopes[i]
            active[i], active_grad[i] = value if value > 0 else scaled, zero
        for output in range(len(matrix)):
            own = grad[row, output]
            for i in range(len(bias)):
                active_grad[i] += own * matrix[output, i]
                matrix_grad[output, i] += own * active[i]
        for i in range(len(bias)):
            value, own = widen(x[row, i]) + bias[i], active_grad[i]
            scaled = own * slopes[i]
            passed = own if value > 0 else scaled
            slopes_grad[i] += own * (zero if value > 0 else value)
            bias_grad[i] += passed
            x_grad[row, i] = narrow(passed, x_grad)
