"""One-tailed tests between methods over seeds, Holm's correction, and the marks."""

from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

ALPHA = 0.05
TEST_COLUMNS = ["method_a", "method_b", "test", "alternative", "n", "statistic", "p", "p_adjusted"]
#: Whether a "greater" or a "less" value is better, or the value to be nearest to.
BETTER: dict[str, str | float] = {
    "ccc_mean": "greater",
    "ccc_std": "greater",
    "kl_gaussian": "less",
    "kl_t": "less",
    "nll": "less",
    "crps": "less",
    "coverage_90": 0.9,
}


def column_keys(scores: pd.DataFrame) -> list[str]:
    """The fields that name a column of the leaderboard."""
    return [name for name in scores.columns if name not in ("method", "seed", "value")]


def significance(scores: pd.DataFrame, anchors: set[str]) -> pd.DataFrame:
    """Test "a is better than b" for every ordered pair of methods in every column.

    Holm's family is a column's pairs. Pairs with an anchor form a second family, so that they cost the
    others no power.
    """
    keys, rows = column_keys(scores), []
    for key, column in scores.groupby(keys, sort=False):
        names = dict(zip(keys, key, strict=True))
        better = BETTER[names["metric"]]
        values = {method: group["value"].to_numpy() for method, group in column.groupby("method", sort=False)}
        if not isinstance(better, str):
            values, better = {method: np.abs(v - better) for method, v in values.items()}, "less"
        for with_anchor in (False, True):
            pairs = [pair for pair in permutations(values, 2) if bool(anchors & set(pair)) == with_anchor]
            tests = [compare(values[a], values[b], better) for a, b in pairs]
            adjusted = holm(np.array([test["p"] for test in tests]))
            rows += [
                names | {"method_a": a, "method_b": b, "alternative": better, "p_adjusted": p} | test
                for (a, b), test, p in zip(pairs, tests, adjusted, strict=True)
            ]
    return pd.DataFrame(rows, columns=[*keys, *TEST_COLUMNS])


def compare(a: np.ndarray, b: np.ndarray, alternative: str) -> dict[str, Any]:
    """Welch's test that a's mean is `alternative` ("greater" or "less") than b's.

    If one side does not vary, the same formula is the one-sample test against its value.
    """
    n = min(len(a), len(b))
    untested = {"n": n, "statistic": np.nan, "p": np.nan}
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return untested | {"test": "none: a score is not a number"}
    if n < 2:
        return untested | {"test": "none: only one seed"}
    # Rounding is not variation between seeds.
    varies = [np.ptp(side) > 1e-9 * np.abs(side).max() for side in (a, b)]
    if not any(varies):
        return untested | {"test": "none: neither side varies between seeds"}
    sizes = np.array([len(a), len(b)])
    errors = np.array([a.var(ddof=1), b.var(ddof=1)]) * varies / sizes
    statistic = (a.mean() - b.mean()) / np.sqrt(errors.sum())
    freedom = errors.sum() ** 2 / (errors**2 / (sizes - 1)).sum()
    p = special.stdtr(freedom, -statistic if alternative == "greater" else statistic)
    return {
        "test": "welch" if all(varies) else "one-sample",
        "n": sizes[varies].min(),
        "statistic": statistic,
        "p": p,
    }


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values. A NaN stays NaN, and is not counted in the family."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def marks(tests: pd.DataFrame, anchors: set[str], failed: set[str]) -> dict[str, str]:
    """One column's marks: `**` is better than all other methods, `*` better than some.

    Anchors neither get nor give marks. A method with a failed run gets none, because the seeds that
    survive may flatter it. If none survives, nobody has been shown to beat it.
    """
    ranked = tests[~tests["method_a"].isin(anchors | failed) & ~tests["method_b"].isin(anchors)]
    wins = (ranked["p_adjusted"] < ALPHA).groupby(ranked["method_a"])
    all_tested = failed - anchors <= set(tests["method_b"])
    return {method: "**" if all_tested and won.all() else "*" for method, won in wins if won.any()}
