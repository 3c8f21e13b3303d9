"""What front ends, temporal models and heads have in common."""

from typing import ClassVar

from torch import Tensor, nn

from lubench.kit import FRAME_RATE, Configurable

from .trainer import ParameterGroup


class Part(Configurable):
    """Builds one stage of a network. Its annotated class attributes are settings of the method."""

    #: Whether it builds `MixedPrecision` layers.
    supports_bfloat16: ClassVar[bool] = False
    #: The run's rows per second, which is set before `build`.
    frame_rate = float(FRAME_RATE)

    def parameter_groups(self, module: nn.Module) -> list[ParameterGroup]:
        """The parameters of `module`, which it built, that have their own learning rate or weight decay."""
        return []


class Identity(nn.Module):
    """A stage without layers."""

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return x
