"""Convolution, ReLU, max-pool and dropout as one layer, with torch's results for less memory traffic."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .devices import Lower, MixedPrecision

# The number of activations to a chunk, so that it stays in a CPU's cache.
_CACHE_ELEMENTS = 1 << 19
_LEVELS = 2**16


class ConvPool(nn.Conv1d, MixedPrecision):
    """Conv1d with same padding, ReLU, max-pool and dropout, on [batch, time, channels]."""

    def __init__(self, inputs: int, filters: int, kernel: int, pool: int, dropout: float) -> None:
        super().__init__(inputs, filters, kernel)
        self.pool, self.rate = pool, dropout

    def forward(self, x: Tensor, rate: float = 0) -> Tensor:
        """`rate` is the dropout outside training."""
        assert self.bias is not None
        rate = self.rate if self.training else rate
        kernel = self.kernel_size[0]
        x = functional.pad(x, (0, 0, (kernel - 1) // 2, kernel // 2))
        if x.device.type != "cpu":
            return self.stock(x, rate)
        # Dropout's gain commutes with the pool and the ReLU, so it goes on the weights.
        dropped = min(round(rate * _LEVELS), _LEVELS - 1)
        gain = _LEVELS / (_LEVELS - dropped)
        return _Fused.apply(x, self.weight.mT * gain, self.bias * gain, self.pool, dropped, self.lower)

    def stock(self, x: Tensor, rate: float = 0) -> Tensor:
        """The layer in torch's own kernels, which suit a GPU. `x` is padded."""
        assert self.bias is not None
        # As an image of height 1, time-major data is channels-last, which is cuDNN's fastest layout.
        image = functional.conv2d(self.lower(x).mT[:, :, None], self.lower(self.weight)[:, :, None])
        pooled = functional.max_pool2d(image, (1, self.pool))[:, :, 0].mT
        return functional.dropout((pooled + self.bias).relu(), rate)


class _Fused(torch.autograd.Function):
    """The layer chunk by chunk, so that the unpooled activations never leave the cache.

    Pooling comes first: it commutes with the bias and the ReLU, and leaves them a fraction of the work. The
    pool, the ReLU and dropout stop most gradients, so the backward pass visits only the others.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, pool: int, dropped: int, lower: Lower
    ) -> Tensor:
        # x [batch, time, inputs], weight [filters, kernel, inputs] -> [batch, steps, filters]
        filters, kernel, inputs = weight.shape
        # A single input channel makes too thin a product, so a whole pooling window goes into each row.
        block = pool if inputs == 1 else 1
        # Matrix products and pooling are fastest on whole vectors of 8.
        padded = functional.pad(weight, (0, 0, 0, 0, 0, -filters % 8))
        matrix = lower(_shifted(padded, block).T.contiguous())
        output = x.new_empty(len(x), (x.shape[1] - kernel + 1) // pool, filters)
        winners, unpooled = torch.empty(output.shape, dtype=torch.int8), matrix.new_empty(0)
        for place, values in _chunks(x, kernel, pool, _CACHE_ELEMENTS * block // (pool * max(matrix.shape))):
            windows = _windows(lower(values), kernel + block - 1, block).contiguous()
            unpooled = torch.mm(windows, matrix, out=unpooled.resize_(len(windows), matrix.shape[1]))
            # As an image of height 1, time-major data is channels-last, for which pooling is vectorised.
            image = unpooled.view(-1, 1, pool, len(padded)).permute(0, 3, 1, 2)
            pooled, indices = functional.max_pool2d(image, (1, pool), return_indices=True)
            winners[place] = indices[:, :filters, 0, 0]
            part = torch.add(pooled[:, :filters, 0, 0], bias, out=output[place]).relu_()
            if dropped:
                part.mul_(_kept(part.shape, dropped))
        ctx.save_for_backward(x, weight, winners, output)
        ctx.pool = pool
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, winners, output), pool = ctx.saved_tensors, ctx.pool
        filters, kernel, inputs = weight.shape
        x_grad = torch.zeros_like(x) if ctx.needs_input_grad[0] else None
        weight_grad, bias_grad = grad.new_zeros(filters, kernel * inputs), grad.new_zeros(filters)
        shifted, own = _shifted(weight, pool), torch.arange(filters, dtype=torch.int32)
        size = _CACHE_ELEMENTS // max(pool * kernel * inputs, 2 * filters)
        for place, values in _chunks(x, kernel, pool, size):
            # The output is 0 wherever the ReLU or dropout stopped the signal.
            part = torch.ops.aten.threshold_backward(grad[place], output[place], 0)
            bias_grad += part.sum(0)
            won = winners[place].int()
            times = won + torch.arange(0, len(part) * pool, pool, dtype=torch.int32)[:, None]
            weight_grad += _sparse_product(part.T, times.T, _windows(values, kernel, 1).contiguous())
            if x_grad is not None:
                spans = _sparse_product(part, torch.add(own, won, alpha=filters), shifted)
                target = _windows(x_grad[place[0]], kernel + pool - 1, pool)[place[1]]
                # Neighbouring spans overlap, so they are added one pool's width at a time.
                for into, piece in zip(*(t.split(pool * inputs, 1) for t in (target, spans)), strict=True):
                    into.add_(piece)
        return x_grad, weight_grad.view(weight.shape), bias_grad, None, None, None


def _sparse_product(weights: Tensor, rows: Tensor, table: Tensor) -> Tensor:
    """`(weights[..., None] * table[rows]).sum(1)`, skipping the weights that are 0."""
    # NumPy finds and gathers them several times as fast as torch.
    values = weights.contiguous().numpy()
    found = np.flatnonzero(values != 0)
    starts = np.searchsorted(found, np.arange(0, values.size, values.shape[1])).astype(np.int32)
    indices, offsets, kept = map(
        torch.from_numpy, (rows.contiguous().numpy().take(found), starts, values.take(found))
    )
    return functional.embedding_bag(indices, table.detach(), offsets, mode="sum", per_sample_weights=kept)


def _shifted(weight: Tensor, block: int) -> Tensor:
    """The filters at each of `block` shifts: [block * filters, (kernel + block - 1) * inputs]."""
    return torch.cat([functional.pad(weight, (0, 0, i, block - 1 - i)) for i in range(block)]).flatten(1)


def _windows(values: Tensor, span: int, stride: int) -> Tensor:
    """A view of [time, inputs] as overlapping rows of `span` times each."""
    return values.flatten().unfold(0, span * values.shape[1], stride * values.shape[1])


def _kept(shape: torch.Size, dropped: int) -> Tensor:
    """A dropout mask that takes four decisions from each random 64-bit word, where torch draws one each."""
    words = torch.empty(-(-shape.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    levels = words.view(torch.int16)[: shape.numel()].view(shape).float()
    # Clamping a difference of whole numbers gives 0 or 1, faster than a comparison does.
    return levels.sub_(dropped - _LEVELS // 2 - 1).clamp_(0, 1)


def _chunks(x: Tensor, kernel: int, pool: int, size: int) -> Iterator[tuple[tuple[int, slice], Tensor]]:
    """Chunks of about `size` pooled steps: each one's place in the output, and the input that it sees."""
    steps, size = (x.shape[1] - kernel + 1) // pool, max(size, 1)
    for sequence, values in enumerate(x):
        for first in range(0, steps, size):
            last = min(first + size, steps)
            yield (sequence, slice(first, last)), values[first * pool : last * pool + kernel - 1]
