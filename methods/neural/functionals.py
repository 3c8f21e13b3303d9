"""The eGeMAPS front end."""

from torch import nn

from lubench import Egemaps

from .front_end import FrontEnd
from .part import Identity


class EgemapsFrontEnd(FrontEnd):
    """openSMILE's 88 functionals, or the features that the corpus supplies, with no layers of its own."""

    feature = Egemaps()
    batchable = True

    def build(self, dropout: float) -> tuple[nn.Module, int]:
        return Identity(), self.feature.width
