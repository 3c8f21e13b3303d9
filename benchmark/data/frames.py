"""Bringing rows of features, supplied or computed, to a recording's frames."""

from dataclasses import dataclass, field

import numpy as np

from ..base.cache import CachedArray

# Keeps rounding from moving a row whose centre lies exactly between two frames.
_MARGIN = 1e-6


@dataclass(frozen=True)
class TimedRows:
    """Features in the cache file `name`. Row j covers j / `rate` to j / `rate` + `window` seconds."""

    name: str
    count: int
    width: int
    rate: float
    window: float
    #: A hash of the header's names, if the file had one.
    columns: str = field(default="", compare=False)
    #: False if the one row stands for a whole clip, whatever its length.
    timed: bool = True

    @property
    def array(self) -> CachedArray:
        return CachedArray(self.name, np.float32, (self.count, self.width))

    @property
    def seconds(self) -> float:
        """Where the last row ends. A window that is shorter than a step counts as a step."""
        return (self.count - 1) / self.rate + max(self.window, 1 / self.rate)

    def on_frames(self, frame_rate: float, frames: range) -> np.ndarray:
        """[frames, width]. A frame takes the mean of the rows whose centres lie in it, or else the nearest.

        A centre on the border of two frames belongs to the later frame, so that it precedes the rating.
        """
        values = self.array.open()
        # The frames' borders, on an axis where the centre of row j is at j.
        borders = np.arange(frames.start, frames.start + len(frames) + 1) / frame_rate
        borders = (borders - self.window / 2) * self.rate - _MARGIN
        nearest = np.ceil((borders[:-1] + borders[1:] - 1) / 2).astype(int).clip(0, self.count - 1)
        result = values[nearest]
        first = np.ceil(borders).astype(int).clip(0, self.count)
        counts = np.diff(first)
        if (counts > 1).any():
            filled = counts > 0
            sums = np.add.reduceat(values[first[0] : first[-1]], first[:-1][filled] - first[0])
            result[filled] = sums / counts[filled, None]
        return result
