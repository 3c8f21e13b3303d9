"""The frozen pretrained front end."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lubench import Pretrained

from .front_end import FrontEnd
from .noise import dropout


class PretrainedFrontEnd(FrontEnd):
    """A learned mix of a frozen encoder's layers."""

    batchable = True
    feature: Pretrained = Pretrained()

    def build(self, dropout: float) -> tuple[nn.Module, int]:
        layers = len(self.feature.layers)
        return _Mix(layers, self.feature.width // layers, dropout), self.feature.width // layers


class _Mix(nn.Module):
    """Each channel has its own weights for the layers, which start equal."""

    def __init__(self, layers: int, width: int, rate: float) -> None:
        super().__init__()
        self.weights, self.rate = nn.Parameter(torch.ones(layers, width)), rate

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        # x [batch, frames, layers * width]
        layers, weights = x.unflatten(-1, self.weights.shape), self.weights / len(self.weights)
        if x.is_cpu:
            mixed = _WeightedSum.apply(layers.flatten(0, 1), weights).unflatten(0, x.shape[:2])
        else:
            mixed = (layers * weights).sum(-2)
        return dropout(mixed, self.rate, self.training)


class _WeightedSum(torch.autograd.Function):
    """`(x * weights).sum(1)` for `x` [rows, layers, width]. Unlike torch's, NumPy's einsum only reads `x`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(x, weights)
        return torch.from_numpy(np.einsum("rlw,lw->rw", x.numpy(), weights.numpy()))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor]:
        x, weights = ctx.saved_tensors
        x_grad = grad[:, None] * weights if ctx.needs_input_grad[0] else None
        return x_grad, torch.from_numpy(np.einsum("rlw,rw->lw", x.numpy(), grad.numpy()))
