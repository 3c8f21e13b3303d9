"""What front ends, temporal models and heads have in common."""

from typing import ClassVar

from torch import Tensor, nn

from lubench.kit import FRAME_RATE, Configurable, overridden_after

from .trainer import ParameterGroup


class Part(Configurable):
    """Builds one stage of a network. Its annotated class attributes are settings of the method."""

    #: Whether it builds `MixedPrecision` layers.
    supports_bfloat16: ClassVar[bool] = False
    #: Whether, in prediction, its module draws no random numbers and gives each sequence (a head: each row)
    #: values that depend on neither the padding nor the rest of the batch. It holds for this class's `build`.
    batchable: ClassVar[bool] = False
    #: The run's rows per second, which is set before `build`.
    frame_rate = float(FRAME_RATE)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if overridden_after(cls, "build", "batchable"):
            cls.batchable = False

    def parameter_groups(self, module: nn.Module) -> list[ParameterGroup]:
        """The parameters of `module`, which it built, that have their own learning rate or weight decay."""
        return []


class Identity(nn.Module):
    """A stage without layers."""

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return x
