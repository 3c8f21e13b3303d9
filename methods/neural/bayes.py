"""The Bayes-by-Backprop head, with its passes vectorised."""

from itertools import pairwise
from typing import Annotated, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lubench.methods.neural.heads import MIN_SPREAD, Head, Output
from lubench.methods.neural.layers import CACHE_ELEMENTS
from lubench.settings import Bounds, Count

# Up to this many rows, drawing every layer's pre-activations costs less than drawing its weights.
_FEW_ROWS = 64


class BayesHead(Head):
    """An MLP with a Gaussian posterior over every weight. The spread is the deviation of its passes.

    The `windows` sampler draws new weights every `draw_frames` rows, as published. The `fast` one gives each
    row exactly the same distribution, and changes only the correlation between rows.
    """

    passes: Annotated[int, Bounds(ge=2)] = 30
    sampler: Literal["fast", "windows"] = "fast"
    draw_frames: Count = 50
    rho_init: tuple[float, float] = (-3.0, -2.0)

    def build(self, inputs: int, targets: int) -> nn.Module:
        sizes = (inputs, *self.head_sizes, targets, targets)
        window = self.draw_frames if self.sampler == "windows" else None
        return BayesMlp(sizes, self.passes, window, self.rho_init)


class BayesLinear(nn.Module):
    """A linear layer's posterior, [inputs + 1, outputs]. The last row is the bias."""

    def __init__(self, inputs: int, outputs: int, rho_init: tuple[float, float]) -> None:
        super().__init__()
        self.mu = nn.Parameter(torch.empty(inputs + 1, outputs).uniform_(-0.1, 0.1))
        self.rho = nn.Parameter(torch.empty(inputs + 1, outputs).uniform_(*sorted(rho_init)))


class BayesMlp(nn.Module):
    """Bayesian linear layers with a per-unit PReLU between them."""

    def __init__(
        self, sizes: tuple[int, ...], passes: int, window: int | None, rho_init: tuple[float, float]
    ) -> None:
        super().__init__()
        self.passes, self.window = passes, window
        self.layers = [BayesLinear(inputs, outputs, rho_init) for inputs, outputs in pairwise(sizes)]
        self.posteriors = nn.ModuleList(self.layers)
        self.slopes = nn.ParameterList(torch.full((size,), 0.25) for size in sizes[1:-1])

    def forward(self, x: Tensor) -> Output:
        # x [rows, inputs]
        passes = self.sample(x)
        mean = passes.mean(0)
        spread = ((passes - mean).square().sum(0) / (self.passes - 1) + MIN_SPREAD**2).sqrt()
        if self.training:
            return Output(mean, spread, self.complexity())
        for index, layer in enumerate(self.layers):
            x = self._activate(index, _affine(x, layer.mu))
        return Output(x, spread)

    def complexity(self) -> Tensor:
        """KL(posterior, N(0, 1)), summed over all weights."""
        mu = torch.cat([layer.mu.flatten() for layer in self.layers])
        sigma = functional.softplus(torch.cat([layer.rho.flatten() for layer in self.layers]))
        return ((sigma.square() + mu.square() - 1) / 2 - sigma.log()).sum()

    def sample(self, x: Tensor) -> Tensor:
        """[rows, inputs] -> [passes, rows, outputs]."""
        posteriors = [(layer.mu, functional.softplus(layer.rho)) for layer in self.layers]
        if self.window is not None:
            windows = [part.expand(self.passes, -1, -1) for part in x.split(self.window)]
            return torch.cat([self._draw_weights(part, posteriors, 0) for part in windows], dim=1)

        # Given its input, a layer's pre-activations are independent Gaussians. The first layer's input is
        # the same in all passes, so their moments are computed once.
        mean, deviation = _moments(x, *posteriors[0])
        rows, width = mean.shape
        if rows <= _FEW_ROWS:
            mean = mean.expand(self.passes, -1, -1)
            for index, posterior in enumerate(posteriors[1:]):
                x = self._activate(index, torch.addcmul(mean, deviation, _noise(mean)))
                mean, deviation = _moments(x, *posterior)
            return torch.addcmul(mean, deviation, _noise(mean))

        # Pass p reads the noise from row p on. Each row's passes are still independent, and so are each
        # pass's rows, for a thirtieth of the random numbers.
        noise = mean.new_empty(rows + self.passes - 1, width).normal_().unfold(0, rows, 1).transpose(1, 2)
        together = max(CACHE_ELEMENTS // mean.numel(), 1) if x.device.type == "cpu" else self.passes
        first = (self._activate(0, torch.addcmul(mean, deviation, part)) for part in noise.split(together))
        return torch.cat([self._draw_weights(part, posteriors, 1) for part in first])

    def _draw_weights(self, x: Tensor, posteriors: list[tuple[Tensor, Tensor]], start: int) -> Tensor:
        """Take [passes, rows, width] through the layers from `start` on, with new weights for each pass."""
        for index, (mu, sigma) in enumerate(posteriors[start:], start):
            weights = torch.addcmul(mu, sigma, _noise(mu.expand(len(x), -1, -1)))
            x = self._activate(index, _affine(x, weights))
        return x

    def _activate(self, index: int, x: Tensor) -> Tensor:
        if index == len(self.slopes):
            return x
        return functional.prelu(x.flatten(0, -2), self.slopes[index]).view(x.shape)


def _noise(like: Tensor) -> Tensor:
    return like.new_empty(like.shape).normal_()


def _affine(x: Tensor, weights: Tensor) -> Tensor:
    matrix, bias = weights.split([weights.shape[-2] - 1, 1], dim=-2)
    return (x @ matrix).add_(bias)


def _moments(x: Tensor, mu: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and deviation of a layer's pre-activations."""
    return _affine(x, mu), _affine(x.square(), sigma.square()).sqrt()
