"""Cutting recordings into sequences, and sequences into batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from lubench import Feature, Speech

from .devices import memory_budget, send

_MOMENT_FRAMES = 1000
# With one row to a recording, opening its file costs more than a step, so this much stays in memory.
_POOLED_BYTES = 6 * 10**8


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
    """Reads batches from the cache, or from the device if the features of `keep` fit on it."""

    def __init__(self, feature: Feature, device: str, keep: Sequence[Speech] = ()) -> None:
        self.feature, self.device, self.kept = feature, device, None
        *starts, frames = accumulate(map(feature.rows, keep), initial=0)
        budget = max(memory_budget(device), _POOLED_BYTES if feature.per_clip else 0)
        if keep and 4 * frames * feature.width < budget:
            self.starts = dict(zip(keep, starts, strict=True))
            # The last row stays 0, for padding.
            self.kept = torch.zeros(frames + 1, feature.width, device=device)
            for speech, start in self.starts.items():
                self.kept[start : start + feature.rows(speech)] = torch.from_numpy(feature(speech))

    def __call__(self, segments: Sequence[Segment]) -> tuple[Tensor, Tensor]:
        """The segments' features, padded to [batch, frames, width], and their lengths (on the CPU)."""
        lengths = [segment.stop - segment.start for segment in segments]
        if self.kept is not None:
            first = np.array([[self.starts[segment.speech] + segment.start] for segment in segments])
            offsets = np.arange(max(lengths))
            rows = np.where(offsets < np.array(lengths)[:, None], first + offsets, len(self.kept) - 1)
            return self.kept[send(torch.from_numpy(rows), self.device)], torch.tensor(lengths)
        padded = np.zeros((len(segments), max(lengths), self.feature.width), np.float32)
        for row, segment, length in zip(padded, segments, lengths, strict=True):
            row[:length] = self.feature(segment.speech, segment.start, segment.stop)
        return send(torch.from_numpy(padded), self.device), torch.tensor(lengths)


def moments(feature: Feature, speeches: Sequence[Speech], per_column: bool) -> tuple[Tensor, Tensor]:
    """The feature's mean and deviation over `speeches`, both [width]. A constant's deviation counts as 1."""
    sums = np.zeros((2, feature.width))
    for part in (segment for speech in speeches for segment in cut(feature, speech, _MOMENT_FRAMES)):
        values = feature(part.speech, part.start, part.stop).astype(np.float64)
        sums += values.sum(0), np.einsum("ij,ij->j", values, values)
    if not per_column:
        sums[:] = sums.mean(axis=1, keepdims=True)
    mean, square = sums / sum(map(feature.rows, speeches))
    variance = square - mean**2
    return torch.tensor(mean), torch.tensor(np.sqrt(np.where(variance > 1e-10 * square, variance, 1)))
