"""Linear and PReLU layers that mean what torch's do, and take less time on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lubench.kit import linear

# With fewer elements, the calls that replace one of torch's kernels cost more than they save.
_MIN_ELEMENTS = 1 << 15


class Linear(nn.Linear):
    """`nn.Linear`, by the faster of the CPU's libraries."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class PRelu(nn.PReLU):
    """`nn.PReLU`, with a slope for each entry of the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return prelu(x, self.weight)


def prelu(x: Tensor, slopes: Tensor) -> Tensor:
    """PReLU with a slope for each entry of the last axis."""
    function = _PRelu.apply if x.is_cpu and x.numel() >= _MIN_ELEMENTS else functional.prelu
    return function(x.flatten(0, -2), slopes).view(x.shape)


class _PRelu(torch.autograd.Function):
    """torch's own kernel for the gradients is not vectorised."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(x, slopes)
        return functional.prelu(x, slopes)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, slopes = ctx.saved_tensors
        where_positive = torch.ops.aten.threshold_backward(grad, x, 0)
        return where_positive.lerp_(grad, slopes), x.clamp(max=0).mul_(grad).sum(0)
