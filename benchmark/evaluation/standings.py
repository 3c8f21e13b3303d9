"""One column of a leaderboard: each method's mean and interval, the tests, the marks and the leaders."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..base.errors import UserError, unknown
from .jackknife import UNKNOWN, Jackknife, combined
from .significance import ALPHA, Differences, Sample, Variance, holm, margin, paired, rounding, welch

TEST_FIELDS = [
    *("method_a", "method_b", "test", "alternative", "n", "statistic", "p", "p_adjusted"),
    *("difference", "ci_low", "ci_high", "effect_size"),
]
SUMMARY_FIELDS = ["method", "unit", "n", "mean", "deviation", "ci_low", "ci_high", "mark", "ties_with_best"]
#: Chance is 0 on these. Pooling folds makes a constant's negative, which noise would beat.
_CONCORDANCES = ("ccc_mean", "ccc_std")
#: These metrics have no unit and come from terms near 1, so a score near 0 is rounded like a score of 1.
_UNITLESS = (*_CONCORDANCES, "kl_gaussian", "kl_t", "nll", "coverage_90", "f1")
#: With this many speakers or more, the tests are by default over seeds and speakers together.
SPEAKERS_FOR_BOTH = 5
_SEQUENCE = (np.ndarray, tuple, list)


@dataclass(frozen=True)
class Rules:
    """What the tests are over, and how they are corrected."""

    over: str = "auto"
    correction: str = "holm"

    def __post_init__(self) -> None:
        for name, known in (
            ("over", ("auto", "both", "seeds", "speakers")),
            ("correction", ("holm", "none")),
        ):
            if (value := getattr(self, name)) not in known:
                raise UserError(f"--{name}: {unknown('value', value, known)}")

    def given(self, speakers: int, otherwise: str = "seeds") -> Rules:
        """With `auto` decided for a table of this many speakers."""
        if self.over != "auto":
            return self
        return replace(self, over="both" if speakers >= SPEAKERS_FOR_BOTH else otherwise)

    @property
    def cells(self) -> str:
        """What a cell's mean and deviation are over."""
        return "speakers" if self.over == "speakers" else "seeds"


@dataclass(frozen=True)
class Tested:
    """What enters a method's tests. Only those over both seeds and speakers need the `jackknife`."""

    values: Sample
    jackknife: Jackknife

    @property
    def mean(self) -> float:
        return sum(self.values.values()) / len(self.values)

    def less(self, level: float) -> Tested:
        return replace(self, values={unit: value - level for unit, value in self.values.items()})

    def __neg__(self) -> Tested:
        return Tested({unit: -value for unit, value in self.values.items()}, -self.jackknife)


@dataclass(frozen=True)
class Standing:
    """A method's scores in one column. `margin` is half the width of the mean's 95 % interval.

    A `contender` is the `best`, or is not shown to differ from it. A column without a test has neither.
    """

    n: int
    mean: float
    deviation: float
    margin: float
    mark: str
    best: bool
    contender: bool


