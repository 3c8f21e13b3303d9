from torch import Tensor

from lubench.labels import Labels
from lubench.methods.neural.bayes import BayesHead
from lubench.methods.neural.heads import Output
from lubench.methods.neural.method import NeuralMethod
from lubench.methods.neural.terms import ccc_mean_loss
from lubench.methods.neural.waveform import WaveformFrontEnd


class ModelUncertainty(NeuralMethod):
    """Model uncertainty: a Bayesian head that is trained on the mean alone."""

    name = "mu"
    front_end = WaveformFrontEnd()
    head = BayesHead()

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return ccc_mean_loss(output, labels) + output.complexity
