import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.meta_analysis import effectsize_smd
from statsmodels.stats.multitest import multipletests

from lubench.evaluation.significance import holm, paired, welch

SIDES = st.sampled_from(["greater", "less"])


def samples(*sides):
    return [dict(enumerate(side)) for side in sides]


def assert_matches(ours, at, alternative, test):
    theirs, interval = test(alternative=alternative), test().confidence_interval()
    assert (ours.statistic[at], ours.p(alternative)[at]) == pytest.approx((theirs.statistic, theirs.pvalue))
    assert ours.margin[at] == pytest.approx((interval.high - interval.low) / 2)


@given(st.integers(0, 10_000), st.integers(2, 20), st.integers(2, 20), SIDES)
def test_welch_matches_scipy(seed, n_a, n_b, alternative):
    assume(min(n_a, n_b) > 6 or max(n_a, n_b) <= 2 * min(n_a, n_b))
    rng = np.random.default_rng(seed)
    a, b = rng.normal(0.5, 1, n_a), rng.normal(0, 0.3, n_b)
    ours = welch(samples(a, b, np.full(n_b, 0.1)))
    assert_matches(ours, (0, 1), alternative, lambda **k: stats.ttest_ind(a, b, equal_var=False, **k))
    assert_matches(ours, (0, 2), alternative, lambda **k: stats.ttest_1samp(a, 0.1, **k))
    assert_matches(ours, (2, 0), alternative, lambda **k: stats.ttest_1samp(-a, -0.1, **k))
    assert (list(ours.test[0, 1:]), list(ours.n[0, 1:])) == (["welch", "one-sample"], [min(n_a, n_b), n_a])
    # statsmodels approximates the correction.
    g = effectsize_smd(a.mean(), a.std(ddof=1), n_a, b.mean(), b.std(ddof=1), n_b)[0]
    assert ours.effect[0, 1] == pytest.approx(g, rel=0.015)


def test_a_few_seeds_against_many_have_their_own_degrees_of_freedom():
    a, b = [0.5, 0.51, 0.52], np.random.default_rng(0).normal(0, 0.3, 7)
    ours, statistic = welch(samples(a, b)), stats.ttest_ind(a, b, equal_var=False).statistic
    assert (ours.test[0, 1], ours.p("greater")[0, 1]) == (
        "welch-hsu",
        pytest.approx(stats.t.sf(statistic, 2)),
    )


@given(st.integers(0, 10_000), st.integers(3, 20), SIDES)
def test_the_paired_test_matches_scipy_on_the_shared_speakers(seed, n, alternative):
    a, b = np.random.default_rng(seed).normal(size=(2, n))
    first, second = samples(a, b)
    ours = paired([first | {"only here": 9.0}, dict(reversed(second.items()))])
    assert_matches(ours, (0, 1), alternative, lambda **k: stats.ttest_rel(a, b, **k))
    assert ours.n[0, 1] == n


def test_the_effect_size_is_unbiased_in_small_samples():
    rng = np.random.default_rng(0)
    draws = [samples(rng.normal(1, 1, 5), rng.normal(0, 1, 5)) for _ in range(1500)]
    assert np.mean([welch(each).effect[0, 1] for each in draws]) == pytest.approx(1, abs=0.05)
    assert np.mean([paired(each).effect[0, 1] for each in draws]) == pytest.approx(0.5**0.5, abs=0.05)


@pytest.mark.parametrize("size", [1, 2, 30])
def test_holm_matches_statsmodels_and_skips_nan(size):
    p = np.random.default_rng(size).random(size) ** 4
    expected = multipletests(p, method="holm")[1]
    np.testing.assert_allclose(holm(np.r_[np.nan, p]), np.r_[np.nan, expected])
