"""An LSTM over padded sequences, computed one layer and one direction at a time."""

from typing import Any

import torch
from torch import Tensor, nn

from lubench.kit import linear

from .devices import arrays, send
from .noise import dropout

#: One layer's hidden and cell state, each [batch, size].
LayerState = tuple[Tensor, Tensor]
# Larger batches are left to torch's own LSTM, which can share them among threads.
_FEW_SEQUENCES = 64


class PaddedLstm(nn.LSTM):
    """`nn.LSTM` with `batch_first`, whose backward direction starts at each sequence's own end.

    Between its own layers, cuDNN draws dropout masks from a state that no checkpoint can hold. Here they
    follow from torch's generator, so that a resumed run has the same ones.
    """

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:  # type: ignore[override]
        # x [batch, frames, inputs], lengths [batch] on the CPU
        return self.advance(x, lengths)[0]

    def advance(
        self, x: Tensor, lengths: Tensor, state: list[LayerState] | None = None
    ) -> tuple[Tensor, list[LayerState]]:
        """The output from `state` on, and the state from which the next sequences go on.

        That is the state after any padding, so only a recording's last sequence may be padded. A backward
        direction has no state to carry: it starts from 0 at the end of every sequence.
        """
        x, weights, reached = x.transpose(0, 1).contiguous(), iter(self.all_weights), []
        for layer in range(self.num_layers):
            if layer:
                x = dropout(x, self.dropout, self.training)
            output, last = self._one_direction(x, next(weights), state[layer] if state else None)
            if self.bidirectional:
                backwards, _ = self._one_direction(_reverse(x, lengths), next(weights), None)
                output = torch.cat([output, _reverse(backwards, lengths)], dim=-1)
            x = output
            reached.append(last)
        return x.transpose(0, 1), reached

    def flatten_parameters(self) -> None:
        """cuDNN needs the weights of each call in a buffer of their own. `to(device)` calls this."""
        for weights in self.all_weights:
            if weights[0].is_cuda:
                single = nn.LSTM(weights[0].shape[1], self.hidden_size, device="meta")
                single.weight_ih_l0, single.weight_hh_l0, single.bias_ih_l0, single.bias_hh_l0 = weights
                single.flatten_parameters()

    def _one_direction(
        self, x: Tensor, weights: list[nn.Parameter], state: LayerState | None
    ) -> tuple[Tensor, LayerState]:
        # x [frames, batch, inputs]
        if len(x) == 1 and state is None:
            return _first_step(x[0], weights)
        start = state or (x.new_zeros(x.shape[1], self.hidden_size),) * 2
        if x.is_cpu and self.training and x.shape[1] <= _FEW_SEQUENCES:
            input_weight, recurrent_weight, input_bias, recurrent_bias = weights
            gates = linear(x, input_weight, input_bias + recurrent_bias)
            output, cell = _Recurrence.apply(gates, recurrent_weight, *start)
            return output, (output[-1], cell)
        output, hidden, cell = torch.lstm(
            x,
            [each[None] for each in start],
            tuple(weights),
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=self.training,
            bidirectional=False,
            batch_first=False,
        )
        return output, (hidden[0], cell[0])


class _Recurrence(torch.autograd.Function):
    """Only what must go frame by frame. The weights' gradients are then one product over all frames."""

    @staticmethod
    def forward(ctx: Any, terms: Tensor, weight: Tensor, *start: Tensor) -> tuple[Tensor, Tensor]:
        from .kernels import recurrence

        # terms [frames, batch, 4 * size] -> the output [frames, batch, size], and the last cell state
        gates = terms.detach()
        hidden, cells = (each.new_empty(len(terms) + 1, *each.shape) for each in start)
        hidden[0], cells[0] = start
        recurrence.lstm(*arrays(gates, weight, hidden, cells))
        ctx.save_for_backward(gates, weight, hidden, cells)
        return hidden[1:], cells[-1]

    @staticmethod
    def backward(ctx: Any, grad: Tensor, last_cell_grad: Tensor) -> tuple[Tensor, ...]:
        from .kernels import recurrence

        gates, weight, hidden, cells = ctx.saved_tensors
        gates_grad, hidden_grad = torch.empty_like(gates), torch.empty_like(hidden[0])
        cell_grad = last_cell_grad.clone(memory_format=torch.contiguous_format)
        recurrence.lstm_backward(
            *arrays(grad.contiguous(), gates, cells, weight, gates_grad, hidden_grad, cell_grad)
        )
        weight_grad = linear(hidden[:-1].flatten(0, 1).T, gates_grad.flatten(0, 1).T).T
        return gates_grad, weight_grad, hidden_grad, cell_grad


def _first_step(x: Tensor, weights: list[nn.Parameter]) -> tuple[Tensor, LayerState]:
    """From a state of 0, the forget gate and the recurrent weights have no effect.

    Those weights get no gradient, so the optimiser skips them.
    """
    input_weight, _, input_bias, recurrent_bias = weights
    input_gate, _, candidate, output_gate = linear(x, input_weight, input_bias + recurrent_bias).chunk(4, -1)
    cell = input_gate.sigmoid() * candidate.tanh()
    hidden = output_gate.sigmoid() * cell.tanh()
    return hidden[None], (hidden, cell)


def _reverse(x: Tensor, lengths: Tensor) -> Tensor:
    """Each sequence of `x` [frames, batch, width] backwards, with its padding still at the end."""
    frames, batch = x.shape[:2]
    if lengths.min() == frames:
        return x.flip(0)
    times = (lengths - 1 - torch.arange(frames)[:, None]) % frames
    rows = times * batch + torch.arange(batch)
    return x.flatten(0, 1).index_select(0, send(rows.flatten(), x.device)).view(x.shape)
