"""T-tests between all pairs of methods, with effect sizes and intervals; Holm's correction; ANOVA."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

ALPHA = 0.05
#: A method's value for each seed, or for each speaker.
Sample = Mapping[Hashable, float]
# About 100 times float32's precision, since a fit adds up many rounding errors.
_ROUNDING = 1e-5
#: The test of `_FEW` seeds or fewer against more than twice as many.
LOPSIDED, _FEW = "welch-hsu", 6


@dataclass(frozen=True)
class Differences:
    """Row a minus column b, as [methods, methods]. `error` is NaN where `test` is "none: " and a reason."""

    test: np.ndarray
    n: np.ndarray
    difference: np.ndarray
    error: np.ndarray
    freedom: np.ndarray
    #: Hedges' g: the difference in standard deviations, without the bias that a small sample gives it.
    effect: np.ndarray

    @property
    def statistic(self) -> np.ndarray:
        return self.difference / self.error

    @property
    def margin(self) -> np.ndarray:
        """Half the width of each difference's two-sided 95 % interval."""
        return margin(self.error, self.freedom)

    def p(self, alternative: str) -> np.ndarray:
        """For the hypothesis that a is `alternative` ("greater" or "less") than b."""
        return special.stdtr(self.freedom, -self.statistic if alternative == "greater" else self.statistic)


def margin(error: np.ndarray | float, freedom: np.ndarray | float) -> np.ndarray:
    """Half the width of a two-sided 95 % t interval."""
    return special.stdtrit(freedom, 1 - ALPHA / 2) * error


def rounding(size: np.ndarray | float, scale: float) -> np.ndarray:
    """The deviation that float32 arithmetic can give scores of this `size`.

    `scale` is the size of the terms that a score is computed from. Their errors stay if they cancel to 0.
    """
    return _ROUNDING * np.fmax(size, scale)


@np.errstate(all="ignore")
def welch(samples: Sequence[Sample], scale: float = 0) -> Differences:
    """Welch's test. If one side does not vary, the same formula is the one-sample test against its value."""
    sides = [np.array(list(sample.values())) for sample in samples]
    n, mean = np.array([len(side) for side in sides]), np.array([side.mean() for side in sides])
    varies = np.array([side.std() > rounding(np.abs(side).max(), scale) for side in sides])
    squares = np.array([side.var() for side in sides]) * n * varies
    errors = squares / (n - 1) / n
    variance = np.add.outer(errors, errors)
    shares = errors**2 / (n - 1)
    pooled = np.add.outer((n - 1) * varies, (n - 1) * varies)
    reasons = {
        "a score is not a number": ~np.isfinite(np.add.outer(squares, squares)),
        "only one seed": np.minimum.outer(n, n) < 2,
        "neither side varies between seeds": ~np.logical_or.outer(varies, varies),
    }
    both = np.logical_and.outer(varies, varies)
    tested_one = ~both & ~np.logical_or.reduce(list(reasons.values()))
    # Welch's degrees of freedom give a few seeds too many false marks against many. Hsu's never do.
    fewer = np.minimum.outer(n, n)
    lopsided = both & (fewer <= _FEW) & (np.maximum.outer(n, n) > 2 * fewer)
    freedom = np.where(lopsided, fewer - 1, variance**2 / np.add.outer(shares, shares))
    return _differences(
        np.select([lopsided, both], [LOPSIDED, "welch"], "one-sample"),
        reasons,
        np.where(tested_one, pooled + 1, fewer),
        np.subtract.outer(mean, mean),
        (np.sqrt(variance), freedom),
        (np.sqrt(np.add.outer(squares, squares) / pooled), pooled),
    )


@np.errstate(all="ignore")
def paired(samples: Sequence[Sample], scale: float = 0) -> Differences:
    """The paired t-test, over the speakers that both sides have."""
    units = list(dict.fromkeys(unit for sample in samples for unit in sample))
    has = np.array([[unit in sample for unit in units] for sample in samples])
    values = np.array([[sample.get(unit, 0.0) for unit in units] for sample in samples])
    n, mean, deviation = np.zeros((3, len(samples), len(samples)))
    for a in range(len(samples)):
        shared = has[a] & has
        gaps = np.where(shared, values[a] - values, 0)
        n[a] = shared.sum(1)
        mean[a] = gaps.sum(1) / n[a]
        deviation[a] = np.sqrt((((gaps - mean[a, :, None]) * shared) ** 2).sum(1) / (n[a] - 1))
    noise = rounding(np.abs(values).max(axis=1), scale)
    reasons = {
        "fewer than two speakers": n < 2,
        "a score is not a number": ~np.isfinite(mean),
        "the difference does not vary between speakers": deviation <= np.fmax.outer(noise, noise),
    }
    name = np.full(n.shape, "paired")
    return _differences(
        name, reasons, n.astype(int), mean, (deviation / np.sqrt(n), n - 1), (deviation, n - 1)
    )


def _differences(
    name: np.ndarray,
    reasons: dict[str, np.ndarray],
    n: np.ndarray,
    difference: np.ndarray,
    error: tuple[np.ndarray, np.ndarray],
    deviation: tuple[np.ndarray, np.ndarray],
) -> Differences:
    """`error` and `deviation` come with their degrees of freedom."""
    untested = np.logical_or.reduce(list(reasons.values()))
    test = np.select(list(reasons.values()), [f"none: {reason}" for reason in reasons], name)
    half = deviation[1] / 2
    unbiased = np.exp(special.gammaln(half) - special.gammaln(half - 0.5)) / np.sqrt(half)
    effect = np.where(untested | (half < 1), np.nan, unbiased * difference / deviation[0])
    return Differences(test, n, difference, np.where(untested, np.nan, error[0]), error[1], effect)


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values. A NaN stays NaN, and is not counted in the family."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


@np.errstate(all="ignore")
def anova(values: np.ndarray, scale: float = 0) -> dict[tuple[int, ...], tuple[float, int, int, float]]:
    """The repeated-measures ANOVA of [subjects, *factors], which assumes sphericity.

    For each effect, given as its factors' axes: F, both degrees of freedom, and p.
    """

    def squares(axes: tuple[int, ...]) -> float:
        effect = values.mean(tuple(set(range(values.ndim)) - set(axes)), keepdims=True)
        for axis in axes:
            effect = effect - effect.mean(axis, keepdims=True)
        return float((effect**2).mean())

    found, factors = {}, [axis for axis in range(1, values.ndim) if values.shape[axis] > 1]
    for axes in (each for size in range(len(factors)) for each in combinations(factors, size + 1)):
        freedom, error = math.prod(values.shape[axis] - 1 for axis in axes), squares((0, *axes))
        varies = error > rounding(np.abs(values).max(), scale) ** 2
        f = squares(axes) / error * (len(values) - 1) if varies else math.nan
        rest = freedom * (len(values) - 1)
        found[axes] = f, freedom, rest, float(special.fdtrc(freedom, rest, f))
    return found
