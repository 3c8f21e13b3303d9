"""One layer of all the Bayesian head's passes: a PReLU, then each pass's own weights."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .devices import Lower

# With fewer activations to a pass, one batched product is faster than a loop.
_LOOP_ELEMENTS = 1 << 15


def prelu(x: Tensor, slopes: Tensor) -> Tensor:
    """PReLU with a slope for each entry of the last axis."""
    return functional.prelu(x.flatten(0, -2), slopes).view(x.shape)


def affine(x: Tensor, weights: Tensor) -> Tensor:
    """Apply weights [..., outputs, inputs + 1], whose last column is the bias."""
    matrix, bias = weights.split([weights.shape[-1] - 1, 1], dim=-1)
    return x @ matrix.mT + bias.mT.contiguous()


def next_layer(
    slopes: Tensor,
    weights: Tensor,
    mean: Tensor,
    deviation: Tensor | None = None,
    noise: Tensor | None = None,
    lower: Lower = lambda tensor: tensor,
) -> Tensor:
    """`affine(prelu(mean + deviation * noise, slopes), weights)`, as [passes, rows, outputs].

    `noise` is [passes, rows, inputs], and `mean` and `deviation` [rows, inputs]. Without noise, `mean` has
    the passes' axis. The work is done in the type of `lower`'s results, and returned in that of `weights`.
    """
    if mean.device.type == "cpu" and mean.shape[-2:].numel() >= _LOOP_ELEMENTS:
        return _PassByPass.apply(slopes, weights, mean, deviation, noise, lower)
    x = (
        lower(mean)
        if deviation is None or noise is None
        else torch.addcmul(lower(mean), lower(deviation), noise)
    )
    return affine(prelu(x, lower(slopes)), lower(weights)).to(weights.dtype)


class _PassByPass(torch.autograd.Function):
    """Works in a few reused buffers, and recomputes the activations in place of keeping them."""

    @staticmethod
    def forward(
        ctx: Any, slopes: Tensor, weights: Tensor, mean: Tensor, deviation: Any, noise: Any, lower: Lower
    ) -> Tensor:
        slopes, mean, deviation = lower(slopes), lower(mean), None if noise is None else lower(deviation)
        ctx.save_for_backward(slopes, weights, mean, deviation, noise)
        buffer, hidden = mean.new_empty(2, *mean.shape[-2:])
        output = weights.new_empty(len(weights), len(buffer), weights.shape[1])
        for p, own in enumerate(weights):
            x = mean[p] if noise is None else torch.addcmul(mean, deviation, noise[p], out=buffer)
            torch.clamp(x, min=0, out=hidden).lerp_(x, slopes)
            torch.add(hidden @ lower(own[:, :-1]).T, own[:, -1].contiguous(), out=output[p])
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        slopes, weights, mean, deviation, noise = ctx.saved_tensors
        buffer, spare, hidden_grad = mean.new_empty(3, *mean.shape[-2:])
        # Sums over the passes keep the full precision.
        slopes_grad, weights_grad = grad.new_zeros(slopes.shape), torch.empty_like(weights)
        mean_grad = torch.empty_like(mean) if noise is None else grad.new_zeros(mean.shape)
        deviation_grad = None if noise is None else grad.new_zeros(mean.shape)
        for p, (own, own_grad) in enumerate(zip(weights, grad.contiguous(), strict=True)):
            weights_grad[p, :, -1] = own_grad.sum(0)
            matrix, own_grad = own[:, :-1].to(mean.dtype), own_grad.to(mean.dtype)
            x = mean[p] if noise is None else torch.addcmul(mean, deviation, noise[p], out=buffer)
            weights_grad[p, :, :-1] = own_grad.T @ torch.clamp(x, min=0, out=spare).lerp_(x, slopes)
            torch.mm(own_grad, matrix, out=hidden_grad)
            slopes_grad += torch.clamp(x, max=0, out=spare).mul_(hidden_grad).sum(0)
            x_grad = mean_grad[p] if noise is None else spare
            torch.ops.aten.threshold_backward(hidden_grad, x, 0, grad_input=x_grad).lerp_(hidden_grad, slopes)
            if deviation_grad is not None:
                mean_grad += x_grad
                deviation_grad += x_grad.mul_(noise[p])
        return slopes_grad, weights_grad, mean_grad, deviation_grad, None, None
