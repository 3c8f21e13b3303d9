"""Layers that give torch's results with less memory traffic."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# The number of activations that stays in a CPU core's share of the cache.
CACHE_ELEMENTS = 1 << 19


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout that takes four decisions from each random 64-bit word, where torch draws one each."""
    if x.device.type != "cpu" or not training or rate == 0:
        return functional.dropout(x, rate, training)
    words = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    dropped = min(round(rate * 2**16), 2**16 - 1)
    # Clamping a difference of whole numbers gives 0 or 1, faster than a comparison does.
    mask = words.view(torch.int16)[: x.numel()].float().sub_(dropped - 2**15 - 1).clamp_(0, 1)
    return x * mask.mul_(2**16 / (2**16 - dropped)).view(x.shape)


class ConvPool(nn.Conv1d):
    """Conv1d with same padding, ReLU and max-pool, on [batch, time, channels].

    Pooling comes first: it commutes with the bias and the ReLU, and leaves them a fraction of the work.
    """

    def __init__(self, inputs: int, filters: int, kernel: int, pool: int) -> None:
        super().__init__(inputs, filters, kernel)
        self.pool = pool

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.kernel_size[0]
        x = functional.pad(x, (0, 0, (kernel - 1) // 2, kernel // 2))
        if x.device.type != "cpu":
            pooled = functional.max_pool1d(functional.conv1d(x.mT, self.weight), self.pool).mT
            return (pooled + self.bias).relu()
        # A single input channel makes too thin a product, so a whole pooling window goes into each row.
        block = self.pool if self.in_channels == 1 else 1
        shifted = torch.cat([functional.pad(self.weight, (i, block - 1 - i)) for i in range(block)])
        pooled = _PooledProduct.apply(x, shifted.permute(2, 1, 0).contiguous(), block, self.pool)
        return pooled.add_(self.bias).relu_()


class _PooledProduct(torch.autograd.Function):
    """Convolve and max-pool chunk by chunk, so that the unpooled activations never leave the cache."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, block: int, pool: int) -> Tensor:
        # x [batch, time, inputs], weight [span, inputs, block * filters] -> [batch, steps, filters]
        span, filters = len(weight), weight.shape[2] // block
        steps = (x.shape[1] - span + block) // pool
        pooled = x.new_empty(len(x), steps, filters)
        winners = torch.empty(pooled.shape, dtype=torch.int16)
        for (sequence, chunk), _, windows in _chunks(x, weight, block, pool, steps):
            # As an image of height 1, time-major data is channels-last, for which pooling is vectorised.
            image = (windows @ weight.flatten(0, 1)).view(-1, 1, pool, filters).permute(0, 3, 1, 2)
            values, indices = functional.max_pool2d(image, (1, pool), return_indices=True)
            pooled[sequence, chunk], winners[sequence, chunk] = values.flatten(1), indices.flatten(1)
        ctx.save_for_backward(x, weight, winners)
        ctx.sizes = block, pool, steps
        return pooled

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        x, weight, winners = ctx.saved_tensors
        block, pool, steps = ctx.sizes
        x_grad = torch.zeros_like(x) if ctx.needs_input_grad[0] else None
        weight_grad = torch.zeros_like(weight)
        for place, start, windows in _chunks(x, weight, block, pool, steps):
            part = grad[place][:, None]
            unpooled = grad.new_zeros(len(part), pool, part.shape[2])
            unpooled = unpooled.scatter_(1, winners[place][:, None].long(), part).view(len(windows), -1)
            weight_grad.flatten(0, 1).addmm_(windows.T, unpooled)
            if x_grad is not None:
                taps = (unpooled @ weight.flatten(0, 1).T).view(len(windows), len(weight), -1)
                for offset, tap in enumerate(taps.unbind(1), start):
                    x_grad[place[0], offset::block][: len(windows)].add_(tap)
        return x_grad, weight_grad, None, None


def _chunks(
    x: Tensor, weight: Tensor, block: int, pool: int, steps: int
) -> Iterator[tuple[tuple[int, slice], int, Tensor]]:
    """Each chunk's place in the output, its first time in `x`, and its input windows as a matrix."""
    span, inputs, outputs = weight.shape
    size = max(CACHE_ELEMENTS * block // (pool * max(span * inputs, outputs)), 1)
    for sequence, values in enumerate(x):
        windows = values.flatten().unfold(0, span * inputs, block * inputs)
        for first in range(0, steps, size):
            last = min(first + size, steps)
            rows = windows[first * pool // block : last * pool // block].contiguous()
            yield (sequence, slice(first, last)), first * pool, rows
