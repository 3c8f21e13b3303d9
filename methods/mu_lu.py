from torch import Tensor

from lubench import Labels
from lubench.kit import RATERS_FOR_SPREAD

from .neural.bayes import BayesHead
from .neural.heads import Output
from .neural.method import NeuralMethod
from .neural.terms import ccc_mean_loss, gaussian_kl_loss
from .neural.waveform import WaveformFrontEnd


class GaussianLabelUncertainty(NeuralMethod):
    """Label uncertainty: a Bayesian head that matches a Gaussian over the raters."""

    name = "mu-lu"
    min_raters = RATERS_FOR_SPREAD
    front_end = WaveformFrontEnd()
    use_temporal = True
    head = BayesHead()

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return ccc_mean_loss(output, labels) + output.complexity + gaussian_kl_loss(output, labels)
