from torch import Tensor

from lubench import Labels

from .neural.bayes import BayesHead
from .neural.heads import Output
from .neural.method import NeuralMethod
from .neural.terms import ccc_mean_loss
from .neural.waveform import WaveformFrontEnd


class ModelUncertainty(NeuralMethod):
    """Model uncertainty: a Bayesian head that is trained on the mean alone."""

    name = "mu"
    front_end = WaveformFrontEnd()
    use_temporal = True
    head = BayesHead()

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return ccc_mean_loss(output, labels) + output.complexity
