"""Cutting recordings into sequences, and sequences into batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lubench.audio import Speech
from lubench.features import Feature


@dataclass(frozen=True)
class Segment:
    """Frames `start` to `stop` of a recording."""

    speech: Speech
    start: int
    stop: int


def cut(speech: Speech, frames: int | None) -> list[Segment]:
    """Consecutive segments of `frames` frames, the last one shorter. `None` keeps the recording whole."""
    step = frames or speech.frames
    return [Segment(speech, at, min(at + step, speech.frames)) for at in range(0, speech.frames, step)]


def stack(feature: Feature, segments: Sequence[Segment], device: str) -> tuple[Tensor, Tensor]:
    """The segments' features, padded to [batch, frames, width], and their lengths (on the CPU)."""
    lengths = [segment.stop - segment.start for segment in segments]
    padded = np.zeros((len(segments), max(lengths), feature.width), np.float32)
    for row, segment, length in zip(padded, segments, lengths, strict=True):
        row[:length] = feature(segment.speech, segment.start, segment.stop)
    return torch.from_numpy(padded).to(device, non_blocking=True), torch.tensor(lengths)


def moments(feature: Feature, speeches: Sequence[Speech], per_column: bool) -> tuple[Tensor, Tensor]:
    """The feature's mean and deviation over `speeches`, both [width]. A constant's deviation counts as 1."""
    sums = np.zeros((2, feature.width))
    for speech in speeches:
        values = feature(speech).astype(np.float64)
        sums += values.sum(0), np.einsum("ij,ij->j", values, values)
    if not per_column:
        sums[:] = sums.mean(axis=1, keepdims=True)
    mean, square = sums / sum(speech.frames for speech in speeches)
    variance = square - mean**2
    return torch.tensor(mean), torch.tensor(np.sqrt(np.where(variance > 1e-10 * square, variance, 1)))
