"""A deep belief network: restricted Boltzmann machines, trained one on another without labels."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from lubench import Setup, Utterances
from lubench.kit import Bounds, CachedArray, Configurable, Count, Positive, digest, fingerprint, randomness

#: The paper's two lower layers, and its choices for the top one.
SIZES = {"audio": (600, (100, 200)), "face": (800, (200, 300)), "combined": (1400, (300, 400, 500))}


@dataclass(frozen=True)
class Rbm:
    """Binary hidden units over binary visible ones, or over Gaussian ones of variance 1.

    `weights` is [visible + 1, hidden + 1]. Its last row and column, the biases, belong to units that are
    always on, so that one product updates all parameters. States carry that last 1 too.
    """

    weights: Tensor
    gaussian: bool

    def up(self, visible: Tensor) -> Tensor:
        """The hidden units' probabilities."""
        return _switch_on((visible @ self.weights).sigmoid_())

    def gibbs(self, hidden: Tensor, generator: torch.Generator) -> Tensor:
        """Draw the hidden units from their probabilities, and the visible ones from those."""
        visible = _draw(hidden, generator) @ self.weights.T
        if self.gaussian:
            return _switch_on(torch.normal(visible, 1.0, generator=generator))
        return _switch_on(_draw(visible.sigmoid_(), generator))

    def update(self, batch: Tensor, rate: float, generator: torch.Generator, steps: int = 1) -> None:
        """Contrastive divergence. With many `steps`, it follows the gradient of the log-likelihood."""
        hidden = first = self.up(batch)
        for _ in range(steps):
            hidden = self.up(visible := self.gibbs(hidden, generator))
        self.weights.addmm_(
            torch.cat([batch, -visible]).T, torch.cat([first, hidden]), alpha=rate / len(batch)
        )

    def error(self, visible: Tensor) -> float:
        """The mean squared error of a reconstruction."""
        again = self.up(visible) @ self.weights.T
        return float(((again if self.gaussian else again.sigmoid_()) - visible)[:, :-1].square().mean())


class BeliefNetwork(Configurable):
    """A Gaussian machine under two binary ones. The sizes are by default the paper's for the modality."""

    hidden_size: Count | None = None
    top_sizes: Annotated[tuple[Count, ...], Bounds(min_length=1)] | None = None
    epochs: Count = 30
    batch_rows: Count = 32
    gaussian_rate: Positive = 0.004
    binary_rate: Positive = 0.02

    def train(self, train: Utterances, setup: Setup) -> list[np.ndarray]:
        """The weights of the two lower machines, and then of a top one for each size."""
        hidden, tops = SIZES[train.modality]
        data, lower = _with_ones(train.pool, setup.device), list[Rbm]()
        for gaussian in (True, False):
            lower.append(self._machine(data, self.hidden_size or hidden, gaussian, setup))
            data = lower[-1].up(data)
        top = [self._machine(data, size, False, setup) for size in sorted(set(self.top_sizes or tops))]
        return [machine.weights.cpu().numpy() for machine in lower + top]

    def _machine(self, data: Tensor, size: int, gaussian: bool, setup: Setup) -> Rbm:
        """From the cache, where any other run that would train the same finds it, or waits for it."""
        rate = self.gaussian_rate if gaussian else self.binary_rate
        plan = size, gaussian, rate, self.epochs, self.batch_rows, setup.seed
        rounding = data.device.type, torch.__version__, torch.get_num_threads()
        key = digest(data.cpu().numpy(), plan, rounding, fingerprint(pretrain))
        array = CachedArray(f"rbm/{key}.f32", np.float32, (data.shape[1], size + 1))
        array.write_once(lambda: pretrain(data, *plan).weights.cpu().numpy())
        return Rbm(torch.from_numpy(array.read()).to(data.device), gaussian)


def pretrain(data: Tensor, size: int, gaussian: bool, rate: float, epochs: int, rows: int, seed: int) -> Rbm:
    """A machine with `size` hidden units for `data` [rows, visible + 1]. It uses no global generator."""
    generator = torch.Generator(data.device).manual_seed(randomness.derived(seed, data.shape[1], size))
    machine = Rbm(data.new_zeros(data.shape[1], size + 1), gaussian)
    machine.weights[:-1, :-1].normal_(0, 0.01, generator=generator)
    before = machine.error(data)
    for _ in range(epochs):
        for batch in torch.randperm(len(data), generator=generator, device=data.device).split(rows):
            machine.update(data[batch], rate, generator)
        if not math.isfinite(machine.weights.sum()):
            break
    if not (after := machine.error(data)) < 2 * before + 0.01:
        setting = "gaussian_rate" if gaussian else "binary_rate"
        raise FloatingPointError(
            f"the reconstruction error rose from {before:.3g} to {after:.3g}. Lower {setting}"
        )
    return machine


def activations(weights: list[np.ndarray], x: np.ndarray, device: str) -> list[np.ndarray]:
    """Each top machine's hidden probabilities for `x` [rows, width], given what `BeliefNetwork` trained."""
    first, second, *tops = (
        Rbm(torch.tensor(each, device=device), gaussian=index == 0) for index, each in enumerate(weights)
    )
    units = second.up(first.up(_with_ones(x, device)))
    return [top.up(units)[:, :-1].cpu().numpy() for top in tops]


def _with_ones(x: np.ndarray, device: torch.device | str) -> Tensor:
    return torch.nn.functional.pad(torch.tensor(x, dtype=torch.float32, device=device), (0, 1), value=1)


def _draw(probabilities: Tensor, generator: torch.Generator) -> Tensor:
    return torch.empty_like(probabilities).uniform_(generator=generator).lt_(probabilities)


def _switch_on(states: Tensor) -> Tensor:
    states[:, -1] = 1
    return states
