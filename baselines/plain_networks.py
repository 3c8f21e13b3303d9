"""The six networks written the plain way, straight from the paper, as the baselines for timing.

They use stock torch layers in float32. The Bayesian head draws new weights for every pass and window. It
stands in for the authors' code, and so computes every training draw's log density as that does, although
only each pass's last draw enters the complexity term.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.distributions import Normal, StudentT, kl_divergence
from torch.nn import functional

from lubench.metrics import ccc_terms

PASSES = 30
WINDOW = 50
ON_EGEMAPS = ("stl", "mtl-pu")
BAYESIAN = ("mu", "mu-lu", "t-lu")
#: The mean and the spread, [rows, targets], and the complexity.
Output = tuple[Tensor, Tensor | None, Tensor | float]


class _Posterior(nn.Module):
    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.mu = nn.Parameter(torch.empty(shape).uniform_(-0.1, 0.1))
        self.rho = nn.Parameter(torch.empty(shape).uniform_(-3, -2))

    def forward(self) -> Normal:
        return Normal(self.mu, functional.softplus(self.rho), validate_args=False)


class _BayesHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = (256, 512, 256, 2, 2)
        shapes = (shape for inputs, outputs in pairwise(sizes) for shape in ((outputs, inputs), (outputs,)))
        self.posteriors = nn.ModuleList(_Posterior(*shape) for shape in shapes)
        self.activations = nn.ModuleList([*map(nn.PReLU, sizes[1:-1]), nn.Identity()])

    def forward(self, rows: Tensor) -> Output:
        passes, complexity = [], rows.new_zeros(())
        for _ in range(PASSES):
            outputs, costs = zip(*map(self._window, rows.split(WINDOW)), strict=True)
            passes.append(torch.cat(outputs))
            complexity += costs[-1]
        spread, mean = torch.std_mean(torch.stack(passes), 0)
        if not self.training:
            mean = self._layers(rows, [posterior().mean for posterior in self.posteriors])
        return mean, spread, complexity / PASSES / len(rows)

    def _window(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """One draw's output, and its log density under the posterior minus that under the prior."""
        posteriors = [posterior() for posterior in self.posteriors]
        draws, cost = [posterior.rsample() for posterior in posteriors], rows.new_zeros(())
        if self.training:
            for posterior, draw in zip(posteriors, draws, strict=True):
                cost += (posterior.log_prob(draw) + draw**2 / 2 + math.log(2 * math.pi) / 2).sum()
        return self._layers(rows, draws), cost

    def _layers(self, x: Tensor, weights: list[Tensor]) -> Tensor:
        for weight, bias, activation in zip(weights[::2], weights[1::2], self.activations, strict=True):
            x = activation(functional.linear(x, weight, bias))
        return x


class _Head(nn.Module):
    def __init__(self, with_spread: bool) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(256, 512), nn.PReLU(512), nn.Linear(512, 256), nn.PReLU(256))
        self.mean = nn.Linear(256, 2)
        self.spread = nn.Linear(256, 2) if with_spread else None

    def forward(self, rows: Tensor) -> Output:
        x = self.hidden(rows)
        return self.mean(x), functional.softplus(self.spread(x) - 1.5) if self.spread else None, 0.0


class PlainNetwork(nn.Module):
    """The published network of the method called `name`."""

    def __init__(self, name: str = "t-lu") -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        stack = () if name in ON_EGEMAPS else ((1, 50, 8, 10), (50, 125, 6, 5), (125, 125, 6, 5))
        for inputs, filters, kernel, pool in stack:
            convolution = nn.Conv1d(inputs, filters, kernel, padding="same")
            self.convolutions += nn.Sequential(convolution, nn.ReLU(), nn.MaxPool1d(pool), nn.Dropout(0.5))
        self.lstm = nn.LSTM(320 if stack else 88, 256, 2, batch_first=True, dropout=0.5)
        self.head = _BayesHead() if name in BAYESIAN else _Head(with_spread=name == "mtl-pu")

    def forward(self, x: Tensor) -> Output:
        # x [batch, frames, 640 samples or 88 functionals]
        if self.convolutions:
            x = self.convolutions(x.view(len(x), 1, -1)).mT.reshape(len(x), -1, 320)
        return self.head(self.lstm(x)[0].flatten(0, 1))


def loss(name: str, output: Output, ratings: Tensor) -> Tensor:
    """The loss of the method called `name`, for ratings [rows, targets, raters]."""
    (mu, sigma, complexity), m, s = output, ratings.mean(-1), ratings.std(-1)
    total = _ccc_loss(m, mu) + complexity
    if sigma is None or name == "mu":
        return total
    if name == "mtl-pu":
        return total + _ccc_loss(s, sigma)
    if name == "mu-lu":
        return total + kl_divergence(Normal(m, s), Normal(mu, sigma)).mean()
    truth = StudentT(ratings.shape[-1], m, s)
    cross_entropy = ((2 * math.pi * sigma**2).log() + (truth.variance + (m - mu) ** 2) / sigma**2) / 2
    return total + (cross_entropy - truth.entropy()).mean()


def _ccc_loss(truth: Tensor, prediction: Tensor) -> Tensor:
    numerator, denominator = ccc_terms(truth, prediction, torch.ones_like(truth))
    return (1 - numerator / denominator).mean()


def trainer(name: str, inputs: Tensor, ratings: Tensor) -> Callable[[], float]:
    """A function that takes one training step on the batch, and returns its loss."""
    network = PlainNetwork(name).to(inputs.device)
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)

    def step() -> float:
        value = loss(name, network(inputs), ratings)
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        return value.item()

    return step


@torch.no_grad()
def predict(network: PlainNetwork, sequences: np.ndarray, median_frames: int) -> list[np.ndarray]:
    """The median-filtered mean and spread of a recording that is cut into [sequences, frames, 640]."""
    mean, spread, _ = network.eval()(torch.tensor(sequences, device=next(network.parameters()).device))
    return [ndimage.median_filter(each.cpu().numpy(), (median_frames, 1)) for each in (mean, spread)]
