from torch import Tensor

from lubench import Labels
from lubench.kit import RATERS_FOR_SPREAD, NonNegative

from .neural.functionals import EgemapsFrontEnd
from .neural.heads import MultiTaskHead, Output
from .neural.method import NeuralMethod
from .neural.terms import ccc_mean_loss, ccc_std_loss


class PerceptionUncertainty(NeuralMethod):
    """Multi-task learning: the mean and the spread from eGeMAPS (after Han et al. 2017)."""

    name = "mtl-pu"
    min_raters = RATERS_FOR_SPREAD
    front_end = EgemapsFrontEnd()
    use_temporal = True
    head = MultiTaskHead()
    spread_weight: NonNegative = 1.0

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return ccc_mean_loss(output, labels) + self.spread_weight * ccc_std_loss(output, labels)
