from torch import Tensor

from lubench import Labels

from .neural.functionals import EgemapsFrontEnd
from .neural.heads import Output, PlainHead
from .neural.method import NeuralMethod
from .neural.terms import ccc_mean_loss


class SingleTask(NeuralMethod):
    """Single-task learning: the mean from eGeMAPS (after Han et al. 2017)."""

    name = "stl"
    front_end = EgemapsFrontEnd()
    use_temporal = True
    head = PlainHead()

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return ccc_mean_loss(output, labels)
