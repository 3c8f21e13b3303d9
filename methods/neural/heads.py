"""Heads: from the temporal model's output to a mean and a spread."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from lubench import Distribution
from lubench.kit import Count

from .layers import Linear, PRelu
from .part import Part

#: Keeps a predicted spread away from 0, where the KL divergence is infinite.
MIN_SPREAD = 1e-4


@dataclass
class Output:
    """A head's result, [rows, targets]. `complexity` is the term that a Bayesian head adds to the loss.

    A head with a predictive distribution of its own gives its `family`, and that class's `parameters`.
    """

    mean: Tensor
    spread: Tensor | None = None
    complexity: Tensor | float = 0.0
    family: type[Distribution] | None = None
    parameters: dict[str, Tensor] = field(default_factory=dict)


class Head(Part, ABC):
    """The layers after the temporal model. `head_sizes` are the widths of the hidden ones."""

    head_sizes: tuple[Count, Count] = (512, 256)

    @abstractmethod
    def build(self, inputs: int, targets: int) -> nn.Module:
        """A module that maps [rows, inputs] to an `Output`."""

    def ignored(self) -> set[str]:
        """Its settings that have no effect, given the others."""
        return set()


class PlainHead(Head):
    """An MLP for the mean."""

    batchable = True

    def build(self, inputs: int, targets: int) -> nn.Module:
        return _Mlp((inputs, *self.head_sizes), targets, with_spread=False)


class MultiTaskHead(Head):
    """An MLP for the mean and a positive spread."""

    batchable = True

    def build(self, inputs: int, targets: int) -> nn.Module:
        return _Mlp((inputs, *self.head_sizes), targets, with_spread=True)


class _Mlp(nn.Module):
    def __init__(self, sizes: tuple[int, ...], targets: int, with_spread: bool) -> None:
        super().__init__()
        self.hidden = hidden_layers(sizes)
        self.mean = nn.Linear(sizes[-1], targets)
        self.spread = nn.Linear(sizes[-1], targets) if with_spread else None

    def forward(self, x: Tensor) -> Output:
        x = self.hidden(x)
        if self.spread is None:
            return Output(self.mean(x))
        return Output(self.mean(x), positive(self.spread(x)))


def hidden_layers(sizes: tuple[int, ...]) -> nn.Sequential:
    """Linear layers, each with a per-unit PReLU."""
    return nn.Sequential(*(m for a, b in pairwise(sizes) for m in (Linear(a, b), PRelu(b))))


def positive(x: Tensor) -> Tensor:
    """A spread that starts near 0.2. From softplus(0) = 0.7, the CCC loss has almost no gradient."""
    return functional.softplus(x - 1.5) + MIN_SPREAD
