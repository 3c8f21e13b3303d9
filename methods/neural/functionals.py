"""The eGeMAPS front end."""

from torch import Tensor, nn

from lubench import Egemaps

from .front_end import FrontEnd


class EgemapsFrontEnd(FrontEnd):
    """openSMILE's 88 functionals, fed straight to the LSTM."""

    feature = Egemaps()

    def build(self, dropout: float) -> tuple[nn.Module, int]:
        return _Unchanged(), self.feature.width


class _Unchanged(nn.Module):
    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return x
