"""Layers of the Bayesian head, for all its passes. Each pass has weights of its own.

A GPU takes the passes together. A CPU takes large ones in turn, so that each one's arrays stay in the cache.
"""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lubench.kit import linear

from .devices import arrays
from .layers import prelu
from .noise import normal, seeded_normal, seeds
from .threads import in_parts, summed

# With fewer activations or weights to a pass, one batched product is faster than a loop.
_LOOP_ELEMENTS = 1 << 15


class Gaussian(NamedTuple):
    """Independent Gaussians for a matrix of weights or of pre-activations."""

    mean: Tensor
    deviation: Tensor

    def noise(self, passes: int, training: bool) -> Tensor:
        """Standard normal values, [passes, rows, columns]."""
        return normal(self.mean, (passes, *self.mean.shape[-2:]), training)

    def at(self, noise: Tensor) -> Tensor:
        """The draws that `noise` stands for."""
        return torch.addcmul(self.mean, self.deviation, noise)


def affine(x: Tensor, weights: Tensor) -> Tensor:
    """Apply weights [outputs, inputs + 1], or one such matrix for each pass. The last column is the bias."""
    matrix, bias = weights.split([weights.shape[-1] - 1, 1], dim=-1)
    if weights.ndim == 2:
        return linear(x, matrix, bias.squeeze(1))
    return x @ matrix.mT + bias.mT.contiguous()


def drawn_layer(x: Tensor, weights: Gaussian, passes: int, training: bool) -> Tensor:
    """Apply a new draw of the weights in each pass to `x`, [rows, inputs] or [passes, rows, inputs]."""
    if training and x.is_cpu and weights.mean.numel() >= _LOOP_ELEMENTS:
        return _DrawnLayer.apply(x.contiguous().expand(passes, -1, -1), *weights)
    return affine(x, weights.at(weights.noise(passes, training)))


def two_layers(
    x: Gaussian,
    noise: Tensor,
    slopes: Tensor,
    weights: Gaussian,
    weights_noise: Tensor,
    next_slopes: Tensor,
    next_weights: Tensor,
    dtype: torch.dtype,
) -> Tensor:
    """Take the pre-activations `x.at(noise)` through a PReLU and a layer twice, to [passes, rows, outputs].

    The first layer has nearly all of the head's arithmetic. Its products may be in `dtype`.
    """
    if not noise.is_cpu:
        drawn = Gaussian(x.mean.to(dtype), x.deviation.to(dtype)).at(noise.to(dtype))
        hidden = affine(prelu(drawn, slopes.to(dtype)), weights.at(weights_noise).to(dtype)).to(slopes.dtype)
    elif x.mean.numel() < _LOOP_ELEMENTS:
        hidden = affine(prelu(x.at(noise), slopes), weights.at(weights_noise))
    else:
        matrices, biases = next_weights.split([len(next_slopes), 1], dim=-1)
        tensors = *weights, *x, noise, slopes, weights_noise, next_slopes, matrices.contiguous()
        return _TwoLayers.apply(dtype, *tensors) + biases.mT
    return affine(prelu(hidden, next_slopes), next_weights)


class _PassWeights:
    """A layer's `matrix` and `bias` for one pass at a time, and the sums of their posterior's gradients."""

    def __init__(self, mean: Tensor, deviation: Tensor, dtype: torch.dtype) -> None:
        from .kernels import draws

        self.kernels = draws
        self.matrix = torch.empty(len(mean), mean.shape[1] - 1, dtype=dtype)
        self.bias = mean.new_empty(len(mean))
        self.grads = torch.zeros_like(mean), torch.zeros_like(mean)
        self._posterior, self._drawn = arrays(mean, deviation), arrays(self.matrix, self.bias)
        self._grads = arrays(*self.grads)

    def draw(self, noise: np.ndarray) -> None:
        self._noise = noise
        self.kernels.draw_weights(*self._posterior, noise, *self._drawn)

    def backward(self, x: Tensor, grad: Tensor, bias_grad: np.ndarray) -> Tensor:
        """Take the last draw's input and its output's gradient, and return the input's gradient."""
        self.kernels.draw_weights_backward(*arrays(linear(grad.T, x.T)), bias_grad, self._noise, *self._grads)
        return linear(grad, self.matrix.T)


