"""t-lu's training step written the plain way, straight from the paper, as the baseline for timing.

It uses stock torch layers, and draws new weights for every pass and window. As in the authors' code, every
draw's log density is computed, and the last of each pass estimates the complexity term.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.distributions import Normal, StudentT
from torch.nn import functional

from lubench.metrics import ccc_terms

PASSES = 30
WINDOW = 50


class _Posterior(nn.Module):
    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.mu = nn.Parameter(torch.empty(shape).uniform_(-0.1, 0.1))
        self.rho = nn.Parameter(torch.empty(shape).uniform_(-3, -2))

    def forward(self) -> tuple[Tensor, Tensor]:
        """A draw, and its log density under the posterior minus that under the prior."""
        posterior = Normal(self.mu, functional.softplus(self.rho), validate_args=False)
        draw = posterior.rsample()
        return draw, (posterior.log_prob(draw) + draw**2 / 2 + math.log(2 * math.pi) / 2).sum()


class PlainNetwork(nn.Module):
    """The published network."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        for inputs, filters, kernel, pool in ((1, 50, 8, 10), (50, 125, 6, 5), (125, 125, 6, 5)):
            convolution = nn.Conv1d(inputs, filters, kernel, padding="same")
            self.convolutions += nn.Sequential(convolution, nn.ReLU(), nn.MaxPool1d(pool), nn.Dropout(0.5))
        self.lstm = nn.LSTM(320, 256, 2, batch_first=True, dropout=0.5)
        sizes = (256, 512, 256, 2, 2)
        self.weights = nn.ModuleList(_Posterior(outputs, inputs) for inputs, outputs in pairwise(sizes))
        self.biases = nn.ModuleList(_Posterior(outputs) for outputs in sizes[1:])
        self.activations = nn.ModuleList([*map(nn.PReLU, sizes[1:-1]), nn.Identity()])

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        # audio [batch, samples] -> passes [passes, batch * frames, 2], and the complexity
        frames = self.convolutions(audio[:, None]).mT.reshape(len(audio), -1, 320)
        rows = self.lstm(frames)[0].flatten(0, 1)
        passes, complexities = [], []
        for _ in range(PASSES):
            outputs, costs = zip(*map(self._head, rows.split(WINDOW)), strict=True)
            passes.append(torch.cat(outputs))
            complexities.append(costs[-1])
        return torch.stack(passes), torch.stack(complexities).mean() / len(rows)

    def _head(self, x: Tensor) -> tuple[Tensor, Tensor]:
        costs: list[Tensor] = []
        for weight, bias, activation in zip(self.weights, self.biases, self.activations, strict=True):
            (w, w_cost), (b, b_cost) = weight(), bias()
            x = activation(functional.linear(x, w, b))
            costs += w_cost, b_cost
        return x, torch.stack(costs).sum()


def train(audio: Tensor, ratings: Tensor, steps: int, after_step: Callable[[], None]) -> None:
    """Train on one batch: audio [batch, samples], and ratings [batch * frames, 2, raters]."""
    network = PlainNetwork().to(audio.device)
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)
    truth = StudentT(ratings.shape[-1], ratings.mean(-1), ratings.std(-1))
    for _ in range(steps):
        passes, complexity = network(audio)
        mu, variance = passes.mean(0), passes.var(0)
        numerator, denominator = ccc_terms(truth.mean, mu, torch.ones_like(mu))
        cross_entropy = (
            (2 * math.pi * variance).log() + (truth.variance + (truth.mean - mu) ** 2) / variance
        ) / 2
        loss = (1 - numerator / denominator).mean() + complexity + (cross_entropy - truth.entropy()).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()
        after_step()