class Column:
    """Judges scores, given as (method, seed or speaker, value). A speaker's seeds are averaged.

    `better` is "greater", "less" or the value to be nearest to. Baselines neither get nor give marks. An
    `incomplete` method, which lacks some runs, gets none, because the seeds that are left may flatter it.
    Tests over both seeds and speakers need each method's `jackknives`, one for each of its seeds.
    """

    def __init__(
        self,
        scores: Iterable[tuple[str, Hashable, float]],
        better: str | float,
        rules: Rules,
        baselines: Collection[str] = (),
        incomplete: Collection[str] = (),
        metric: str = "",
        jackknives: Mapping[str, Sequence[Jackknife]] | None = None,
    ) -> None:
        values: dict[str, dict[Hashable, list[float]]] = defaultdict(lambda: defaultdict(list))
        for method, unit, value in scores:
            values[method][unit].append(value)
        self.methods, self.better, self.rules = list(values), better, rules
        self.alternative = better if isinstance(better, str) else "less"
        self._scale = 1.0 if metric in _UNITLESS else 0.0
        shown = {
            method: Tested(
                {unit: sum(own) / len(own) for unit, own in units.items()},
                Jackknife.mean(jackknives[method]) if jackknives else UNKNOWN,
            )
            for method, units in values.items()
        }
        #: What is tested: the scores, or their offsets from the aim.
        self.samples = {
            m: own if isinstance(better, str) else _offsets(own, better) for m, own in shown.items()
        }
        #: The baselines that score below chance, and are tested as if their mean were 0.
        self.raised = []
        for method, sample in shown.items():
            if metric in _CONCORDANCES and method in baselines and sample.mean < -rounding(0.0, self._scale):
                self.samples[method] = sample.less(sample.mean)
                self.raised.append(method)
        self.differences = self.compare(list(self.samples.values()))
        self._baseline = baseline = np.array([method in baselines for method in values])
        self._pairs = ~np.eye(len(values), dtype=bool)
        self._ranked = self._pairs & np.logical_and.outer(~baseline, ~baseline)
        self.p = np.where(self._pairs, self.differences.p(self.alternative), np.nan)
        self.p_adjusted = self.p.copy()
        # Pairs with a baseline form a second family, so that they cost the others no power.
        for family in (self._ranked, ~self._ranked) if rules.correction == "holm" else ():
            self.p_adjusted[family] = holm(self.p[family])

        #: Whether a is significantly better than b.
        self.wins = self.p_adjusted < ALPHA
        # Nobody has been shown to beat a method of which no run survives.
        self._all_here = all(method in values or method in baselines for method in incomplete)
        best, contenders = self._leaders(np.array([method not in incomplete for method in values]))
        self.standings = {}
        for index, (method, sample) in enumerate(shown.items()):
            own, won = np.array(list(sample.values.values())), self.wins[index, self._ranked[index]]
            won &= method not in incomplete
            n, mark = len(own), "" if not won.any() else "**" if self._all_here and won.all() else "*"
            with np.errstate(all="ignore"):
                mean, deviation = float(own.mean()), float(own.std(ddof=1)) if n > 1 else np.nan
            errors = [Variance(np.square(deviation) / n, n - 1)]
            if rules.over == "both":
                errors.append(sample.jackknife.variance)
            half, ranks = float(margin(errors)), (bool(best[index]), bool(contenders[index]))
            self.standings[method] = Standing(n, mean, deviation, half, mark, *ranks)

    def compare(self, samples: Sequence[Tested]) -> Differences:
        """The column's test between any samples of its metric."""
        if isinstance(self.better, str) or self.rules.over == "seeds":
            return self._test(samples)
        return _of_distances(self._test(samples), self._test([*samples, *(-each for each in samples)]))

    def _test(self, samples: Sequence[Tested]) -> Differences:
        values = [each.values for each in samples]
        if self.rules.over == "both":
            return combined(values, [each.jackknife for each in samples], self._scale)
        return (paired if self.rules.over == "speakers" else welch)(values, self._scale)

    @np.errstate(all="ignore")
    def _leaders(self, complete: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Who has the best mean, and who is not shown to differ from it: down the means, until one is beaten.

        So noise makes no contender. Where a pair has no test, the better mean beats the other. Baselines and
        methods that are not `complete` can beat others, and are neither.
        """
        means = np.array([sample.mean for sample in self.samples.values()])
        costs = -means if self.alternative == "greater" else means
        ahead = costs[:, None] < costs - rounding(np.abs(costs), self._scale)
        beaten = (self.wins | (ahead & np.isnan(self.p))).any(axis=0)
        eligible = ~self._baseline & np.isfinite(means)
        costs = np.where(eligible, costs, np.inf)
        leader = costs.argmin()
        tested = eligible & np.isfinite(self.p[leader])
        # Equal means are best together, also where rounding parts them.
        best = (costs == costs[leader]) | (eligible & ~tested & ~ahead[leader])
        unbeaten = costs < costs.min(where=beaten, initial=np.inf)
        contenders = complete & (tested | (best & tested.any())) & unbeaten
        return best & contenders, contenders

    def untested(self) -> dict[str, list[str]]:
        """By reason, the methods with an untested pair: those with no test at all, if there are such."""
        pairs = self._pairs & ~np.logical_and.outer(self._baseline, self._baseline)
        missing, tests, found = pairs & np.isnan(self.p), self.differences.test, {}
        never = (missing == pairs).all(axis=1)
        for test in np.unique(tests[missing]):
            involved = (missing & (tests == test)).any(axis=1)
            culprits = involved & never if (involved & never).any() else involved
            found[str(test).removeprefix("none: ")] = [self.methods[at] for at in np.flatnonzero(culprits)]
        return found

    def unbeaten_baselines(self) -> dict[str, list[str] | None]:
        """The baselines that nobody is shown to beat, with the methods tested against each: None for all."""
        found = {}
        for index in np.flatnonzero(self._baseline & ~self.wins[~self._baseline].any(axis=0)):
            tested = ~self._baseline & np.isfinite(self.p[:, index])
            if tested.any():
                everyone = self._all_here and (tested | self._baseline).all()
                found[self.methods[index]] = (
                    None if everyone else [self.methods[at] for at in np.flatnonzero(tested)]
                )
        return found

    def tests(self) -> dict[str, Any]:
        """`TEST_FIELDS` for each ordered pair: those without a baseline first."""
        pairs = np.concatenate([np.argwhere(self._ranked), np.argwhere(self._pairs & ~self._ranked)])
        at, each, names = tuple(pairs.T), self.differences, np.array(self.methods, object)
        half = each.margin
        numbers = each.n, each.statistic, self.p, self.p_adjusted, each.difference
        numbers += each.difference - half, each.difference + half, each.effect  # type: ignore[assignment]
        texts = names[at[0]], names[at[1]], each.test[at].astype(object), self.alternative
        return dict(zip(TEST_FIELDS, (*texts, *(matrix[at] for matrix in numbers)), strict=True))

    def summary(self) -> dict[str, Any]:
        """`SUMMARY_FIELDS` for each method."""
        rows = (
            (
                m,
                self.rules.over,
                s.n,
                s.mean,
                s.deviation,
                s.mean - s.margin,
                s.mean + s.margin,
                s.mark,
                s.contender,
            )
            for m, s in self.standings.items()
        )
        return dict(zip(SUMMARY_FIELDS, zip(*rows, strict=True), strict=True))


def _offsets(sample: Tested, aim: float) -> Tested:
    """The values less `aim`, mirrored so that their mean is the distance of the sample's mean from `aim`."""
    return sample.less(aim) if sample.mean >= aim else -sample.less(aim)


@np.errstate(all="ignore")
def _of_distances(gaps: Differences, mirrored: Differences) -> Differences:
    """The test of distances from an aim. `mirrored` tests the same offsets, followed by their negatives.

    Speakers move all methods alike, so two that are equally far on either side of the aim can land on one
    side, with a steady gap. The sum of their distances must therefore be significant too. Where that test
    is the weaker one, a pair gets the errors with which its gap has the same p-value.
    """
    size = len(gaps.test)
    sums = np.s_[:size, size:]
    weaker = mirrored.tail[sums] > gaps.tail
    shrinking = (gaps.difference / mirrored.difference[sums]) ** 2
    errors = tuple(
        Variance(
            np.where(weaker, theirs.value[sums] * shrinking, own.value),
            np.where(weaker, theirs.freedom[sums], own.freedom),
        )
        for own, theirs in zip(gaps.errors, mirrored.errors, strict=True)
    )
    return replace(gaps, errors=errors)


def stacked(parts: Iterable[Mapping[str, Any]], fields: list[str]) -> pd.DataFrame:
    """One table from parts that each give some `fields`: as equally long sequences, or as single values."""
    sized = [(part, max(len(v) for v in part.values() if isinstance(v, _SEQUENCE))) for part in parts]
    sizes = [size for _, size in sized if size]
    return pd.DataFrame(
        {name: _joined([part.get(name) for part, size in sized if size], sizes) for name in fields}
    )


def _joined(values: list[Any], sizes: list[int]) -> pd.Series:
    """A column from its parts. The first two cases only spare millions of rows a Python object each."""
    if values and all(isinstance(value, np.ndarray) for value in values):
        return pd.Series(np.concatenate(values))
    if not any(isinstance(value, _SEQUENCE) for value in values):
        return pd.Series(values).repeat(sizes).reset_index(drop=True)
    column: list[Any] = []
    for value, size in zip(values, sizes, strict=True):
        column.extend(value if isinstance(value, _SEQUENCE) else [value] * size)
    return pd.Series(column)
