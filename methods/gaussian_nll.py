from torch import Tensor

from lubench import Labels

from .neural.functionals import EgemapsFrontEnd
from .neural.heads import MultiTaskHead, Output
from .neural.method import NeuralMethod
from .neural.terms import gaussian_nll_loss


class GaussianNll(NeuralMethod):
    """A mean and a deviation, fitted to the single ratings by maximum likelihood."""

    name = "gaussian-nll"
    front_end = EgemapsFrontEnd()
    head = MultiTaskHead()

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return gaussian_nll_loss(output, labels)
