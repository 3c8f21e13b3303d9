"""Arrays whose last axis has another length in each row, kept without padding.

The functions also take ordinary arrays, and return one wherever all rows are equally wide.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .parallel import batch_rows

Rows = slice | np.ndarray


@dataclass(frozen=True)
class Ragged:
    """Each entry of `starts` and `widths`, such as a row and target, is a run of the flat `values`."""

    values: np.ndarray
    starts: np.ndarray
    widths: np.ndarray

    def __getitem__(self, index: Any) -> Ragged:
        return Ragged(self.values, self.starts[index], self.widths[index])

    def __len__(self) -> int:
        return len(self.widths)


Array = np.ndarray | Ragged


def widths_of(array: Array) -> np.ndarray:
    """Each entry's length along the last axis."""
    return array.widths if isinstance(array, Ragged) else np.broadcast_to(array.shape[-1], array.shape[:-1])


def entries_of(array: Array) -> np.ndarray:
    """For each value of `flatten(array)`, the number of its entry."""
    widths = widths_of(array).ravel()
    return np.repeat(np.arange(len(widths)), widths)


def sums(array: Array) -> np.ndarray:
    """Each entry's sum, in float64."""
    if not isinstance(array, Ragged):
        # Several times faster than `sum` along a short axis.
        return np.einsum("...i->...", array, dtype=np.float64)
    return np.bincount(entries_of(array), flatten(array), array.widths.size).reshape(array.widths.shape)


def flatten(array: Array) -> np.ndarray:
    """The entries' values, one entry after another."""
    if not isinstance(array, Ragged):
        return array.ravel()
    widths = array.widths.ravel()
    positions = np.repeat(array.starts.ravel() - _starts(widths), widths)
    positions += np.arange(len(positions))
    return array.values[positions]


def unflattener(widths: np.ndarray) -> Callable[[np.ndarray], Array]:
    """The inverse of `flatten`, for entries of these widths. It does not copy."""
    widest = int(widths.max(initial=0))
    if widths.min(initial=widest) == widest:
        return lambda values: values.reshape(*widths.shape, widest)
    starts = _starts(widths.ravel()).reshape(widths.shape)
    return lambda values: Ragged(values, starts, widths)


def concatenate(arrays: Sequence[Array]) -> Array:
    """The rows of `arrays`, one after another."""
    plain = [array for array in arrays if not isinstance(array, Ragged)]
    if len(plain) < len(arrays):
        widths = np.concatenate([widths_of(array) for array in arrays])
    elif len({array.shape[-1] for array in plain}) == 1:
        return np.concatenate(plain)
    else:
        # Much faster than `widths_of` for each of many clips.
        widths = np.repeat([array.shape[-1] for array in plain], [len(array) for array in plain])
        widths = np.broadcast_to(widths, (*plain[0].shape[-2:0:-1], len(widths))).T
    return unflattener(widths)(np.concatenate([flatten(array) for array in arrays]))


def pad(array: Array, fill: float = 0) -> np.ndarray:
    """An ordinary array, as wide as the widest entry."""
    if not isinstance(array, Ragged):
        return array
    widest = int(array.widths.max(initial=1))
    if (array.widths == widest).all():
        return sliding_window_view(array.values, widest)[array.starts]
    padded = np.full((*array.widths.shape, widest), fill, array.values.dtype)
    padded[np.arange(widest) < array.widths[..., None]] = flatten(array)
    return padded


def by_width(array: Array) -> list[Rows]:
    """The rows of each width."""
    if not isinstance(array, Ragged):
        return [slice(None)]
    widths = array.widths.max(axis=tuple(range(1, array.widths.ndim)))
    order = np.argsort(widths, kind="stable")
    return list(np.split(order, np.flatnonzero(np.diff(widths[order])) + 1))


def row_batches(array: Array) -> list[Rows]:
    """The rows in batches of bounded size and of one width, so that none needs padding."""
    if not isinstance(array, Ragged):
        step = batch_rows(array[:1].size)
        return [slice(start, start + step) for start in range(0, len(array), step)]
    batches: list[Rows] = []
    for rows in by_width(array):
        assert isinstance(rows, np.ndarray)
        step = batch_rows(int(array.widths[rows[:1]].sum()))
        batches += [rows[start : start + step] for start in range(0, len(rows), step)]
    return batches


def row_order(batches: Sequence[Rows]) -> Rows:
    """The index that puts the joined results of `row_batches` back in the rows' order."""
    indices = [rows for rows in batches if isinstance(rows, np.ndarray)]
    return np.argsort(np.concatenate(indices), kind="stable") if indices else slice(None)


def _starts(widths: np.ndarray) -> np.ndarray:
    return np.cumsum(widths, dtype=np.int64) - widths
