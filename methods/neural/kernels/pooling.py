"""Max-pooling with its ReLU and dropout, and the sparse gradients of the convolution before it."""

import numpy as np

from .common import Array, compiled, inlined, u64, widen
from .vectors import LANES, filled, load, multiply_add, store, where_greater

# The pooled steps whose inputs stay in the first-level cache.
_STEPS = 32


@inlined
def _finish_step(
    step: int, best: Array, place: Array, bias: Array, levels: Array, least: int, out: Array, winners: Array
) -> None:
    zero = out.dtype.type(0)
    for i in range(len(bias)):
        value = best[i] + bias[i]
        out[step, i] = zero if (value <= zero) | (levels[step, i] < least) else value
        winners[step, i] = np.int32(place[i])


@compiled
def pool(x: Array, bias: Array, levels: Array, least: int, out: Array, winners: Array) -> None:
    """Max-pool `x` [steps, pool, filters or more], add the bias, and apply the ReLU and dropout.

    An output is dropped if its random level is under `least`. `winners` gets each maximum's place.
    """
    best, place = np.empty(x.shape[2], out.dtype), np.empty(x.shape[2], np.int32)
    for step in range(len(out)):
        for time in range(x.shape[1]):
            for i in range(len(best)):
                value, old, old_place = widen(x[step, time, i]), best[i], place[i]
                wins = (time == 0) | (value > old)
                best[i], place[i] = (value if wins else old), (np.int32(time) if wins else old_place)
        _finish_step(step, best, place, bias, levels, least, out, winners)


@compiled
def convolve_and_pool(
    x: Array,
    weight: Array,
    taps: tuple[int, ...],
    bias: Array,
    levels: Array,
    least: int,
    out: Array,
    winners: Array,
) -> None:
    """`pool` after the convolution of one padded channel `x` with `weight` [kernel, whole vectors].

    `taps` has an entry for each row of `weight`. Its length is part of its type, which unrolls that loop.
    """
    width, zero = weight.shape[1], filled(x.dtype.type(0))
    best, place = np.empty(width, x.dtype), np.empty(width, x.dtype)
    size = (len(x) - len(taps) + 1) // len(out)
    for step in range(len(out)):
        for first in range(0, width, LANES):
            maximum, winner = filled(x.dtype.type(-np.inf)), zero
            for time in range(size):
                value = zero
                for tap in range(len(taps)):
                    sample = filled(x[u64(step * size + time + tap)])
                    value = multiply_add(sample, load(weight, tap * width + first), value)
                winner = where_greater(value, maximum, filled(x.dtype.type(time)), winner)
                # In this order, weights that are not numbers give no number either.
                maximum = where_greater(maximum, value, maximum, value)
            store(best, first, maximum)
            store(place, first, winner)
        _finish_step(step, best, place, bias, levels, least, out, winners)


@inlined
def _add_rows(
    target: Array, at: int, size: int, source: Array, starts: Array, factors: Array, count: int
) -> None:
    """Add `count` stretches of `source`, each times its factor, to `target[at : at + size]`.

    They go four at a time, so `starts` and `factors` need three spare entries.
    """
    for spare in range(count, count + 3):
        starts[spare], factors[spare] = 0, 0
    for n in range(0, count, 4):
        a, b, c, d = starts[n], starts[n + 1], starts[n + 2], starts[n + 3]
        p, q, r, s = factors[n], factors[n + 1], factors[n + 2], factors[n + 3]
        # Unsigned indices need no test for wrapping around, which would keep the loop from vectors.
        for i in range(u64(size)):
            target[u64(at) + i] += (
                p * source[a + i] + q * source[b + i] + r * source[c + i] + s * source[d + i]
            )


@compiled
def convolution_backward(
    grad: Array,
    out: Array,
    winners: Array,
    x: Array,
    weight: Array,
    pool: int,
    before: int,
    x_grad: Array,
    weight_grad: Array,
    bias_grad: Array,
) -> None:
    """Add up the gradients of one sequence `x` [time, inputs], through its outputs that are not 0.

    `weight` is [filters, kernel * inputs], padded with zeros. The convolution has `before` times of padding
    ahead of `x`. An empty `x_grad` is not computed.
    """
    (filters, span), inputs = weight.shape, x.shape[1]
    values, values_grad = x.ravel(), x_grad.ravel()
    weights, weights_grad = weight.ravel(), weight_grad.ravel()
    seen = np.empty(_STEPS * pool * inputs + span, x.dtype)
    seen_grad = np.empty_like(seen)
    starts, factors = np.empty(max(_STEPS, filters) + 3, u64), np.empty(max(_STEPS, filters) + 3, x.dtype)
    live, counts = np.empty(filters + 1, u64), np.empty(pool, np.int64)
    rows, rows_factors = np.empty((pool, filters + 3), u64), np.empty((pool, filters + 3), x.dtype)
    for first in range(0, len(grad), _STEPS):
        last, offset = min(first + _STEPS, len(grad)), (first * pool - before) * inputs
        low, high = max(-offset, 0), min(len(seen), len(values) - offset)
        seen[:low], seen[high:] = 0, 0
        into, source = seen[low:high], values[offset + low : offset + high]
        for i in range(len(into)):
            into[i] = source[i]

        for step in range(first, last):
            for f in range(filters):
                own = grad[step, f]
                bias_grad[f] += own if out[step, f] > 0 else x.dtype.type(0)
        for f in range(filters):
            count = 0
            for step in range(u64(first), u64(last)):
                # Every entry is written and only some are kept, since a branch would be mispredicted.
                starts[u64(count)] = ((np.int64(step) - first) * pool + winners[step, f]) * inputs
                factors[u64(count)] = grad[step, f]
                count += out[step, f] > 0
            _add_rows(weights_grad, f * span, span, seen, starts, factors, count)
        if not len(values_grad):
            continue

        seen_grad[:] = 0
        for step in range(first, last):
            count = 0
            for f in range(filters):
                live[u64(count)] = f
                count += out[step, f] > 0
            counts[:] = 0
            for n in range(count):
                own, time = live[n], winners[step, live[n]]
                rows[time, counts[time]] = own * u64(span)
                rows_factors[time, counts[time]] = grad[step, own]
                counts[time] += 1
            for time in range(pool):
                at = ((step - first) * pool + time) * inputs
                _add_rows(seen_grad, at, span, weights, rows[time], rows_factors[time], counts[time])
        into, source = values_grad[offset + low : offset + high], seen_grad[low:high]
        for i in range(len(into)):
            into[i] += source[i]
