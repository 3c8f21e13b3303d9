"""A front end takes a recording's features to one vector per frame, ahead of the temporal model."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import nn

from lubench import Feature

from .part import Part


class FrontEnd(Part, ABC):
    """A feature, standardised on the training data, and the layers that encode it."""

    feature: Feature
    #: Whether each of the feature's columns has its own mean and deviation.
    standardise_columns: ClassVar[bool] = True

    @abstractmethod
    def build(self, dropout: float) -> tuple[nn.Module, int]:
        """A module, and its output's width.

        The module maps [batch, frames, feature width] and the lengths [batch] to [batch, frames, width].
        """
