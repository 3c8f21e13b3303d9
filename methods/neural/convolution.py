"""Convolution, ReLU, max-pool and dropout as one layer, with torch's results for less memory traffic."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# The number of activations that stays in a CPU's cache.
_CACHE_ELEMENTS = 1 << 19
_LEVELS = 2**16


class ConvPool(nn.Conv1d):
    """Conv1d with same padding, ReLU, max-pool and dropout, on [batch, time, channels]."""

    def __init__(self, inputs: int, filters: int, kernel: int, pool: int, dropout: float) -> None:
        super().__init__(inputs, filters, kernel)
        self.pool, self.rate = pool, dropout

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.kernel_size[0]
        x = functional.pad(x, (0, 0, (kernel - 1) // 2, kernel // 2))
        if x.device.type != "cpu":
            pooled = functional.max_pool1d(super().forward(x.mT), self.pool).mT
            return functional.dropout(pooled.relu(), self.rate, self.training)

        # Dropout's gain commutes with the pool and the ReLU, so it goes on the weights.
        dropped = min(round(self.rate * _LEVELS), _LEVELS - 1) if self.training else 0
        gain = _LEVELS / (_LEVELS - dropped)
        # Matrix products and pooling are fastest on whole vectors of 8.
        weight = functional.pad(self.weight * gain, (0, 0, 0, 0, 0, -self.out_channels % 8))
        # A single input channel makes too thin a product, so a whole pooling window goes into each row.
        block = self.pool if self.in_channels == 1 else 1
        shifted = torch.cat([functional.pad(weight, (i, block - 1 - i)) for i in range(block)])
        assert self.bias is not None
        return _Fused.apply(
            x, shifted.permute(2, 1, 0).contiguous(), self.bias * gain, block, self.pool, dropped
        )


class _Fused(torch.autograd.Function):
    """The layer chunk by chunk, so that the unpooled activations never leave the cache.

    Pooling comes first: it commutes with the bias and the ReLU, and leaves them a fraction of the work.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, block: int, pool: int, dropped: int
    ) -> Tensor:
        # x [batch, time, inputs], weight [span, inputs, block * padded filters] -> [batch, steps, filters]
        filters, steps = len(bias), (x.shape[1] - len(weight) + block) // pool
        output = x.new_empty(len(x), steps, filters)
        winners = torch.empty(output.shape, dtype=torch.int8)
        for place, _, windows in _chunks(x, weight, block, pool, steps):
            # As an image of height 1, time-major data is channels-last, for which pooling is vectorised.
            image = (windows @ weight.flatten(0, 1)).view(-1, 1, pool, weight.shape[2] // block)
            values, indices = functional.max_pool2d(image.permute(0, 3, 1, 2), (1, pool), return_indices=True)
            winners[place] = indices[:, :filters, 0, 0]
            part = torch.add(values[:, :filters, 0, 0], bias, out=output[place]).relu_()
            if dropped:
                part.mul_(_kept(part.shape, dropped))
        ctx.save_for_backward(x, weight, winners, output)
        ctx.sizes = block, pool, steps
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, winners, output = ctx.saved_tensors
        block, pool, steps = ctx.sizes
        x_grad = torch.zeros_like(x) if ctx.needs_input_grad[0] else None
        weight_grad, bias_grad = torch.zeros_like(weight), grad.new_zeros(grad.shape[2])
        for place, start, windows in _chunks(x, weight, block, pool, steps):
            # The output is 0 wherever the ReLU or dropout stopped the signal.
            part = torch.ops.aten.threshold_backward(grad[place], output[place], 0)
            bias_grad += part.sum(0)
            unpooled = grad.new_zeros(len(part), pool, weight.shape[2] // block)
            unpooled = unpooled.scatter_(1, winners[place][:, None].long(), part[:, None]).view(
                len(windows), -1
            )
            weight_grad.flatten(0, 1).addmm_(windows.T, unpooled)
            if x_grad is not None:
                taps = (unpooled @ weight.flatten(0, 1).T).view(len(windows), len(weight), -1)
                for offset, tap in enumerate(taps.unbind(1), start):
                    x_grad[place[0], offset::block][: len(windows)].add_(tap)
        return x_grad, weight_grad, bias_grad, None, None, None


def _kept(shape: torch.Size, dropped: int) -> Tensor:
    """A dropout mask that takes four decisions from each random 64-bit word, where torch draws one each."""
    words = torch.empty(-(-shape.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    levels = words.view(torch.int16)[: shape.numel()].view(shape).float()
    # Clamping a difference of whole numbers gives 0 or 1, faster than a comparison does.
    return levels.sub_(dropped - _LEVELS // 2 - 1).clamp_(0, 1)


def _chunks(
    x: Tensor, weight: Tensor, block: int, pool: int, steps: int
) -> Iterator[tuple[tuple[int, slice], int, Tensor]]:
    """Each chunk's place in the output, its first time in `x`, and its input windows as a matrix."""
    span, inputs, outputs = weight.shape
    size = max(_CACHE_ELEMENTS * block // (pool * max(span * inputs, outputs)), 1)
    for sequence, values in enumerate(x):
        windows = values.flatten().unfold(0, span * inputs, block * inputs)
        for first in range(0, steps, size):
            last = min(first + size, steps)
            rows = windows[first * pool // block : last * pool // block].contiguous()
            yield (sequence, slice(first, last)), first * pool, rows
