"""Convolution, ReLU, max-pool and dropout as one layer, with torch's results for less memory traffic."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lubench.kit import linear

from .devices import MixedPrecision, arrays
from .noise import dropout_gain, dropout_levels, least_kept_level
from .threads import in_parts, summed

# The number of activations to a chunk, so that it stays in a CPU's cache.
_CACHE_ELEMENTS = 1 << 19


class ConvPool(nn.Conv1d, MixedPrecision):
    """Conv1d with same padding, ReLU, max-pool and dropout, on [batch, time, channels]."""

    def __init__(self, inputs: int, filters: int, kernel: int, pool: int, dropout: float) -> None:
        super().__init__(inputs, filters, kernel)
        self.pool, self.rate = pool, dropout

    def forward(self, x: Tensor, rate: float = 0) -> Tensor:
        """`rate` is the dropout outside training."""
        assert self.bias is not None
        rate = self.rate if self.training else rate
        if not x.is_cpu:
            return self.stock(x, rate)
        # Dropout's gain commutes with the pool and the ReLU, so it goes on the weights.
        gain = dropout_gain(rate)
        return _Fused.apply(x.contiguous(), self.weight.mT * gain, self.bias * gain, self, rate)

    def stock(self, x: Tensor, rate: float = 0) -> Tensor:
        """The layer in torch's own kernels, which suit a GPU."""
        assert self.bias is not None
        kernel, dtype = self.kernel_size[0], self.product_dtype(self.weight, x.shape[1])
        x = functional.pad(x.to(dtype), (0, 0, (kernel - 1) // 2, kernel // 2))
        # As an image of height 1, time-major data is channels-last, which is cuDNN's fastest layout.
        image = functional.conv2d(x.mT[:, :, None], self.weight.to(dtype)[:, :, None])
        pooled = functional.max_pool2d(image, (1, self.pool))[:, :, 0].mT
        return functional.dropout((pooled + self.bias).relu(), rate)


class _Fused(torch.autograd.Function):
    """The layer chunk by chunk, so that the unpooled activations never leave the cache.

    Pooling comes first: it commutes with the bias and the ReLU, and leaves them a fraction of the work. The
    pool, the ReLU and dropout stop most gradients, so the backward pass visits only the others.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, layer: ConvPool, rate: float) -> Tensor:
        from .kernels import pooling

        # x [batch, time, inputs], weight [filters, kernel, inputs] -> [batch, steps, filters]
        (filters, kernel, inputs), pool = weight.shape, layer.pool
        dtype = layer.product_dtype(weight, x.shape[1])
        # Matrix products and pooling are fastest on whole vectors.
        matrix = functional.pad(
            weight.flatten(1).T, (0, -filters % (pooling.LANES if inputs == 1 else 16))
        ).contiguous()
        matrix = matrix if inputs == 1 else matrix.to(dtype)
        output = x.new_empty(len(x), x.shape[1] // pool, filters)
        winners = torch.empty(output.shape, dtype=torch.uint8)
        draw_levels = dropout_levels(layer.training) if rate else partial(np.zeros, dtype=np.int16)
        chunks = list(_chunks(x, kernel, pool, _chunk_steps(filters, kernel, inputs, pool)))
        # Drawn here, in order, so that the masks do not depend on the threads.
        levels = [draw_levels(output[place].shape) for place, _ in chunks]

        def take(indices: range) -> None:
            for index in indices:
                place, values = chunks[index]
                part = output[place]
                rest = *arrays(bias), levels[index], least_kept_level(rate), *arrays(part, winners[place])
                if inputs == 1:
                    # A single channel makes too thin a matrix product.
                    pooling.convolve_and_pool(*arrays(values.flatten(), matrix), (0,) * kernel, *rest)
                else:
                    windows = values.to(dtype).flatten().unfold(0, kernel * inputs, inputs).contiguous()
                    pooling.pool(*arrays(linear(windows, matrix.T).view(len(part), pool, -1)), *rest)

        in_parts(take, len(chunks))
        ctx.save_for_backward(x, weight, winners, output)
        ctx.pool = pool
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        from .kernels import pooling

        x, weight, winners, output = ctx.saved_tensors
        filters, kernel, inputs = weight.shape
        padded = functional.pad(weight.flatten(1), (0, -kernel * inputs % 8)).contiguous()
        needs_x = ctx.needs_input_grad[0]
        x_grad = torch.zeros_like(x if needs_x else x[:, :0])
        grad = grad.contiguous()

        def take(sequences: range) -> list[Tensor]:
            grads = [torch.zeros_like(padded), grad.new_zeros(filters)]
            for index in sequences:
                pooling.convolution_backward(
                    *arrays(grad[index], output[index], winners[index], x[index], padded),
                    ctx.pool,
                    (kernel - 1) // 2,
                    *arrays(x_grad[index], *grads),
                )
            return grads

        weight_grad, bias_grad = summed(in_parts(take, len(grad)))
        weight_grad = weight_grad[:, : kernel * inputs].view(weight.shape)
        return x_grad if needs_x else None, weight_grad, bias_grad, None, None


def _chunk_steps(filters: int, kernel: int, inputs: int, pool: int) -> int:
    """The pooled steps to a chunk. Prediction draws its dropout by chunk, so its values depend on this."""
    outputs = pool * (filters + -filters % 8)
    windows = kernel + pool - 1 if inputs == 1 else pool * kernel * inputs
    return max(_CACHE_ELEMENTS // max(outputs, windows), 1)


def _chunks(x: Tensor, kernel: int, pool: int, size: int) -> Iterator[tuple[tuple[int, slice], Tensor]]:
    """Chunks of `size` pooled steps: each one's place in the output, and the padded input that it sees."""
    steps = x.shape[1] // pool
    for sequence, values in enumerate(x):
        for first in range(0, steps, size):
            last = min(first + size, steps)
            start, stop = first * pool - (kernel - 1) // 2, last * pool + kernel // 2
            seen, padding = values[max(start, 0) : stop], (max(-start, 0), max(stop - len(values), 0))
            yield (
                (sequence, slice(first, last)),
                functional.pad(seen, (0, 0, *padding)) if any(padding) else seen,
            )
