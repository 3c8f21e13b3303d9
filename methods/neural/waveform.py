"""The waveform front end."""

import math
from itertools import repeat
from typing import Annotated, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lubench import Samples
from lubench.kit import FRAME_SAMPLES, Bounds, Count

from .convolution import ConvPool
from .devices import send
from .front_end import FrontEnd


class WaveformFrontEnd(FrontEnd):
    """Three times convolution, ReLU, max-pool and dropout over the raw audio.

    The `published` stack pools by 250, which does not divide a frame's 640 samples, so a feature's meaning
    rotates from frame to frame. The `aligned` stack (Tzirakis 2018) gives one step per frame.
    """

    feature = Samples()
    standardise_columns = False
    supports_bfloat16 = True
    stack: Literal["published", "aligned"] = "published"
    filters: tuple[Count, Count, Count] | None = None
    kernels: tuple[Count, Count, Count] = (8, 6, 6)
    #: "torch" is what the authors' code has. From it, a narrow stack can collapse to a single feature.
    conv_init: Literal["torch", "he"] = "torch"
    #: Prediction averages this many passes with dropout. 0 switches it off, which shifts the pooled features.
    dropout_passes: Annotated[int, Bounds(ge=0)] = 1

    def build(self, dropout: float) -> tuple[nn.Module, int]:
        filters, pools = {
            "published": ((50, 125, 125), (10, 5, 5)),
            "aligned": ((64, 128, 256), (10, 8, 8)),
        }[self.stack]
        stack = ConvStack(self.filters or filters, self.kernels, pools, dropout, self.dropout_passes)
        if self.conv_init == "he":
            for name, parameter in stack.named_parameters():
                initialise = nn.init.zeros_ if name.endswith("bias") else nn.init.kaiming_normal_
                initialise(parameter)
        return stack, stack.width


class ConvStack(nn.Module):
    """Convolutions over whole sequences, with the time-major result cut back into frames."""

    def __init__(
        self,
        filters: tuple[int, ...],
        kernels: tuple[int, ...],
        pools: tuple[int, ...],
        dropout: float,
        passes: int = 0,
    ) -> None:
        super().__init__()
        self.layers = nn.Sequential(*map(ConvPool, (1, *filters), filters, kernels, pools, repeat(dropout)))
        self.dropout, self.passes = dropout, passes if dropout else 0
        stride = math.prod(pools)
        # The pooling grid meets a frame boundary once in this many frames.
        self.period = stride // math.gcd(stride, FRAME_SAMPLES)
        self.values = self.period * FRAME_SAMPLES // stride * filters[-1]
        self.width = -(-self.values // self.period)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        # x [batch, frames, 640], lengths [batch] on the CPU -> [batch, frames, width]
        frames = x.shape[1]
        x = functional.pad(x, (0, 0, 0, -frames % self.period))
        periods = -(-lengths // self.period)
        needed = torch.arange(x.shape[1]) < self.period * periods[:, None]
        if needed.all():
            return self._encode(x)[:, :frames]
        # Ragged batches are laid end to end, so that no work goes into padding. The few milliseconds at
        # each end then see a neighbour in place of zeros.
        index = send(needed.flatten().nonzero()[:, 0], x.device)
        packed = self._encode(x.flatten(0, 1).index_select(0, index)[None])[0]
        encoded = packed.new_zeros(needed.numel(), self.width).index_copy(0, index, packed)
        return encoded.view(len(x), -1, self.width)[:, :frames]

    def _encode(self, x: Tensor) -> Tensor:
        batch, frames = x.shape[:2]
        x = x.reshape(batch, -1, 1)
        x = self._averaged(x) if self.passes and not self.training else self.layers(x)
        # With some filter counts a period's values do not divide among its frames; zeros make up the rest.
        x = functional.pad(x.reshape(batch, -1, self.values), (0, -self.values % self.period))
        return x.view(batch, frames, self.width)

    def _averaged(self, x: Tensor) -> Tensor:
        """The features' mean under dropout. A max-pool raises it above their value without dropout."""
        first, second, third = self.layers
        passes = (third(second(first(x, self.dropout), self.dropout)) for _ in range(self.passes))
        return sum(passes, x.new_zeros(())) / self.passes