class _DrawnLayer(torch.autograd.Function):
    """Keeps only the seeds of the weights, and draws them again in the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
        ctx.save_for_backward(x, mean, deviation)
        ctx.seeds = seeds(len(x))[:, None]
        weights, noise, outputs = _PassWeights(mean, deviation, x.dtype), torch.empty_like(mean), []
        for seed, own in zip(ctx.seeds, x, strict=True):
            weights.draw(seeded_normal(seed, noise).numpy())
            outputs.append(linear(own, weights.matrix, weights.bias))
        return torch.stack(outputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        x, mean, deviation = ctx.saved_tensors
        weights, noise, x_grads = _PassWeights(mean, deviation, x.dtype), torch.empty_like(mean), []
        for seed, own, own_grad, bias_grad in zip(ctx.seeds, x, grad, grad.sum(1).numpy(), strict=True):
            weights.draw(seeded_normal(seed, noise).numpy())
            x_grads.append(weights.backward(own, own_grad, bias_grad))
        return torch.stack(x_grads), *weights.grads


class _TwoLayers(torch.autograd.Function):
    """Keeps only the first layer's products, and computes the activations again in the backward pass."""

    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, mu: Tensor, sigma: Tensor, *tensors: Tensor) -> Tensor:
        from .kernels import draws

        mean, deviation, noise, slopes, weights_noise, next_slopes, matrices = arrays(*tensors)
        outputs = mu.new_empty(len(noise), len(mean), matrices.shape[1])

        def take(passes: range) -> list[Tensor]:
            weights, inputs = _PassWeights(mu, sigma, dtype), torch.empty(mean.shape, dtype=dtype)
            inputs_array, bias, outputs_array = arrays(inputs, weights.bias, outputs)
            kept = []
            for index in passes:
                weights.draw(weights_noise[index])
                draws.draw_activations(mean, deviation, noise[index], slopes, inputs_array)
                hidden = linear(inputs, weights.matrix)
                draws.read_out(*arrays(hidden), bias, next_slopes, matrices[index], outputs_array[index])
                if any(ctx.needs_input_grad):
                    kept.append(hidden)
            return kept

        ctx.save_for_backward(mu, sigma, *tensors, *chain.from_iterable(in_parts(take, len(noise))))
        ctx.dtype = dtype
        return outputs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        from .kernels import draws

        mu, sigma, *tensors = ctx.saved_tensors
        mean, deviation, noise, slopes, weights_noise, next_slopes, matrices, *kept = arrays(*tensors)
        grad_array = grad.contiguous().numpy()

        def take(passes: range) -> list[Tensor]:
            weights, inputs = _PassWeights(mu, sigma, ctx.dtype), torch.empty(mean.shape, dtype=ctx.dtype)
            hidden_grad = torch.empty(kept[0].shape, dtype=ctx.dtype)
            inputs_array, hidden_grad_array, bias = arrays(inputs, hidden_grad, weights.bias)
            grads = [np.zeros_like(each) for each in (mean, deviation, slopes, next_slopes, matrices)]
            *drawn_grads, next_slopes_grad, matrices_grad = grads
            for index in passes:
                weights.draw(weights_noise[index])
                bias_grad = np.zeros_like(bias)
                read = kept[index], bias, next_slopes, matrices[index]
                read_grads = hidden_grad_array, bias_grad, next_slopes_grad, matrices_grad[index]
                draws.read_out_backward(grad_array[index], *read, *read_grads)
                drawn = mean, deviation, noise[index], slopes
                draws.draw_activations(*drawn, inputs_array)
                inputs_grad = weights.backward(inputs, hidden_grad, bias_grad)
                draws.draw_activations_backward(*arrays(inputs_grad), *drawn, *drawn_grads)
            return [*weights.grads, *map(torch.from_numpy, grads)]

        mu_grad, sigma_grad, mean_grad, deviation_grad, slopes_grad, *later = summed(
            in_parts(take, len(noise))
        )
        return None, mu_grad, sigma_grad, mean_grad, deviation_grad, None, slopes_grad, None, *later
