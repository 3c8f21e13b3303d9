import math

from torch import Tensor, nn
from torch.nn.functional import softplus

from lubench import Labels, StudentT
from lubench.kit import RATERS_FOR_SPREAD, NonNegative

from .neural.functionals import EgemapsFrontEnd
from .neural.heads import Head, Output, hidden_layers
from .neural.method import NeuralMethod

# Keeps the variances finite, and the Student-t's degrees of freedom above 2.
_LEAST = 1e-3


class EvidentialHead(Head):
    """A normal-inverse-gamma prior over the raters' mean and variance."""

    batchable = True

    def build(self, inputs: int, targets: int) -> nn.Module:
        return _Evidence((inputs, *self.head_sizes), targets)


class Evidential(NeuralMethod):
    """Evidential regression, which parts rater from model uncertainty (after Wu, Zhang and Woodland 2023)."""

    name = "evidential"
    min_raters = RATERS_FOR_SPREAD
    front_end = EgemapsFrontEnd()
    head = EvidentialHead()
    evidence_weight: NonNegative = 0.1

    def loss(self, output: Output, labels: Labels) -> Tensor:
        assert output.spread is not None
        loc, scale, df = (output.parameters[name] for name in ("loc", "scale", "df"))
        log_density = _student_t_log_density(labels.ratings, loc[..., None], scale[..., None], df[..., None])
        # An error costs more the surer the prediction is.
        certainty = (df - 2) / (df * scale.square())
        errors = labels.average(certainty * (labels.mean - loc).abs())
        errors += labels.average(
            certainty * (labels.spread.square() - output.spread.square()).abs(), RATERS_FOR_SPREAD
        )
        return (self.evidence_weight * errors - labels.average(log_density)).mean()


def _student_t_log_density(x: Tensor, loc: Tensor, scale: Tensor, df: Tensor) -> Tensor:
    """torch's `StudentT` checks `df` even without `validate_args`, and that waits for a GPU."""
    half, next_half = df / 2, (df + 1) / 2
    log_normaliser = scale.log() + df.log() / 2 + math.log(math.pi) / 2 + half.lgamma() - next_half.lgamma()
    return -next_half * (((x - loc) / scale).square() / df).log1p() - log_normaliser


class _Evidence(nn.Module):
    def __init__(self, sizes: tuple[int, ...], targets: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(hidden_layers(sizes), nn.Linear(sizes[-1], 4 * targets))

    def forward(self, x: Tensor) -> Output:
        gamma, *raw = self.layers(x).chunk(4, dim=1)
        # The shifts start the spread near 0.2, as in the other heads.
        nu, alpha, beta = (
            softplus(raw[0]) + _LEAST,
            softplus(raw[1] + 1) + 1 + _LEAST,
            softplus(raw[2] - 3) + 1e-8,
        )
        scale = (beta * (1 + nu) / (nu * alpha)).sqrt()
        parameters = {"loc": gamma, "scale": scale, "df": 2 * alpha}
        return Output(gamma, (beta / (alpha - 1)).sqrt(), family=StudentT, parameters=parameters)
