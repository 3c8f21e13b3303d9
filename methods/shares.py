from typing import Annotated

import torch
from torch import Tensor, nn

from lubench import GaussianMixture, Labels
from lubench.kit import RATERS_FOR_SPREAD, Bounds, NonNegative

from .neural.functionals import EgemapsFrontEnd
from .neural.heads import Head, Output, hidden_layers, positive
from .neural.method import NeuralMethod
from .neural.terms import ccc_mean_loss, ccc_std_loss


class SharesHead(Head):
    """The share of raters at each of `levels` evenly spaced ratings, and apart from that their spread."""

    batchable = True
    levels: Annotated[int, Bounds(ge=3, le=101)] = 21

    def build(self, inputs: int, targets: int) -> nn.Module:
        return _Shares((inputs, *self.head_sizes), targets, self.levels)


class Shares(NeuralMethod):
    """A histogram of the single ratings, of any shape, with CCC losses on its mean and on a spread."""

    name = "shares"
    min_raters = RATERS_FOR_SPREAD
    front_end = EgemapsFrontEnd()
    head = SharesHead()
    concordance_weight: NonNegative = 1.0

    def loss(self, output: Output, labels: Labels) -> Tensor:
        # [raters, levels, targets, rows]: the longest axis is last, where a CPU's vectors run along it.
        loc, scale, weights = (_rows_last(output.parameters[name]) for name in ("loc", "scale", "weights"))
        distances = (_rows_last(labels.ratings)[:, None] - loc).div_(scale).square_()
        # Only the sum has a gradient, so this is faster than logsumexp. So is an exp that does not underflow.
        nearest = distances.detach().amin(1)
        kernels = distances.sub_(nearest[:, None]).clip_(max=100).mul_(-0.5).exp_()
        logs = (kernels * weights.clip(min=1e-12)).sum(1).log() - nearest / 2
        concordance = ccc_mean_loss(output, labels) + ccc_std_loss(output, labels)
        return self.concordance_weight * concordance - labels.average(logs.permute(2, 1, 0)).mean()


def _rows_last(x: Tensor) -> Tensor:
    return x.permute(2, 1, 0).contiguous()


class _Shares(nn.Module):
    levels: Tensor

    def __init__(self, sizes: tuple[int, ...], targets: int, levels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(hidden_layers(sizes), nn.Linear(sizes[-1], targets * (levels + 1)))
        self.register_buffer("levels", torch.linspace(-1, 1, levels), persistent=False)

    def forward(self, x: Tensor) -> Output:
        raw = self.layers(x).unflatten(1, (-1, len(self.levels) + 1))
        weights = raw[..., 1:].softmax(-1)
        # Neighbouring levels overlap enough to add up to a flat density.
        scale = torch.full_like(weights, 1 / (len(self.levels) - 1))
        parameters = {"loc": self.levels.expand_as(weights), "scale": scale, "weights": weights}
        return Output(
            weights @ self.levels, positive(raw[..., 0]), family=GaussianMixture, parameters=parameters
        )
