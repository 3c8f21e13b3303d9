"""T-tests between all pairs of methods, with effect sizes and intervals; Holm's correction; ANOVA."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

ALPHA = 0.05
#: A method's value for each seed, or for each speaker.
Sample = Mapping[Hashable, float]
# About 100 times float32's precision, since a fit adds up many rounding errors.
_ROUNDING = 1e-5
#: The test of `_FEW` seeds or fewer against more than twice as many.
LOPSIDED, _FEW = "welch-hsu", 6
ONE_SEED, STEADY = "only one seed", "neither side varies between seeds"
_MOST_LOGIT, _BISECTIONS = 64.0, 30


@dataclass(frozen=True)
class Variance:
    """An estimate of a variance, with its degrees of freedom."""

    value: Any
    freedom: Any


@dataclass(frozen=True)
class Differences:
    """Row a minus column b, as [methods, methods]. `errors` add up to a difference's squared standard error.

    They are NaN where `test` is "none: " and a reason.
    """

    test: np.ndarray
    n: np.ndarray
    difference: np.ndarray
    errors: tuple[Variance, ...]
    #: The square of the standard deviation that `effect` is measured in.
    deviation: Variance

    @property
    def untested(self) -> np.ndarray:
        return np.isnan(self.errors[0].value)

    @property
    def statistic(self) -> np.ndarray:
        return self.difference / np.sqrt(sum(each.value for each in self.errors))

    @cached_property
    def margin(self) -> np.ndarray:
        """Half the width of each difference's two-sided 95 % interval."""
        return margin(self.errors)

    @cached_property
    def tail(self) -> np.ndarray:
        """The p-value in the direction of each difference."""
        tested = np.triu(~self.untested)
        errors = [Variance(each.value[tested], each.freedom[tested]) for each in self.errors]
        tail = np.full(tested.shape, np.nan)
        tail[tested] = tail.T[tested] = _tail(np.abs(self.difference[tested]), errors)
        return tail

    @property
    @np.errstate(all="ignore")
    def effect(self) -> np.ndarray:
        """Hedges' g: the difference in standard deviations, without the bias that a small sample gives it."""
        half = self.deviation.freedom / 2
        unbiased = np.exp(special.gammaln(half) - special.gammaln(half - 0.5)) / np.sqrt(half)
        effect = unbiased * self.difference / np.sqrt(self.deviation.value)
        return np.where(self.untested | (half < 1), np.nan, effect)

    def p(self, alternative: str) -> np.ndarray:
        """For the hypothesis that a is `alternative` ("greater" or "less") than b."""
        return np.where((self.difference > 0) == (alternative == "greater"), self.tail, 1 - self.tail)


@np.errstate(all="ignore")
def margin(errors: Sequence[Variance], tail: np.ndarray | float = ALPHA / 2) -> np.ndarray:
    """Half the width of a t interval, by default the two-sided one of 95 %.

    Of several `errors`, each gets the t quantile of its own degrees of freedom (Banerjee's interval).
    Satterthwaite's joint degrees of freedom are too many just when a few seeds happen to agree.
    """
    squares = (
        np.where(each.value == 0, 0, special.stdtrit(each.freedom, tail) ** 2 * each.value) for each in errors
    )
    return np.sqrt(sum(squares))


@np.errstate(all="ignore")
def _tail(size: np.ndarray, errors: Sequence[Variance]) -> np.ndarray:
    """The tail at which the `margin` is `size`."""
    if len(errors) == 1:
        return special.stdtr(errors[0].freedom, -size / np.sqrt(errors[0].value))
    first, second = errors
    tail = np.where(first.value > 0, _tail(size, [first]), _tail(size, [second]))
    mixed = (first.value > 0) & (second.value > 0)
    values, freedoms = (
        np.array([getattr(each, name)[mixed] for each in errors]) for name in ("value", "freedom")
    )
    statistics = size[mixed] / np.sqrt(values)
    # The margin's square is shared between the errors so that both have the same tail. This bisects the
    # logit of the first's share.
    logit, step = np.zeros(mixed.sum()), _MOST_LOGIT / 2
    for _ in range(_BISECTIONS):
        tails = special.stdtr(freedoms, -statistics * np.sqrt(special.expit([logit, -logit])))
        logit += np.where(tails[0] > tails[1], step, -step)
        step /= 2
    tail[mixed] = tails.max(axis=0)
    return tail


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
        ONE_SEED: np.minimum.outer(n, n) < 2,
        STEADY: ~np.logical_or.outer(varies, varies),
    }
    both = np.logical_and.outer(varies, varies)
    tested_one = ~both & ~np.logical_or.reduce(list(reasons.values()))
    # Welch's degrees of freedom give a few seeds too many false marks against many. Hsu's never do.
    fewer = np.minimum.outer(n, n)
    lopsided = both & (fewer <= _FEW) & (np.maximum.outer(n, n) > 2 * fewer)
    freedom = np.where(lopsided, fewer - 1, variance**2 / np.add.outer(shares, shares))
    return differences(
        np.select([lopsided, both], [LOPSIDED, "welch"], "one-sample"),
        reasons,
        np.where(tested_one, pooled + 1, fewer),
        np.subtract.outer(mean, mean),
        [Variance(variance, freedom)],
        Variance(np.add.outer(squares, squares) / pooled, pooled),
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
    error = Variance(deviation**2 / n, n - 1)
    return differences(name, reasons, n.astype(int), mean, [error], Variance(deviation**2, n - 1))


def differences(
    name: np.ndarray,
    reasons: dict[str, np.ndarray],
    n: np.ndarray,
    difference: np.ndarray,
    errors: Sequence[Variance],
    deviation: Variance,
) -> Differences:
    """The test called `name`, but for the pairs to which one of the `reasons` against it applies."""
    untested = np.logical_or.reduce(list(reasons.values()))
    test = np.select(list(reasons.values()), [f"none: {reason}" for reason in reasons], name)
    errors = tuple(Variance(np.where(untested, np.nan, each.value), each.freedom) for each in errors)
    return Differences(test, n, difference, errors, deviation)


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
