"""Predictive distributions for one rater's label, and their proper scores.

Parameters are [rows, targets]; a mixture's have one more axis, for its components. Methods that take
ratings take [rows, targets, raters] and return that shape.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from ..base import ragged
from ..base.errors import NotFinite, UserError

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2


@dataclass
class Distribution(ABC):
    """A family of predictive distributions, with the parameters `loc` and `scale`.

    Subclass it, annotate any further parameters, and write `deviation`, `log_density`, `cdf` and `crps`, and
    `mean` if that is not `loc`. All parameters are broadcast to one shape.
    """

    family: ClassVar[str]
    loc: np.ndarray
    scale: np.ndarray

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(cls)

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

    def with_parameters(self, parameters: dict[str, np.ndarray]) -> Distribution:
        """One of the same family, from arrays with the names of `parameters`."""
        return type(self)(**parameters)

    def __getitem__(self, index: Any) -> Distribution:
        """Some rows, or some targets."""
        return self.with_parameters({name: array[index] for name, array in self.parameters().items()})

    def rescaled(self, gain: Any, offset: Any) -> Distribution:
        """The distribution of gain x rating + offset. Both broadcast to [rows, targets]."""
        if type(self) not in (Gaussian, StudentT, GaussianMixture, Mixture):
            # In another family, `loc` and `scale` need not shift and stretch it.
            return Mixture.of([self]).rescaled(gain, offset)
        if isinstance(self, GaussianMixture):
            gain, offset = np.asarray(gain)[..., None], np.asarray(offset)[..., None]
        return replace(self, loc=self.loc * gain + offset, scale=self.scale * gain)

    def moved(self, mean: np.ndarray, deviation: np.ndarray) -> Distribution:
        """The distribution of this shape that has another mean and standard deviation."""
        gain = deviation / self.deviation()
        return self.rescaled(gain, mean - gain * self.mean())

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


@dataclass
class Mixture(Distribution):
    """loc + scale x a draw from one of `parts`, which are equally likely and of any families."""

    parts: tuple[Distribution, ...]

    @classmethod
    def of(cls, parts: Sequence[Distribution]) -> Mixture:
        shape = parts[0].mean().shape
        return cls(np.zeros(shape), np.ones(shape), tuple(parts))

    def __post_init__(self) -> None:
        self.loc, self.scale = np.broadcast_arrays(self.loc, self.scale)

    def parameters(self) -> dict[str, np.ndarray]:
        parts = enumerate(part.parameters() for part in self.parts)
        inner = {f"{number}.{name}": array for number, own in parts for name, array in own.items()}
        return {"loc": self.loc, "scale": self.scale} | inner

    def with_parameters(self, parameters: dict[str, np.ndarray]) -> Mixture:
        parts = (
            part.with_parameters({name: parameters[f"{number}.{name}"] for name in part.parameters()})
            for number, part in enumerate(self.parts)
        )
        return Mixture(parameters["loc"], parameters["scale"], tuple(parts))

    def mean(self) -> np.ndarray:
        return self.loc + self.scale * np.mean([part.mean() for part in self.parts], axis=0)

    def deviation(self) -> np.ndarray:
        within = np.mean([part.deviation() ** 2 for part in self.parts], axis=0)
        return self.scale * np.sqrt(within + np.var([part.mean() for part in self.parts], axis=0))

    def log_density(self, ratings: np.ndarray) -> np.ndarray:
        densities = [part.log_density(self._standardise(ratings)) for part in self.parts]
        return special.logsumexp(densities, axis=0) - np.log(len(self.parts) * self.scale[..., None])

    def cdf(self, ratings: np.ndarray) -> np.ndarray:
        return np.mean([part.cdf(self._standardise(ratings)) for part in self.parts], axis=0)

    def crps(self, ratings: np.ndarray) -> np.ndarray:
        """The parts' average score, less the integral of the variance of their distribution functions."""
        scores = np.mean([part.crps(self._standardise(ratings)) for part in self.parts], axis=0)
        centre, deviation = self._standardise(self.mean()[..., None]), self.deviation() / self.scale
        # The trapezoid rule in u, for x = sinh(u) deviations from the mean.
        steps, width = np.linspace(-5, 5, 400, retstep=True)
        for u in np.split(steps, 25) if len(self.parts) > 1 else []:
            variance = np.var(
                [part.cdf(centre + deviation[..., None] * np.sinh(u)) for part in self.parts], 0
            )
            scores -= (deviation * width * (variance @ np.cosh(u)))[..., None]
        return self.scale[..., None] * scores


