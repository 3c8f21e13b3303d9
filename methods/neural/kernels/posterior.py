"""A Gaussian posterior's deviations, and its KL divergence from the standard normal prior."""

from typing import Any

from .common import Array, compiled, f32, summing
from .elementary import log, sigmoid, softplus


@summing
def divergence(mu: Array, rho: Array, sigma: Array) -> float:
    """Write `sigma`, which is `softplus(rho)`, and return the divergence. All are [outputs, inputs + 1]."""
    total = 0.0
    for row in range(len(mu)):
        row_total = mu.dtype.type(0)
        for i in range(mu.shape[1]):
            mean, deviation = mu[row, i], softplus(rho[row, i])
            sigma[row, i] = deviation
            row_total += (deviation * deviation + mean * mean - f32(1)) * f32(0.5) - log(deviation)
        total += row_total
    return total


@compiled
def divergence_backward(grad: Any, sigma_grad: Array, rho: Array, sigma: Array, rho_grad: Array) -> None:
    """Write `rho_grad`, from the gradients of the divergence and of the deviations."""
    for row in range(len(rho)):
        for i in range(rho.shape[1]):
            deviation, slope = sigma[row, i], sigmoid(rho[row, i])
            rho_grad[row, i] = (sigma_grad[row, i] + grad * deviation) * slope - grad * (slope / deviation)
