"""Temporal models, which carry context from frame to frame between the front end and the head."""

from abc import ABC, abstractmethod

from torch import nn

from lubench.kit import Count

from .lstm import PaddedLstm
from .part import Identity, Part


class TemporalModel(Part, ABC):
    """Subclass it and write `build`. A method takes it as `temporal_model = MyModel()`."""

    @abstractmethod
    def build(self, inputs: int, dropout: float) -> tuple[nn.Module, int]:
        """A module, and its output's width.

        The module maps [batch, frames, inputs] and the lengths [batch] to [batch, frames, width].
        """

    def has_dropout(self) -> bool:
        """Whether the setting `dropout` may affect it."""
        return True


class NoTemporalModel(TemporalModel):
    """The head gets the front end's output as it is."""

    batchable = True

    def build(self, inputs: int, dropout: float) -> tuple[nn.Module, int]:
        return Identity(), inputs

    def has_dropout(self) -> bool:
        return False


class Lstm(TemporalModel):
    """An LSTM with dropout between its layers, as in `temporal_model = Lstm(lstm_size=64)`."""

    batchable = True
    lstm_size: Count = 256
    lstm_layers: Count = 2
    bidirectional: bool = False
    #: Whether prediction goes on from the state of the recording's previous sequence. It needs one direction.
    carry_state: bool = True

    def build(self, inputs: int, dropout: float) -> tuple[nn.Module, int]:
        lstm = PaddedLstm(
            inputs,
            self.lstm_size,
            self.lstm_layers,
            batch_first=True,
            dropout=dropout if self.has_dropout() else 0,
            bidirectional=self.bidirectional,
        )
        return lstm, self.lstm_size * (2 if self.bidirectional else 1)

    def has_dropout(self) -> bool:
        return self.lstm_layers > 1
