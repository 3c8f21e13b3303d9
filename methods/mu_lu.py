from torch import Tensor

from lubench.labels import RATERS_FOR_SPREAD, Labels
from lubench.methods.neural.bayes import BayesHead
from lubench.methods.neural.heads import Output
from lubench.methods.neural.method import NeuralMethod
from lubench.methods.neural.terms import ccc_mean_loss, gaussian_kl_loss
from lubench.methods.neural.waveform import WaveformFrontEnd


class GaussianLabelUncertainty(NeuralMethod):
    """Label uncertainty: a Bayesian head that matches a Gaussian over the raters."""

    name = "mu-lu"
    min_raters = RATERS_FOR_SPREAD
    front_end = WaveformFrontEnd()
    head = BayesHead()

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return ccc_mean_loss(output, labels) + output.complexity + gaussian_kl_loss(output, labels)
