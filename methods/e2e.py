from torch import Tensor

from lubench import Labels

from .neural.heads import Output, PlainHead
from .neural.method import NeuralMethod
from .neural.terms import ccc_mean_loss
from .neural.waveform import WaveformFrontEnd


class EndToEnd(NeuralMethod):
    """End to end: the mean from the waveform, with no uncertainty."""

    name = "e2e"
    front_end = WaveformFrontEnd()
    use_temporal = True
    head = PlainHead()

    def loss(self, output: Output, labels: Labels) -> Tensor:
        return ccc_mean_loss(output, labels)
