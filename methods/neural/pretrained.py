"""The frozen pretrained front end."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from lubench import Pretrained

from .front_end import FrontEnd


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
        mixed = (x.unflatten(-1, self.weights.shape) * self.weights).mean(-2)
        return dropout(mixed, self.rate, self.training)
