"""The Bayes-by-Backprop head, with its passes vectorised."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lubench import LogUniform
from lubench.kit import Bounds, Count, NonNegative, Positive

from .batches import rows_in
from .devices import MixedPrecision, arrays
from .heads import MIN_SPREAD, Head, Output
from .layers import prelu
from .noise import normal
from .passes import Gaussian, affine, drawn_layer, two_layers
from .trainer import ParameterGroup

# Up to this many rows, drawing every layer's pre-activations costs less than drawing its weights.
_FEW_ROWS = 64


class BayesHead(Head):
    """An MLP with a Gaussian posterior over every weight. The spread is the deviation of its passes.

    The `windows` sampler draws new weights every `draw_seconds`, as published. The `fast` one gives each
    row exactly the same distribution, and changes only the correlation between rows.
    """

    supports_bfloat16 = True
    passes: Annotated[int, Bounds(ge=2)] = 30
    sampler: Literal["fast", "windows"] = "fast"
    draw_seconds: Positive = 2.0
    #: A length in rows, in place of `draw_seconds`.
    draw_frames: Count | None = None
    #: The paper's range suits its widths. A narrower head needs a wider one, or no signal gets through.
    mu_init: tuple[float, float] = (-0.1, 0.1)
    rho_init: tuple[float, float] = (-3.0, -2.0)
    #: The last layer mixes the targets. From the paper's `uniform` start it can become singular.
    output_init: Literal["uniform", "identity"] = "uniform"
    #: At 1, the complexity term can widen the posterior until its noise drowns the spread.
    complexity_weight: NonNegative = 1.0
    search_space = {"complexity_weight": LogUniform(0.001, 1)}

    def build(self, inputs: int, targets: int) -> nn.Module:
        sizes = (inputs, *self.head_sizes, targets, targets)
        window = None
        if self.sampler == "windows":
            window = self.draw_frames or rows_in(self.draw_seconds, self.frame_rate)
        layers = [BayesLinear(a, b, self.mu_init, self.rho_init) for a, b in pairwise(sizes)]
        if self.output_init == "identity":
            nn.init.eye_(layers[-1].mu)
        return BayesMlp(layers, self.passes, window, self.complexity_weight)

    def parameter_groups(self, module: nn.Module) -> list[ParameterGroup]:
        """Weight decay would draw rho towards 0, and so widen the posterior."""
        rhos = [layer.rho for layer in module.modules() if isinstance(layer, BayesLinear)]
        return [ParameterGroup(rhos, weight_decay=0)]

    def ignored(self) -> set[str]:
        if self.sampler == "fast":
            return {"draw_seconds", "draw_frames"}
        return {"draw_seconds"} if self.draw_frames else set()


class BayesLinear(nn.Module):
    """A linear layer's posterior, [outputs, inputs + 1]. The last column is the bias."""

    def __init__(
        self, inputs: int, outputs: int, mu_init: tuple[float, float], rho_init: tuple[float, float]
    ) -> None:
        super().__init__()
        self.mu = nn.Parameter(torch.empty(outputs, inputs + 1).uniform_(*sorted(mu_init)))
        self.rho = nn.Parameter(torch.empty(outputs, inputs + 1).uniform_(*sorted(rho_init)))


