"""What a method returns for a recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lubench.distributions import FAMILIES, Distribution, Gaussian
from lubench.errors import NotFinite


def rescaled(name: str, values: np.ndarray, gain: float, offset: float) -> np.ndarray:
    """One of a prediction's arrays, on another rating scale."""
    kind = name.rpartition(".")[2]
    if kind in ("mean", "loc"):
        return values * gain + offset
    return values * gain if kind in ("spread", "scale") else values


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
            family = self.distribution.family
            arrays |= {f"{family}.{name}": array for name, array in self.distribution.parameters().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Prediction":
        """The inverse of `arrays`."""
        distribution = None
        for family, build in FAMILIES.items():
            if own := {key.partition(".")[2]: a for key, a in arrays.items() if key.startswith(f"{family}.")}:
                distribution = build(**own)
        return cls(arrays["mean"], arrays.get("spread"), distribution)

    @classmethod
    def join(cls, parts: Sequence["Prediction"]) -> "Prediction":
        """The rows of `parts`, one after another."""
        arrays = [part.arrays() for part in parts]
        if any(each.keys() != arrays[0].keys() for each in arrays):
            raise ValueError("predict must return the same outputs for every recording")
        return cls.from_arrays({key: np.concatenate([each[key] for each in arrays]) for key in arrays[0]})

    def __getitem__(self, rows: slice | np.ndarray) -> "Prediction":
        return self.from_arrays({key: array[rows] for key, array in self.arrays().items()})
