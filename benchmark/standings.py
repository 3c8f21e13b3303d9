"""One column of a leaderboard: each method's mean and interval, the tests, the marks and the ties."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lubench.errors import UserError, unknown
from lubench.significance import ALPHA, Differences, Sample, holm, margin, paired, welch

TEST_FIELDS = [
    *("method_a", "method_b", "test", "alternative", "n", "statistic", "p", "p_adjusted"),
    *("difference", "ci_low", "ci_high", "effect_size"),
]
SUMMARY_FIELDS = ["method", "unit", "n", "mean", "deviation", "ci_low", "ci_high", "mark", "ties_with_best"]


@dataclass(frozen=True)
class Rules:
    """What the tests are over, and how they are corrected."""

    over: str = "seeds"
    correction: str = "holm"

    def __post_init__(self) -> None:
        for name, known in (("over", ("seeds", "speakers")), ("correction", ("holm", "none"))):
            if (value := getattr(self, name)) not in known:
                raise UserError(f"--{name}: {unknown('value', value, known)}")

    def differences(self, samples: Sequence[Sample]) -> Differences:
        return welch(samples) if self.over == "seeds" else paired(samples)


@dataclass(frozen=True)
class Standing:
    """A method's scores in one column. `margin` is half the width of the mean's 95 % interval.

    `tied` includes the `best`. Both are False throughout a column that has no test.
    """

    n: int
    mean: float
    deviation: float
    margin: float
    mark: str
    best: bool
    tied: bool


class Column:
    """Judges scores, given as (method, seed or speaker, value). A speaker's seeds are averaged.

    `better` is "greater", "less" or the value to be nearest to. Anchors neither get nor give marks. A method
    with a failed run gets none, because the seeds that survive may flatter it.
    """

    def __init__(
        self,
        scores: Iterable[tuple[str, Hashable, float]],
        better: str | float,
        rules: Rules,
        anchors: Collection[str] = (),
        failed: Collection[str] = (),
    ) -> None:
        values: dict[str, dict[Hashable, list[float]]] = defaultdict(lambda: defaultdict(list))
        for method, unit, value in scores:
            values[method][unit].append(value)
        self.methods, self.better, self.rules = list(values), better, rules
        self.alternative = better if isinstance(better, str) else "less"

        def averaged(units: Mapping[Hashable, list[float]], aim: str | float = "") -> Sample:
            return {
                unit: sum(each if isinstance(aim, str) else (abs(v - aim) for v in each)) / len(each)
                for unit, each in units.items()
            }

        #: What is tested: the scores, or their distances from the aim.
        self.samples = {method: averaged(units, better) for method, units in values.items()}
        self.differences = rules.differences(list(self.samples.values()))
        self._anchor = anchor = np.array([method in anchors for method in values])
        self._pairs = ~np.eye(len(values), dtype=bool)
        self._ranked = self._pairs & np.logical_and.outer(~anchor, ~anchor)
        self.p = np.where(self._pairs, self.differences.p(self.alternative), np.nan)
        self.p_adjusted = self.p.copy()
        # Pairs with an anchor form a second family, so that they cost the others no power.
        for family in (self._ranked, ~self._ranked) if rules.correction == "holm" else ():
            self.p_adjusted[family] = holm(self.p[family])

        #: Whether a is significantly better than b.
        self.wins = self.p_adjusted < ALPHA
        # Nobody has been shown to beat a method of which no run survives.
        all_here = all(method in values or method in anchors for method in failed)
        best, tied = self._ties(np.array([method not in failed for method in values]))
        self.standings = {}
        for index, (method, units) in enumerate(values.items()):
            shown, won = np.array(list(averaged(units).values())), self.wins[index, self._ranked[index]]
            won &= method not in failed
            n, mark = len(shown), "" if not won.any() else "**" if all_here and won.all() else "*"
            with np.errstate(all="ignore"):
                mean, deviation = float(shown.mean()), float(shown.std(ddof=1)) if n > 1 else np.nan
            half = float(margin(deviation / np.sqrt(n), n - 1))
            ranks = bool(best[index]), bool(tied[index])
            self.standings[method] = Standing(n, mean, deviation, half, mark, *ranks)

    def _ties(self, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Who has the best mean, and who ties with it: down the means, until one is significantly beaten.

        So noise makes no tie. Anchors and methods that are not `whole` can beat others, and get neither.
        """
        means = np.array([sum(sample.values()) / len(sample) for sample in self.samples.values()])
        eligible = ~self._anchor & np.isfinite(means)
        costs = np.where(eligible, -means if self.alternative == "greater" else means, np.inf)
        best, tested = costs == costs.min(), eligible & np.isfinite(self.p[costs.argmin()])
        beaten = costs.min(where=self.wins.any(axis=0), initial=np.inf)
        tied = whole & (tested | (best & tested.any())) & (costs < beaten)
        return best & tied, tied

    def untested(self) -> dict[str, list[str]]:
        """By reason, the methods with an untested pair: those with no test at all, if there are such."""
        missing, tests, found = self._ranked & np.isnan(self.p), self.differences.test, {}
        never = (missing == self._ranked).all(axis=1)
        for test in np.unique(tests[missing]):
            involved = (missing & (tests == test)).any(axis=1)
            culprits = involved & never if (involved & never).any() else involved
            found[str(test).removeprefix("none: ")] = [self.methods[at] for at in np.flatnonzero(culprits)]
        return found

    def unbeaten_anchors(self) -> list[str]:
        """The anchors that were tested, and that no method is shown to beat."""
        tested = np.isfinite(self.p[~self._anchor]).any(axis=0)
        unbeaten = self._anchor & tested & ~self.wins[~self._anchor].any(axis=0)
        return [self.methods[index] for index in np.flatnonzero(unbeaten)]

    def tests(self) -> dict[str, Any]:
        """`TEST_FIELDS` for each ordered pair: those without an anchor first."""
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
                s.tied,
            )
            for m, s in self.standings.items()
        )
        return dict(zip(SUMMARY_FIELDS, zip(*rows, strict=True), strict=True))


def stacked(parts: Iterable[Mapping[str, Any]], fields: list[str]) -> pd.DataFrame:
    """One table from parts that each give some `fields`: as equally long sequences, or as single values."""
    columns: dict[str, list[Any]] = {name: [] for name in fields}
    for part in parts:
        size = max(len(v) for v in part.values() if isinstance(v, np.ndarray | tuple | list))
        for name, column in columns.items():
            value = part.get(name)
            value = value.tolist() if isinstance(value, np.ndarray) else value
            column.extend(value if isinstance(value, tuple | list) else [value] * size)
    return pd.DataFrame(columns)
