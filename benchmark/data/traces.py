"""Bringing a rater's trace to a recording's frames."""

import numpy as np

from .audio import FRAME_RATE

# A pause is a gap in the trace if it is longer than both of these.
_GAP_SECONDS = 2.0
_GAP_STEPS = 5


def to_frames(times: np.ndarray, values: np.ndarray, frames: int, rate: float = FRAME_RATE) -> np.ndarray:
    """Sample ratings at rising `times` at the end of each frame, so that a label follows the audio it rates.

    Values are interpolated linearly. A frame is NaN before the first rating, after the last, next to a NaN
    and in a gap, unless a rating lies within half a frame of it.
    """
    grid = np.arange(1, frames + 1) / rate
    after = np.searchsorted(times, grid).clip(max=len(times) - 1)
    before = (after - 1).clip(min=0)
    nearest = np.where(grid - times[before] <= times[after] - grid, before, after)
    snapped = np.where(np.abs(times[nearest] - grid) <= 0.5 / rate + 1e-9, values[nearest], np.nan)
    if len(times) < 2:
        return snapped
    longest = max(_GAP_SECONDS, _GAP_STEPS * float(np.median(np.diff(times))))
    line = np.interp(grid, times, values, left=np.nan, right=np.nan)
    return np.where(np.isnan(line) | (times[after] - times[before] > longest), snapped, line)
