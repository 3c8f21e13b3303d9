"""What a method returns for a recording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..base.errors import NotFinite
from ..base.ragged import row_order
from ..data.labels import Labels
from .distributions import FAMILIES, Distribution, Evaluated, Gaussian, is_built_in


@dataclass
class Prediction:
    """A mean per row and target, shaped [rows, targets]: a row per frame, or one row for a rated clip.

    `spread` estimates the raters' standard deviation. `distribution` predicts one rater's label; without
    it, a Gaussian with the mean and the spread does.
    """

    mean: np.ndarray
    spread: np.ndarray | None = None
    distribution: Distribution | None = None

    def __post_init__(self) -> None:
        self.mean = np.asarray(self.mean, dtype=np.float32)
        if self.mean.ndim != 2:
            raise ValueError(f"the predicted mean must be [rows, targets], not {self.mean.shape}")
        if not np.isfinite(self.mean).all():
            raise NotFinite("the predicted mean is not finite")
        if self.spread is not None:
            self.spread = np.asarray(self.spread, dtype=np.float32)
            self._check_shape("spread", self.spread)
            if not (np.isfinite(self.spread) & (self.spread >= 0)).all():
                raise NotFinite("the predicted spread is negative or not finite")
            if self.distribution is None and (self.spread == 0).any():
                raise ValueError("the predicted spread is 0, which gives no distribution. Keep it above 0")
        if self.distribution is not None:
            if not isinstance(self.distribution, Distribution):
                kind = type(self.distribution).__name__
                raise TypeError(f"the predicted distribution must be a lubench.Distribution, not {kind}")
            self._check_shape("distribution", self.distribution.mean())

    def _check_shape(self, what: str, array: np.ndarray) -> None:
        if array.shape != self.mean.shape:
            raise ValueError(f"the predicted {what} is {array.shape}, but the mean is {self.mean.shape}")

    @property
    def predictive(self) -> Distribution | None:
        """The distribution that is scored, if there is one."""
        if self.distribution is None and self.spread is not None:
            return Gaussian(self.mean, self.spread)
        return self.distribution

    def arrays(self) -> dict[str, np.ndarray]:
        """The stored form: `mean`, `spread` and `<family>.<parameter>`."""
        arrays = {"mean": self.mean} | ({} if self.spread is None else {"spread": self.spread})
        if self.distribution is not None:
            prefix = _prefix(self.distribution)
            arrays |= {prefix + name: array for name, array in self.distribution.parameters().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Prediction:
        """The inverse of `arrays`, for lubench's own families."""
        families = {name.partition(".")[0] for name in arrays if "." in name}
        if unknown := families - FAMILIES.keys():
            raise ValueError(f"unknown family of distributions {min(unknown)!r}")
        parameters = {name.partition(".")[2]: array for name, array in arrays.items() if "." in name}
        distribution = FAMILIES[families.pop()](**parameters) if families else None
        return cls(arrays["mean"], arrays.get("spread"), distribution)

    @classmethod
    def join(cls, parts: Sequence[Prediction]) -> Prediction:
        """The rows of `parts`, one after another."""
        arrays = [part.arrays() for part in parts]
        if any(each.keys() != arrays[0].keys() for each in arrays):
            raise ValueError("predict must return the same outputs for every recording")
        return parts[0]._like({name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]})

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Prediction:
        """Apply a function that keeps an array's shape to every array."""
        return self._like({name: function(array) for name, array in self.arrays().items()})

    def __getitem__(self, index: Any) -> Prediction:
        spread = None if self.spread is None else self.spread[index]
        return Prediction(self.mean[index], spread, self.distribution and self.distribution[index])

    def rescaled(self, gain: Any, offset: Any) -> Prediction:
        """The prediction on another rating scale. Both are numbers, or have an entry for each target."""
        return Prediction(
            self.mean * gain + offset,
            None if self.spread is None else self.spread * gain,
            self.distribution and self.distribution.rescaled(gain, offset),
        )

    def median_filtered(self, frames: int, rows: Sequence[int] = ()) -> Prediction:
        """A copy after a centred median filter over an odd number of rows.

        If it is of several recordings, `rows` has their lengths, and each is filtered on its own.
        """
        if frames == 1:
            return self.map(np.array)
        if len(rows) > 1:
            ends = pairwise(accumulate(rows, initial=0))
            return self.join([self[start:stop].median_filtered(frames) for start, stop in ends])
        windows = sliding_window_view(np.pad(np.arange(len(self.mean)), frames // 2, "symmetric"), frames)
        return self._smoothed(lambda array: median_filter(array, frames), windows)

    def averaged(self) -> Prediction:
        """One row for all. Its distribution has the shape of the middle row's."""
        return self._smoothed(lambda array: array.mean(0, keepdims=True), np.arange(len(self.mean))[None])

    def evaluated(self, labels: Labels, columns: Sequence[int]) -> Prediction:
        """The prediction with its distribution as values at the ratings, which need no plugin to be scored.

        `columns` are the labels' targets that it predicts.
        """
        parts, labels = [], labels[:, list(columns)]
        batches = labels.batches()
        for rows in batches:
            part = self[rows]
            assert part.distribution
            parts.append(replace(part, distribution=Evaluated.at(labels[rows].ratings, part.distribution)))
        return self.join(parts)[row_order(batches)]

    def _smoothed(self, smooth: Callable[[np.ndarray], np.ndarray], windows: np.ndarray) -> Prediction:
        """Smooth means and deviations, and move the distribution to them, whatever its parameters are.

        `windows` has the rows behind each smoothed one.
        """
        moved, given = None, self.distribution
        if given:
            mean, deviation = smooth(given.mean()), smooth(given.deviation())
            if _is_bounded(given):
                moved = _nearest(given, windows, mean, deviation)
            else:
                moved = given[windows[:, windows.shape[1] // 2]].moved(mean, deviation)
        return Prediction(smooth(self.mean), None if self.spread is None else smooth(self.spread), moved)

    def _like(self, arrays: dict[str, np.ndarray]) -> Prediction:
        distribution = None
        if self.distribution is not None:
            prefix = _prefix(self.distribution)
            parameters = {name: arrays[prefix + name] for name in self.distribution.parameters()}
            distribution = self.distribution.with_parameters(parameters)
        return Prediction(arrays["mean"], arrays.get("spread"), distribution)


def checked(found: object, shape: tuple[int, int] | None = None) -> Prediction:
    """What a method has returned, which must be a `Prediction` with this `shape`."""
    if not isinstance(found, Prediction):
        raise TypeError(f"predict must return a Prediction, not {type(found).__name__}")
    if shape and found.mean.shape != shape:
        raise ValueError(f"predict must return [rows, targets] = {shape}, not {found.mean.shape}")
    return found


def median_filter(array: np.ndarray, frames: int) -> np.ndarray:
    """A centred median over an odd number of rows, with the ends mirrored."""
    from scipy import ndimage

    # Padded here and filtered column by column, which takes SciPy's fast one-dimensional path.
    half = frames // 2
    columns = np.pad(array.reshape(len(array), -1), ((half, half), (0, 0)), mode="symmetric").T
    filtered = [ndimage.median_filter(column, frames)[half : half + len(array)] for column in columns]
    return np.stack(filtered, axis=1).reshape(array.shape)


def _is_bounded(given: Distribution) -> bool:
    if is_built_in(given):
        return False
    far = given.mean()[..., None] + given.deviation()[..., None] * np.array([-20, 20])
    with np.errstate(all="ignore"):
        return not np.isfinite(given.log_density(far)).all()


def _nearest(
    given: Distribution, windows: np.ndarray, mean: np.ndarray, deviation: np.ndarray
) -> Distribution:
    """Each window's distribution nearest to the moments. Moving it could put ratings off its support."""
    distances = (given.mean()[windows] - mean[:, None]) ** 2
    distances += (given.deviation()[windows] - deviation[:, None]) ** 2
    rows = np.take_along_axis(windows, distances.argmin(axis=1), axis=1)
    # Rescaled by nothing, so that it is of one class with the recordings whose distribution is moved.
    return given[rows, np.arange(rows.shape[1])].rescaled(1, 0)


def _prefix(distribution: Distribution) -> str:
    # A subclass inherits its base's `family`, and is not of it.
    return f"{distribution.family if is_built_in(distribution) else type(distribution).__name__}."
