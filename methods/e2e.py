from torch import Tensor

from lubench.labels import Labels
from lubench.methods.neural.heads import Output, PlainHead
from lubench.methods.neural.method import NeuralMethod
from lubench.methods.neural.terms import ccc_mean_loss
from lubench.methods.neural.waveform import WaveformFrontEnd


class EndToEnd(NeuralMethod):
    """End to end: the mean from the waveform, with no uncertainty."""

    name = "e2e"
    front_end = WaveformFrontEnd()
    head = PlainHead()

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return ccc_mean_loss(output, labels)
