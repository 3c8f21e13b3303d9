"""The test over seeds and speakers together. The speakers' part comes from leaving out one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .significance import STEADY, Differences, Sample, Variance, differences, rounding, welch

#: With fewer seeds, Welch's degrees of freedom give too many false marks if one side varies much more.
_SEEDS_FOR_WELCH = 5


@dataclass(frozen=True)
class Jackknife:
    """How a score changes when each speaker is left out, and each one's number of rows, as [speakers]."""

    shifts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def mean(cls, seeds: Sequence[Jackknife]) -> Jackknife:
        """That of the mean over the seeds. It is `UNKNOWN` unless all left out the same speakers."""
        if len({len(each.shifts) for each in seeds}) != 1:
            return UNKNOWN
        return cls(np.mean([s.shifts for s in seeds], axis=0), np.mean([s.sizes for s in seeds], axis=0))

    @classmethod
    @np.errstate(all="ignore")
    def of_average(cls, scores: np.ndarray, has: np.ndarray) -> Jackknife:
        """That of the plain average of the speakers' `scores`, over those that it `has`."""
        return cls(np.where(has, (scores[has].mean() - scores) / (has.sum() - 1), 0), has.astype(float))

    def __neg__(self) -> Jackknife:
        return Jackknife(-self.shifts, self.sizes)

    @property
    def n(self) -> int:
        return int(np.count_nonzero(self.sizes))

    @property
    def terms(self) -> np.ndarray:
        """Their squares add up to the jackknife's estimate of the score's variance."""
        return self.shifts * np.sqrt(1 - 1 / max(self.n, 1))

    @property
    def freedom(self) -> float:
        """One less than the effective number of speakers, which is their number if their sizes are equal.

        Kish's number, from the squares of their shares, gives too many false marks. That from the cubes
        does not.
        """
        if self.n < 2:
            return np.nan
        return max(float(((self.sizes / self.sizes.sum()) ** 3).sum() ** -0.5 - 1), 1.0)

    @property
    def variance(self) -> Variance:
        return Variance((self.terms**2).sum() if self.n > 1 else np.nan, self.freedom)


UNKNOWN = Jackknife(np.zeros(0), np.zeros(0))


@np.errstate(all="ignore")
def combined(samples: Sequence[Sample], jackknives: Sequence[Jackknife], scale: float = 0) -> Differences:
    """A t-test whose variance is the sum of the seeds' and the paired speakers'.

    It needs two seeds on each side, since one cannot show whether a method is deterministic.
    """
    seeds = welch(samples, scale)
    steady = seeds.test == f"none: {STEADY}"
    (seed_error,), seed_deviation = seeds.errors, seeds.deviation
    seed_error = Variance(
        np.where(steady, 0, seed_error.value),
        np.where(seeds.n < _SEEDS_FOR_WELCH, seeds.n - 1, seed_error.freedom),
    )

    width = max(len(each.shifts) for each in jackknives)
    known = np.array([0 < len(each.shifts) == width for each in jackknives])
    terms = np.array(
        [each.terms if ok else np.zeros(width) for each, ok in zip(jackknives, known, strict=True)]
    )
    n, freedom = ([getattr(each, name) for each in jackknives] for name in ("n", "freedom"))
    pair_n, pair_freedom = np.minimum.outer(n, n), np.minimum.outer(freedom, freedom)
    variance = np.array([((own - terms) ** 2).sum(axis=1) for own in terms])
    noise = rounding(np.array([np.abs(list(sample.values())).max() for sample in samples]), scale)
    even = np.sqrt(variance * pair_n) <= np.fmax.outer(noise, noise)
    variance[even] = 0

    failing = np.unique(seeds.test[seeds.untested & ~steady])
    reasons = {str(test).removeprefix("none: "): seeds.test == test for test in failing}
    known_pair = np.logical_and.outer(known, known)
    reasons |= {
        "the stored scores leave out no speakers, so give the metric's --plugin again": ~known_pair,
        "fewer than two speakers": pair_n < 2,
        "a score is not a number once a speaker is left out": ~np.isfinite(variance),
        "the difference varies between neither seeds nor speakers": steady & even,
    }
    between_seeds = np.where(steady, 0, seed_deviation.value)
    total = between_seeds + variance * pair_n
    shares = np.where(steady, 0, between_seeds**2 / seed_deviation.freedom)
    shares += (variance * pair_n) ** 2 / (pair_n - 1)
    return differences(
        np.full(pair_n.shape, "seeds-and-speakers"),
        reasons,
        pair_n,
        seeds.difference,
        (seed_error, Variance(variance, pair_freedom)),
        Variance(total, total**2 / shares),
    )
