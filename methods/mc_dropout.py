from typing import Annotated

from torch import Tensor, nn
from torch.nn.functional import dropout

from lubench import Gaussian
from lubench.kit import Bounds, Probability

from .gaussian_nll import GaussianNll
from .neural.heads import Head, Output, hidden_layers, positive


class DropoutHead(Head):
    """An MLP for a mean and a spread, whose dropout stays on in prediction."""

    passes: Annotated[int, Bounds(ge=2)] = 30
    head_dropout: Probability = 0.2

    def build(self, inputs: int, targets: int) -> nn.Module:
        return _Sampled((inputs, *self.head_sizes), targets, self.passes, self.head_dropout)


class McDropout(GaussianNll):
    """Monte Carlo dropout: `gaussian-nll`, whose distribution adds the variance between dropout passes."""

    name = "mc-dropout"
    head = DropoutHead()  # type: ignore[assignment]


class _Sampled(nn.Module):
    def __init__(self, sizes: tuple[int, ...], targets: int, passes: int, rate: float) -> None:
        super().__init__()
        self.hidden, self.last = hidden_layers(sizes), nn.Linear(sizes[-1], 2 * targets)
        self.passes, self.rate = passes, rate

    def forward(self, x: Tensor) -> Output:
        for layer in self.hidden:
            x = layer(x)
            if isinstance(layer, nn.PReLU):
                # The passes share the work before the first dropout.
                x = dropout(
                    x if self.training or layer is not self.hidden[1] else x.repeat(self.passes, 1), self.rate
                )
        mean, spread = self.last(x).chunk(2, dim=1)
        if self.training:
            return Output(mean, positive(spread))
        means, variances = (
            each.unflatten(0, (self.passes, -1)) for each in (mean, positive(spread).square())
        )
        mean, raters = means.mean(0), variances.mean(0)
        return Output(
            mean,
            raters.sqrt(),
            family=Gaussian,
            parameters={"loc": mean, "scale": (raters + means.var(0)).sqrt()},
        )
