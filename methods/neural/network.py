"""The network of every neural method: standardisation, a front end, an LSTM and a head."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.utils import rnn

from .devices import send
from .heads import Output


class Network(nn.Module):
    """Maps padded sequences to one output row per frame, or per clip."""

    centre: Tensor
    deviation: Tensor

    def __init__(
        self, width: int, encoder: nn.Module, lstm: nn.LSTM, head: nn.Module, per_clip: bool
    ) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.encoder, self.lstm, self.head, self.per_clip = encoder, lstm, head, per_clip

    def forward(self, x: Tensor, lengths: Tensor) -> Output:
        # x [batch, frames, width]; lengths [batch] stays on the CPU, so that nothing waits for a GPU.
        real = torch.arange(x.shape[1]) < lengths[:, None]
        mask = send(real.to(x.dtype), x.device)[..., None]
        x = self.encoder((x - self.centre).div_(self.deviation).mul_(mask), lengths)
        if self.lstm.bidirectional and not real.all():
            # The backward direction must start at each sequence's own end.
            packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
            x, _ = rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        else:
            # oneDNN rearranges the weights at every call, which a single step does not repay.
            with (
                torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
                if x.shape[1] == 1
                else nullcontext()
            ):
                x, _ = self.lstm(x)
        if self.per_clip:
            return self.head((x * mask).sum(1) / mask.sum(1))
        rows = send(real.flatten().nonzero()[:, 0], x.device)
        return self.head(x.flatten(0, 1).index_select(0, rows))
