"""The part of an LSTM that goes frame by frame."""

from typing import Any

import numpy as np

from .common import Array, compiled, f32, inlined, u64
from .elementary import sigmoid
from .vectors import LANES, filled, load, multiply_add, store


@inlined
def _sigmoid(value: Any) -> Any:
    # Below this a gate is shut anyway, and its products would be slow subnormal numbers.
    return sigmoid(f32(-30) if value < -30 else value)


@inlined
def _tanh(value: Any) -> Any:
    return f32(2) * _sigmoid(value + value) - f32(1)


@compiled
def _in_panels(matrix: Array) -> Array:
    """[terms, columns] -> [panels, terms, LANES], in the order in which `_multiply` reads it."""
    terms, columns = matrix.shape
    panels = np.zeros((-(-columns // LANES), terms, LANES), matrix.dtype)
    for panel in range(len(panels)):
        for term in range(terms):
            for lane in range(min(LANES, columns - panel * LANES)):
                panels[panel, term, lane] = matrix[term, panel * LANES + lane]
    return panels


@compiled
def _multiply(x: Array, panels: Array, out: Array, frame: int) -> None:
    """`out = x @ matrix`, padded to whole panels. A library would rearrange the matrix at every frame.

    The sums of five rows fill the vector registers. Where fewer are left, the last one is repeated.
    """
    (count, terms, _), last, width = panels.shape, len(x) - 1, out.shape[1]
    for turn in range(count):
        # Each frame starts with the panels that the one before left in the cache.
        panel = count - 1 - turn if frame % 2 else turn
        for a in range(0, len(x), 5):
            b, c, d, e = min(a + 1, last), min(a + 2, last), min(a + 3, last), min(a + 4, last)
            sum_a = sum_b = sum_c = sum_d = sum_e = filled(x.dtype.type(0))
            for term in range(terms):
                weights = load(panels, (panel * terms + term) * LANES)
                sum_a = multiply_add(filled(x[u64(a), u64(term)]), weights, sum_a)
                sum_b = multiply_add(filled(x[u64(b), u64(term)]), weights, sum_b)
                sum_c = multiply_add(filled(x[u64(c), u64(term)]), weights, sum_c)
                sum_d = multiply_add(filled(x[u64(d), u64(term)]), weights, sum_d)
                sum_e = multiply_add(filled(x[u64(e), u64(term)]), weights, sum_e)
            store(out, a * width + panel * LANES, sum_a)
            store(out, b * width + panel * LANES, sum_b)
            store(out, c * width + panel * LANES, sum_c)
            store(out, d * width + panel * LANES, sum_d)
            store(out, e * width + panel * LANES, sum_e)


@compiled
def lstm(gates: Array, weight: Array, hidden: Array, cells: Array) -> None:
    """Fill `hidden` and `cells` [frames + 1, batch, size] from their first frame on.

    `gates` [frames, batch, 4 * size] has the inputs' terms, and gets the gates' values.
    """
    (_, batch, size), panels = hidden.shape, _in_panels(weight.T)
    recurrent = np.empty((batch, len(panels) * LANES), gates.dtype)
    for t in range(len(gates)):
        _multiply(hidden[t], panels, recurrent, t)
        for row in range(batch):
            own = gates[t, row]
            opened, kept, candidate, shown = own[:size], own[size:], own[2 * size :], own[3 * size :]
            # One long loop does all four gates, since tanh(x) = 2 sigmoid(2 x) - 1.
            for i in range(4 * size):
                value = own[i] + recurrent[row, i]
                own[i] = _sigmoid(value + value if (i >= 2 * size) & (i < 3 * size) else value)
            for i in range(size):
                candidate[i] = f32(2) * candidate[i] - f32(1)
                cells[t + 1, row, i] = kept[i] * cells[t, row, i] + opened[i] * candidate[i]
            for i in range(size):
                hidden[t + 1, row, i] = shown[i] * _tanh(cells[t + 1, row, i])


@compiled
def lstm_backward(
    grad: Array,
    gates: Array,
    cells: Array,
    weight: Array,
    gates_grad: Array,
    hidden_grad: Array,
    cell_grad: Array,
) -> None:
    """Write `gates_grad` and the first `hidden_grad`, and take `cell_grad` back to the first frame."""
    (_, batch, size), panels, one = cells.shape, _in_panels(weight), f32(1)
    recurrent = np.zeros((batch, len(panels) * LANES), gates.dtype)
    for back in range(len(gates)):
        t = u64(len(gates) - 1 - back)
        for row in range(batch):
            own, out = gates[t, row], gates_grad[t, row]
            opened, kept, candidate, shown = own[:size], own[size:], own[2 * size :], own[3 * size :]
            opened_grad, kept_grad, candidate_grad, shown_grad = (
                out[:size],
                out[size:],
                out[2 * size :],
                out[3 * size :],
            )
            for i in range(size):
                total, squashed = grad[t, row, i] + recurrent[row, i], _tanh(cells[t + u64(1), row, i])
                shown_grad[i] = total * squashed * shown[i] * (one - shown[i])
                cell_grad[row, i] += total * shown[i] * (one - squashed * squashed)
            for i in range(size):
                total = cell_grad[row, i]
                opened_grad[i] = total * candidate[i] * opened[i] * (one - opened[i])
                kept_grad[i] = total * cells[t, row, i] * kept[i] * (one - kept[i])
                candidate_grad[i] = total * opened[i] * (one - candidate[i] * candidate[i])
                cell_grad[row, i] = total * kept[i]
        _multiply(gates_grad[t], panels, recurrent, back)
    for row in range(batch):
        for i in range(size):
            hidden_grad[row, i] = recurrent[row, i]
