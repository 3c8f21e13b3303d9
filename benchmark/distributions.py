"""Predictive distributions for one rater's label, and their proper scores.

Parameters are [rows, targets]; a mixture's have one more axis, for its components. Methods that take
ratings take [rows, targets, raters] and return that shape.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np
from scipy import special

from lubench.errors import NotFinite

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2


@dataclass
class Distribution(ABC):
    """A family with a location and a scale."""

    family: ClassVar[str]
    loc: np.ndarray
    scale: np.ndarray

    def __post_init__(self) -> None:
        arrays = np.broadcast_arrays(*(np.asarray(value, np.float64) for value in self.parameters().values()))
        for name, array in zip(self.parameters(), arrays, strict=True):
            if not np.isfinite(array).all():
                raise NotFinite(f"the predictive distribution's {name} is not finite")
            setattr(self, name, array)
        if (self.scale <= 0).any():
            raise ValueError("the predicted spread or scale must be above 0")

    def parameters(self) -> dict[str, np.ndarray]:
        """The arrays that the constructor takes."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def mean(self) -> np.ndarray:
        """The expected rating."""
        return self.loc

    @abstractmethod
    def deviation(self) -> np.ndarray:
        """The standard deviation."""

    @abstractmethod
    def log_density(self, ratings: np.ndarray) -> np.ndarray:
        """The log of the density at each rating."""

    @abstractmethod
    def cdf(self, ratings: np.ndarray) -> np.ndarray:
        """The probability of a value below each rating."""

    @abstractmethod
    def crps(self, ratings: np.ndarray) -> np.ndarray:
        """The continuous ranked probability score, E|X - y| - E|X - X'| / 2."""

    def quantiles(self, shares: Sequence[float]) -> np.ndarray:
        """[rows, targets, shares]: the inverse of `cdf`, by bisection within Cantelli's bound."""
        wanted = np.array(shares)
        step = self.deviation()[..., None] / np.sqrt(np.minimum(wanted, 1 - wanted))
        found = self.mean()[..., None] + 0 * step
        for _ in range(30):
            step /= 2
            found += np.where(self.cdf(found) < wanted, step, -step)
        return found

    def _standardise(self, ratings: np.ndarray) -> np.ndarray:
        return (ratings - self.loc[..., None]) / self.scale[..., None]


@dataclass
class Gaussian(Distribution):
    """N(loc, scale²)."""

    family = "gaussian"

    def deviation(self) -> np.ndarray:
        return self.scale

    def log_density(self, ratings: np.ndarray) -> np.ndarray:
        return -(self._standardise(ratings) ** 2) / 2 - np.log(self.scale[..., None]) - _LOG_ROOT_2PI

    def cdf(self, ratings: np.ndarray) -> np.ndarray:
        return special.ndtr(self._standardise(ratings))

    def crps(self, ratings: np.ndarray) -> np.ndarray:
        return self.scale[..., None] * (_mean_absolute(self._standardise(ratings)) - 1 / np.sqrt(np.pi))


@dataclass
class StudentT(Distribution):
    """A Student-t with `df` degrees of freedom, which must be above 2 for it to have a deviation."""

    family = "student-t"
    df: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.df <= 2).any():
            raise ValueError("a predictive Student-t needs more than 2 degrees of freedom")

    def deviation(self) -> np.ndarray:
        return self.scale * np.sqrt(self.df / (self.df - 2))

    def log_density(self, ratings: np.ndarray) -> np.ndarray:
        z, df = self._standardise(ratings), self.df[..., None]
        normaliser = np.log(self.scale[..., None] * np.sqrt(df)) + special.betaln(0.5, df / 2)
        return -(df + 1) / 2 * np.log1p(z**2 / df) - normaliser

    def cdf(self, ratings: np.ndarray) -> np.ndarray:
        return special.stdtr(self.df[..., None], self._standardise(ratings))

    def crps(self, ratings: np.ndarray) -> np.ndarray:
        z, df, scale = self._standardise(ratings), self.df[..., None], self.scale[..., None]
        density = np.exp(self.log_density(ratings)) * scale
        to_rating = z * (2 * self.cdf(ratings) - 1) + 2 * density * (df + z**2) / (df - 1)
        betas = np.exp(special.betaln(0.5, df - 0.5) - 2 * special.betaln(0.5, df / 2))
        return scale * (to_rating - 2 * np.sqrt(df) * betas / (df - 1))


@dataclass
class GaussianMixture(Distribution):
    """Gaussians mixed along the last axis. The `weights` are scaled to sum to 1."""

    family = "gaussian-mixture"
    weights: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        total = self.weights.sum(-1, keepdims=True)
        if (self.weights < 0).any() or (total <= 0).any():
            raise ValueError("a mixture's weights must not be negative, nor all 0")
        self.weights = self.weights / total

    def mean(self) -> np.ndarray:
        return (self.weights * self.loc).sum(-1)

    def deviation(self) -> np.ndarray:
        return np.sqrt((self.weights * (self.scale**2 + (self.loc - self.mean()[..., None]) ** 2)).sum(-1))

    def log_density(self, ratings: np.ndarray) -> np.ndarray:
        densities = Gaussian(self.loc, self.scale).log_density(ratings[..., None, :])
        return special.logsumexp(densities, b=self.weights[..., None], axis=-2)

    def cdf(self, ratings: np.ndarray) -> np.ndarray:
        return (self.weights[..., None] * special.ndtr(self._standardise(ratings[..., None, :]))).sum(-2)

    def crps(self, ratings: np.ndarray) -> np.ndarray:
        distances = self.scale[..., None] * _mean_absolute(self._standardise(ratings[..., None, :]))
        between = np.zeros_like(self.weights)
        for k in range(self.loc.shape[-1]):
            scale = np.hypot(self.scale, self.scale[..., k, None])
            z = (self.loc - self.loc[..., k, None]) / scale
            between += self.weights[..., k, None] * scale * _mean_absolute(z)
        return (self.weights[..., None] * (distances - between[..., None] / 2)).sum(-2)


FAMILIES = {family.family: family for family in (Gaussian, StudentT, GaussianMixture)}


def _mean_absolute(z: np.ndarray) -> np.ndarray:
    """E|X| for X ~ N(z, 1)."""
    return z * (2 * special.ndtr(z) - 1) + 2 * np.exp(-(z**2) / 2 - _LOG_ROOT_2PI)
