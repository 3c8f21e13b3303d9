"""The network of every neural method: a front end, a temporal model and a head."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from .devices import send
from .lstm import PaddedLstm


class Network(nn.Module):
    """Maps padded sequences to the head's output, with one row per frame, or per clip.

    It keeps the `centre` and `deviation` by which a `Reader` standardises its input.
    """

    centre: Tensor
    deviation: Tensor

    def __init__(
        self, width: int, encoder: nn.Module, temporal: nn.Module, head: nn.Module, per_clip: bool
    ) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        # These are the names in stored weights, where any temporal model is `lstm`.
        self.encoder, self.lstm, self.head = encoder, temporal, head
        self.per_clip = per_clip

    def forward(self, x: Tensor, lengths: Tensor) -> Any:
        # x [batch, frames, width]; lengths [batch] stays on the CPU, so that nothing waits for a GPU.
        return self.head(self.rows(self.lstm(self.encoder(x, lengths), lengths), lengths))

    def consecutive(self, batches: Iterable[tuple[Tensor, Tensor]]) -> Iterator[Any]:
        """The outputs for one recording's sequences, in order, through which the LSTM's state is carried."""
        assert isinstance(self.lstm, PaddedLstm)
        state = None
        for x, lengths in batches:
            frames = self.rows(self.encoder(x, lengths), lengths)
            output, state = self.lstm.advance(frames[None], lengths.sum()[None], state)
            yield self.head(output[0])

    def rows(self, x: Tensor, lengths: Tensor) -> Tensor:
        """The head's input: the frames that are not padding, or each clip's mean of them."""
        if x.shape[1] == 1:
            return x.flatten(0, 1)
        if lengths.min() == x.shape[1]:
            return x.mean(1) if self.per_clip else x.flatten(0, 1)
        real = torch.arange(x.shape[1]) < lengths[:, None]
        if self.per_clip:
            mask = send(real.to(x.dtype), x.device)[..., None]
            return (x * mask).sum(1) / mask.sum(1)
        return x.flatten(0, 1).index_select(0, send(real.flatten().nonzero()[:, 0], x.device))