class BayesMlp(MixedPrecision):
    """Bayesian linear layers with a per-unit PReLU between them."""

    def __init__(
        self, layers: list[BayesLinear], passes: int, window: int | None, complexity_weight: float
    ) -> None:
        super().__init__()
        self.layers, self.passes, self.window = layers, passes, window
        self.complexity_weight = complexity_weight
        self.posteriors = nn.ModuleList(layers)
        self.slopes = nn.ParameterList(torch.full((len(layer.mu),), 0.25) for layer in layers[:-1])

    def forward(self, x: Tensor, noise: Sequence[Tensor] = ()) -> Output:
        """`x` is [rows, inputs]. `noise` may have `row_noise` for each of the rows, joined."""
        deviations: Sequence[Tensor] = ()
        complexity: Tensor | float = 0.0
        if self.training and x.is_cpu:
            deviations, terms = zip(
                *(_Posterior.apply(each.mu, each.rho) for each in self.layers), strict=True
            )
            complexity = torch.stack(terms).sum()
        elif self.training:
            complexity = self.complexity()
        passes = self.sample(x, deviations, noise)
        mean = passes.mean(0)
        spread = ((passes - mean).square().sum(0) / (self.passes - 1) + MIN_SPREAD**2).sqrt()
        if self.training:
            return Output(mean, spread, self.complexity_weight * complexity)
        x = affine(x, self.layers[0].mu)
        for slopes, layer in zip(self.slopes, self.layers[1:], strict=True):
            x = affine(prelu(x, slopes), layer.mu)
        return Output(x, spread)

    def complexity(self) -> Tensor:
        """KL(posterior, N(0, 1)), summed over all weights."""
        mu = torch.cat([layer.mu.flatten() for layer in self.layers])
        sigma = functional.softplus(torch.cat([layer.rho.flatten() for layer in self.layers]))
        return ((sigma.square() + mu.square() - 1) / 2 - sigma.log()).sum()

    def row_noise(self, rows: int) -> list[Tensor]:
        """What the `fast` sampler draws for a few rows: [passes, rows, outputs] for each layer."""
        return [normal(each.mu, (self.passes, rows, len(each.mu)), self.training) for each in self.layers]

    def sample(self, x: Tensor, deviations: Sequence[Tensor] = (), noise: Sequence[Tensor] = ()) -> Tensor:
        """[rows, inputs] -> [passes, rows, outputs]. The weights' `deviations` may be known already."""
        deviations = deviations or [functional.softplus(layer.rho) for layer in self.layers]
        first, *later = map(Gaussian, [layer.mu for layer in self.layers], deviations, strict=True)
        if self.window is not None:
            windows = []
            for part in x.split(self.window):
                part = drawn_layer(part, first, self.passes, self.training)
                for slopes, weights in zip(self.slopes, later, strict=True):
                    part = drawn_layer(prelu(part, slopes), weights, self.passes, self.training)
                windows.append(part)
            return torch.cat(windows, dim=1)

        # Given its input, a layer's pre-activations are independent Gaussians. The first layer's input is
        # the same in all passes, so their moments are computed once.
        start = _pre_activations(x, first)
        rows, width = start.mean.shape
        if noise or rows <= _FEW_ROWS:
            first_noise, *later_noise = noise or self.row_noise(rows)
            x = start.at(first_noise)
            for slopes, weights, own in zip(self.slopes, later, later_noise, strict=True):
                x = _pre_activations(prelu(x, slopes), weights).at(own)
            return x

        # Pass p reads the noise from row p on. Each row's passes are still independent, and so are each
        # pass's rows, for a thirtieth of the random numbers.
        shifted = normal(x, (rows + self.passes - 1, width), self.training).unfold(0, rows, 1).mT
        second, third, last = later
        second_noise, dtype = second.noise(self.passes, self.training), self.product_dtype(second.mean, rows)
        x = two_layers(
            start, shifted, self.slopes[0], second, second_noise, self.slopes[1], self._draw(third), dtype
        )
        return affine(prelu(x, self.slopes[2]), self._draw(last))

    def _draw(self, gaussian: Gaussian) -> Tensor:
        """One draw for each pass."""
        return gaussian.at(gaussian.noise(self.passes, self.training))


class _Posterior(torch.autograd.Function):
    """A layer's deviations and its part of the complexity, in one sweep over its weights on a CPU."""

    @staticmethod
    def forward(ctx: Any, mu: Tensor, rho: Tensor) -> tuple[Tensor, Tensor]:
        from .kernels import posterior

        sigma = torch.empty_like(rho)
        divergence = posterior.divergence(*arrays(mu, rho, sigma))
        ctx.save_for_backward(mu, rho, sigma)
        return sigma, mu.new_tensor(divergence)

    @staticmethod
    def backward(ctx: Any, sigma_grad: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        from .kernels import posterior

        mu, rho, sigma = ctx.saved_tensors
        rho_grad = torch.empty_like(rho)
        scalar, *rest = arrays(grad, sigma_grad.contiguous(), rho, sigma, rho_grad)
        posterior.divergence_backward(scalar[()], *rest)
        return grad * mu, rho_grad


def _pre_activations(x: Tensor, weights: Gaussian) -> Gaussian:
    """The distribution of a layer's pre-activations."""
    return Gaussian(affine(x, weights.mean), affine(x.square(), weights.deviation.square()).sqrt())
