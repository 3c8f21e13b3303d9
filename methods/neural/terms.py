"""The terms of the losses. Each is averaged over the targets, and skips rows with too few raters."""

from torch import Tensor

from lubench import Labels
from lubench.kit import RATERS_FOR_SPREAD, RATERS_FOR_T
from lubench.losses import gaussian_kl, student_t_kl
from lubench.metrics import ccc_terms

from .heads import Output


def ccc_mean_loss(output: Output, labels: Labels) -> Tensor:
    """1 - CCC between the raters' mean and the predicted mean."""
    return _ccc_loss(labels.mean, output.mean, labels.count >= 1)


def ccc_std_loss(output: Output, labels: Labels) -> Tensor:
    """1 - CCC between the raters' spread and the predicted spread."""
    return _ccc_loss(labels.spread, _spread(output), labels.count >= RATERS_FOR_SPREAD)


def gaussian_kl_loss(output: Output, labels: Labels) -> Tensor:
    """The KL divergence from a Gaussian over the raters to the predicted Gaussian."""
    divergence = gaussian_kl(labels.mean, labels.floored_spread, output.mean, _spread(output))
    return labels.average(divergence, RATERS_FOR_SPREAD).mean()


def student_t_kl_loss(output: Output, labels: Labels) -> Tensor:
    """The KL divergence from a Student-t, with as many degrees of freedom as raters, to the prediction."""
    nu = labels.count.clip(min=RATERS_FOR_T)
    divergence = student_t_kl(labels.mean, labels.floored_spread, nu, output.mean, _spread(output))
    return labels.average(divergence, RATERS_FOR_T).mean()


def gaussian_nll_loss(output: Output, labels: Labels) -> Tensor:
    """The negative log-likelihood of the single ratings under the predicted Gaussian, less a constant."""
    mean, spread = output.mean[..., None], _spread(output)[..., None]
    return labels.average(spread.log() + ((labels.ratings - mean) / spread).square() / 2).mean()


def _ccc_loss(truth: Tensor, prediction: Tensor, mask: Tensor) -> Tensor:
    numerator, denominator = ccc_terms(truth, prediction, mask)
    return (1 - numerator / denominator.clip(min=1e-12)).mean()


def _spread(output: Output) -> Tensor:
    if output.spread is None:
        raise TypeError("this loss needs a head that predicts a spread: MultiTaskHead or BayesHead")
    return output.spread
