import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from lubench.significance import compare, holm, marks, significance

NOISE = np.array([-0.01, 0.0, 0.01])


def column(metric="ccc_mean", **methods):
    rows = [(m, seed, metric, value) for m, values in methods.items() for seed, value in enumerate(values)]
    return pd.DataFrame(rows, columns=["method", "seed", "metric", "value"])


def stars(scores, anchors=frozenset(), failed=frozenset()):
    return marks(significance(scores, set(anchors)), set(anchors), set(failed))


@given(st.integers(0, 10_000), st.integers(2, 12), st.integers(2, 12), st.sampled_from(["greater", "less"]))
def test_p_values_match_scipy(seed, n_a, n_b, alternative):
    rng = np.random.default_rng(seed)
    a, b, fixed = rng.normal(0.5, 1, n_a), rng.normal(0, 0.3, n_b), np.full(n_b, 0.1)
    for ours, theirs, name in (
        (
            compare(a, b, alternative),
            stats.ttest_ind(a, b, equal_var=False, alternative=alternative),
            "welch",
        ),
        (compare(a, fixed, alternative), stats.ttest_1samp(a, 0.1, alternative=alternative), "one-sample"),
        (compare(-fixed, -a, alternative), stats.ttest_1samp(a, 0.1, alternative=alternative), "one-sample"),
    ):
        assert (ours["statistic"], ours["p"]) == pytest.approx((theirs.statistic, theirs.pvalue))
        assert ours["test"] == name


@pytest.mark.parametrize("size", [1, 2, 30])
def test_holm_matches_statsmodels_and_skips_nan(size):
    p = np.random.default_rng(size).random(size) ** 4
    expected = multipletests(p, method="holm")[1]
    np.testing.assert_allclose(holm(np.r_[np.nan, p]), np.r_[np.nan, expected])


def test_marks_follow_each_metrics_direction():
    values = {"high": 0.99 + NOISE / 2, "middle": 0.88 + NOISE, "low": 0.5 + NOISE}
    assert stars(column("ccc_mean", **values)) == {"high": "**", "middle": "*"}
    assert stars(column("nll", **values)) == {"low": "**", "middle": "*"}
    assert stars(column("coverage_90", **values)) == {"middle": "**", "high": "*"}


def test_an_anchor_is_compared_but_changes_no_mark_or_correction():
    plain = column(a=0.5 + NOISE, b=0.501 + NOISE)
    anchored = pd.concat([plain, column(constant=[0, 0, 0])])
    tests = significance(anchored, {"constant"}).set_index(["method_a", "method_b"])
    assert stars(anchored, {"constant"}) == {}
    assert tests.loc[("a", "constant"), "p_adjusted"] < 0.05
    assert tests.loc[("b", "a"), "p_adjusted"] == significance(plain, set())["p_adjusted"].min()


@pytest.mark.parametrize(
    ("a", "b", "why"),
    [
        ([0.9], [0.1], "one seed"),
        ([0.9] * 3, [0.1] * 3, "varies"),
        ([0.9, np.nan, 0.91], 0.1 + NOISE, "number"),
    ],
)
def test_no_mark_without_a_test(a, b, why):
    assert stars(column(a=a, b=b)) == {}
    assert significance(column(a=a, b=b), set())["test"].str.contains(why).all()


def test_a_method_with_a_failed_run_gets_no_mark():
    assert stars(column(a=0.9 + NOISE[:2], b=0.1 + NOISE), failed={"a"}) == {}


def test_nobody_is_better_than_all_others_if_one_of_them_has_no_scores():
    assert stars(column(a=0.9 + NOISE, b=0.1 + NOISE), failed={"z"}) == {"a": "*"}


def test_identical_methods_rarely_get_a_mark():
    index = pd.MultiIndex.from_product(
        [range(400), list("abcdef"), range(10)], names=["trial", "method", "seed"]
    )
    values = np.random.default_rng(0).normal(size=len(index))
    scores = pd.DataFrame({"metric": "ccc_mean", "value": values}, index).reset_index()
    marked = significance(scores, set()).groupby("trial")["p_adjusted"].min() < 0.05
    assert stats.binomtest(marked.sum(), 400, 0.05, alternative="greater").pvalue > 0.05
