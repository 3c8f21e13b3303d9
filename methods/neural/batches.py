"""Cutting recordings into sequences, and sequences into batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from lubench import Feature, Samples, Speech
from lubench.kit import shared, sharing_key

from .devices import memory_budget, send

_MOMENT_FRAMES = 1000
# Features of up to this size stay in the host's memory.
_KEPT_BYTES = 6 * 10**8


@dataclass(frozen=True)
class Segment:
    """Frames `start` to `stop` of a recording."""

    speech: Speech
    start: int
    stop: int


def rows_in(seconds: float, frame_rate: float) -> int:
    """The nearest whole number of rows, and at least one."""
    return max(round(seconds * frame_rate), 1)


def cut(feature: Feature, speech: Speech, frames: int | None) -> list[Segment]:
    """Consecutive segments of `frames` rows, the last one shorter. `None` keeps the recording whole."""
    rows = feature.rows(speech)
    return [Segment(speech, at, min(at + (frames or rows), rows)) for at in range(0, rows, frames or rows)]


class Reader:
    """Reads batches, and standardises them by the `moments`, which are a centre and a deviation.

    The features of `keep` are standardised once if they fit in memory, and later runs share them.
    """

    def __init__(
        self,
        feature: Feature,
        device: str,
        keep: Sequence[Speech] = (),
        moments: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        self.feature, self.device = feature, device
        given = moments or (torch.zeros(feature.width), torch.ones(feature.width))
        self.centre, self.deviation = (each.cpu().numpy() for each in given)
        self.kept: Tensor | None = None
        *starts, frames = accumulate(map(feature.rows, keep), initial=0)
        self.starts = dict(zip(keep, starts, strict=True))
        size = 4 * (frames + 1) * feature.width
        fits_device = size < memory_budget(device)
        # The waveform is large, and reading it costs little beside its convolutions.
        if keep and size < _KEPT_BYTES and not isinstance(feature, Samples):
            key = sharing_key(feature, keep, "standardised", self.centre, self.deviation)
            self.kept = shared(key, size, partial(self._load, frames, "cpu"))
            if fits_device:
                self.kept = self.kept.to(device)
        elif keep and fits_device:
            self.kept = self._load(frames, device)

    def __call__(self, segments: Sequence[Segment]) -> tuple[Tensor, Tensor]:
        """The segments' features, padded with 0 to [batch, frames, width], and their lengths (on the CPU)."""
        lengths = np.array([segment.stop - segment.start for segment in segments])
        offsets = np.arange(lengths.max())
        if self.kept is None:
            x = torch.zeros(len(segments), len(offsets), self.feature.width)
            for row, segment, length in zip(x.numpy(), segments, lengths, strict=True):
                self._read(segment, row[:length])
        else:
            first = np.array([[self.starts[segment.speech] + segment.start] for segment in segments])
            rows = np.where(offsets < lengths[:, None], first + offsets, len(self.kept) - 1)
            x = self.kept.index_select(0, send(torch.from_numpy(rows.ravel()), self.kept.device))
            x = x.view(*rows.shape, -1)
        return send(x, self.device) if x.is_cpu else x, torch.from_numpy(lengths)

    def _read(self, segment: Segment, out: np.ndarray) -> np.ndarray:
        np.subtract(self.feature(segment.speech, segment.start, segment.stop), self.centre, out=out)
        return np.divide(out, self.deviation, out=out)

    def _load(self, frames: int, device: str) -> Tensor:
        """The kept recordings' rows, and a last row of 0 for padding."""
        table = torch.empty(frames + 1, self.feature.width, device=device)
        table[-1] = 0
        for speech, start in self.starts.items():
            rows = self.feature.rows(speech)
            values = self._read(Segment(speech, 0, rows), np.empty((rows, self.feature.width), np.float32))
            table[start : start + rows] = torch.from_numpy(values)
        return table


def moments(feature: Feature, speeches: Sequence[Speech], per_column: bool) -> tuple[Tensor, Tensor]:
    """The feature's mean and deviation over `speeches`, both [width]. A constant's deviation counts as 1."""
    key = sharing_key(feature, speeches, "sums")
    sums = shared(key, 16 * feature.width, partial(_sums, feature, speeches))
    if not per_column:
        sums = np.broadcast_to(sums.mean(axis=1, keepdims=True), sums.shape)
    mean, square = sums / sum(map(feature.rows, speeches))
    variance = square - mean**2
    return torch.tensor(mean), torch.tensor(np.sqrt(np.where(variance > 1e-10 * square, variance, 1)))


def _sums(feature: Feature, speeches: Sequence[Speech]) -> np.ndarray:
    """Each column's sum, and its sum of squares."""
    sums = np.zeros((2, feature.width))
    for part in (segment for speech in speeches for segment in cut(feature, speech, _MOMENT_FRAMES)):
        values = feature(part.speech, part.start, part.stop).astype(np.float64)
        sums[0] += values.sum(0)
        sums[1] += np.einsum("ij,ij->j", values, values)
    return sums