@dataclass
class Evaluated(Distribution):
    """A distribution of any family, as its mean `loc`, its deviation `scale` and its values at `ratings`."""

    family = "evaluated"
    #: [rows, targets]: how many ratings each has. The arrays below hold them in one dimension.
    widths: np.ndarray
    ratings: np.ndarray
    log_densities: np.ndarray
    cdfs: np.ndarray
    crps_values: np.ndarray

    @classmethod
    def at(cls, ratings: np.ndarray, given: Distribution) -> Evaluated:
        # An absent rating's placeholder may lie outside the support.
        with np.errstate(all="ignore"):
            values = [np.asarray(each(ratings), float) for each in (given.log_density, given.cdf, given.crps)]
        if any(each.shape != ratings.shape for each in values):
            raise ValueError(f"log_density, cdf and crps must return the ratings' shape, {ratings.shape}")
        widths = np.full(ratings.shape[:-1], ratings.shape[-1], np.int32)
        return cls(given.mean(), given.deviation(), widths, *(each.ravel() for each in (ratings, *values)))

    def __post_init__(self) -> None:
        pass

    @cached_property
    def _shaped(self) -> Callable[[np.ndarray], ragged.Array]:
        return ragged.unflattener(self.widths)

    def __getitem__(self, index: Any) -> Evaluated:
        per_rating = self.ratings, self.log_densities, self.cdfs, self.crps_values
        chosen = (ragged.flatten(self._shaped(each)[index]) for each in per_rating)
        return Evaluated(self.loc[index], self.scale[index], self.widths[index], *chosen)

    def deviation(self) -> np.ndarray:
        return self.scale

    def log_density(self, ratings: np.ndarray) -> np.ndarray:
        return self._if_at(ratings, self.log_densities)

    def cdf(self, ratings: np.ndarray) -> np.ndarray:
        return self._if_at(ratings, self.cdfs)

    def crps(self, ratings: np.ndarray) -> np.ndarray:
        return self._if_at(ratings, self.crps_values)

    def _if_at(self, ratings: np.ndarray, values: np.ndarray) -> np.ndarray:
        own, width = ragged.pad(self._shaped(self.ratings)), ratings.shape[-1]
        # Either side may be padded with absent ratings, which are 0.
        widest = max(own.shape[-1], width)
        if own.shape[:-1] != ratings.shape[:-1] or not np.allclose(
            _widened(ratings, widest), _widened(own, widest), atol=1e-6
        ):
            raise UserError("a plugin's distribution was stored for other ratings. Repeat `lubench run`.")
        return _widened(ragged.pad(self._shaped(values), np.nan), widest, np.nan)[..., :width]


#: The families that are stored as they are.
FAMILIES: dict[str, type[Distribution]] = {
    each.family: each for each in (Gaussian, StudentT, GaussianMixture, Evaluated)
}


def is_built_in(distribution: Distribution) -> bool:
    """Whether it can be stored as it is. A subclass of one of the `FAMILIES` cannot."""
    return type(distribution) in FAMILIES.values()


def _widened(array: np.ndarray, width: int, fill: float = 0) -> np.ndarray:
    return np.pad(array, ((0, 0), (0, 0), (0, width - array.shape[-1])), constant_values=fill)


def _mean_absolute(z: np.ndarray) -> np.ndarray:
    """E|X| for X ~ N(z, 1)."""
    return z * (2 * special.ndtr(z) - 1) + 2 * np.exp(-(z**2) / 2 - _LOG_ROOT_2PI)
