from torch import Tensor

from lubench.labels import RATERS_FOR_T, Labels
from lubench.methods.neural.bayes import BayesHead
from lubench.methods.neural.heads import Output
from lubench.methods.neural.method import NeuralMethod
from lubench.methods.neural.terms import ccc_mean_loss, student_t_kl_loss
from lubench.methods.neural.waveform import WaveformFrontEnd


class StudentLabelUncertainty(NeuralMethod):
    """Label uncertainty: a Bayesian head that matches a Student-t over the raters."""

    name = "t-lu"
    min_raters = RATERS_FOR_T
    front_end = WaveformFrontEnd()
    head = BayesHead()

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return ccc_mean_loss(output, labels) + output.complexity + student_t_kl_loss(output, labels)
