"""The part of an LSTM that goes frame by frame."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .common import Array, compiled, f32, inlined, u64


def _exp(value: Any) -> Any:
    """The exponential, in a form that is vectorised for float32."""


@overload(_exp, jit_options={"fastmath": {"contract"}, "forceinline": True})
def _compile_exp(value):  # type: ignore[no-untyped-def]
    def series(value):  # type: ignore[no-untyped-def]
        # Beyond this a gate is shut or open anyway, and its products would be slow subnormal numbers.
        value = f32(-30) if value < -30 else f32(30) if value > 30 else value
        power = np.rint(value * f32(1 / np.log(2)))
        r = value - power * f32(np.log(2))
        tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
        return (f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * tail))) * np.int32(
            (np.int32(power) + 127) << 23
        ).view(f32)

    return series if value == types.float32 else lambda value: np.exp(value)


@inlined
def _sigmoid(value: Any) -> Any:
    return f32(1) / (f32(1) + _exp(-value))


@inlined
def _tanh(value: Any) -> Any:
    return f32(2) * _sigmoid(value + value) - f32(1)


@inlined
def _four(x: Array, row: int, k: int) -> Any:
    return x[row, k], x[row, k + 1], x[row, k + 2], x[row, k + 3]


@inlined
def _add_four(total: Any, a: Any, b: Any) -> Any:
    return total + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@compiled
def _add_product(x: Array, matrix: Array, out: Array) -> None:
    """`out += x @ matrix`, for too few rows to repay a library's rearranging of the matrix.

    A block of five rows by four terms fills a processor's vector registers.
    """
    whole_rows, whole_terms = len(x) - len(x) % 5, len(matrix) - len(matrix) % 4
    for k in range(0, whole_terms, 4):
        m0, m1, m2, m3 = matrix[k], matrix[k + 1], matrix[k + 2], matrix[k + 3]
        for row in range(0, whole_rows, 5):
            x0, x1, x2 = _four(x, row, k), _four(x, row + 1, k), _four(x, row + 2, k)
            x3, x4 = _four(x, row + 3, k), _four(x, row + 4, k)
            out0, out1, out2, out3, out4 = out[row], out[row + 1], out[row + 2], out[row + 3], out[row + 4]
            for i in range(len(m0)):
                column = m0[i], m1[i], m2[i], m3[i]
                out0[i] = _add_four(out0[i], x0, column)
                out1[i] = _add_four(out1[i], x1, column)
                out2[i] = _add_four(out2[i], x2, column)
                out3[i] = _add_four(out3[i], x3, column)
                out4[i] = _add_four(out4[i], x4, column)
        for row in range(whole_rows, len(x)):
            x0, out0 = _four(x, row, k), out[row]
            for i in range(len(m0)):
                out0[i] = _add_four(out0[i], x0, (m0[i], m1[i], m2[i], m3[i]))
    for k in range(whole_terms, len(matrix)):
        for row in range(len(x)):
            for i in range(out.shape[1]):
                out[row, i] += x[row, k] * matrix[k, i]


@compiled
def lstm(gates: Array, matrix: Array, hidden: Array, cells: Array) -> None:
    """Fill `hidden` and `cells` [frames + 1, batch, size] from their first frame on.

    `gates` [frames, batch, 4 * size] has the inputs' terms, and gets the gates' values. `matrix` is the
    recurrent weights, transposed.
    """
    size = hidden.shape[2]
    for t in range(len(gates)):
        _add_product(hidden[t], matrix, gates[t])
        for row in range(gates.shape[1]):
            own = gates[t, row]
            opened, kept, candidate, shown = own[:size], own[size:], own[2 * size :], own[3 * size :]
            for i in range(2 * size):
                own[i] = _sigmoid(own[i])
            for i in range(size):
                candidate[i] = _tanh(candidate[i])
                cells[t + 1, row, i] = kept[i] * cells[t, row, i] + opened[i] * candidate[i]
            for i in range(size):
                shown[i] = _sigmoid(shown[i])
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
    """Write the gradients of the gates' inputs, and take those of the last state back to the first."""
    size, one = cells.shape[2], f32(1)
    for back in range(len(gates)):
        t = u64(len(gates) - 1 - back)
        for row in range(gates.shape[1]):
            own, out = gates[t, row], gates_grad[t, row]
            opened, kept, candidate, shown = own[:size], own[size:], own[2 * size :], own[3 * size :]
            opened_grad, kept_grad, candidate_grad, shown_grad = (
                out[:size],
                out[size:],
                out[2 * size :],
                out[3 * size :],
            )
            for i in range(size):
                total, squashed = grad[t, row, i] + hidden_grad[row, i], _tanh(cells[t + u64(1), row, i])
                shown_grad[i] = total * squashed * shown[i] * (one - shown[i])
                cell_grad[row, i] += total * shown[i] * (one - squashed * squashed)
                hidden_grad[row, i] = 0
            for i in range(size):
                total = cell_grad[row, i]
                opened_grad[i] = total * candidate[i] * opened[i] * (one - opened[i])
                kept_grad[i] = total * cells[t, row, i] * kept[i] * (one - kept[i])
                candidate_grad[i] = total * opened[i] * (one - candidate[i] * candidate[i])
                cell_grad[row, i] = total * kept[i]
        _add_product(gates_grad[t], weight, hidden_grad)
