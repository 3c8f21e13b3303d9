from torch import Tensor

from lubench import Labels
from lubench.kit import RATERS_FOR_T

from .neural.bayes import BayesHead
from .neural.heads import Output
from .neural.method import NeuralMethod
from .neural.terms import ccc_mean_loss, student_t_kl_loss
from .neural.waveform import WaveformFrontEnd


class StudentLabelUncertainty(NeuralMethod):
    """Label uncertainty: a Bayesian head that matches a Student-t over the raters."""

    name = "t-lu"
    min_raters = RATERS_FOR_T
    front_end = WaveformFrontEnd()
    use_temporal = True
    head = BayesHead()

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return ccc_mean_loss(output, labels) + output.complexity + student_t_kl_loss(output, labels)
