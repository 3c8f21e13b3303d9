import numpy as np
import pytest
from scipy import stats

from lubench.evaluation.standings import Column, Rules

NOISE = np.array([-0.01, 0.0, 0.01])


def column(better="greater", baselines=(), failed=(), correction="holm", **methods):
    scores = [(m, seed, value) for m, values in methods.items() for seed, value in enumerate(values)]
    return Column(scores, better, Rules("seeds", correction), baselines, failed)


def stars(*arguments, **keywords):
    return {
        method: each.mark for method, each in column(*arguments, **keywords).standings.items() if each.mark
    }


def ties(**keywords):
    return [
        method + "!" * each.best for method, each in column(**keywords).standings.items() if each.contender
    ]


def test_marks_follow_each_metrics_direction():
    values = {"high": 0.99 + NOISE / 2, "middle": 0.88 + NOISE, "low": 0.5 + NOISE}
    assert stars("greater", **values) == {"high": "**", "middle": "*"}
    assert stars("less", **values) == {"low": "**", "middle": "*"}
    assert stars(0.9, **values) == {"middle": "**", "high": "*"}


def test_a_baseline_is_compared_but_changes_no_mark_or_correction():
    plain = {"a": 0.5 + NOISE, "b": 0.501 + NOISE}
    with_baseline = column(baselines=["constant"], **plain, constant=[0, 0, 0])
    assert not any(each.mark for each in with_baseline.standings.values())
    assert with_baseline.wins[0, 2]
    assert with_baseline.p_adjusted[1, 0] == column(**plain).p_adjusted[1, 0]
    assert with_baseline.unbeaten_baselines() == {}
    above = {"baselines": ["constant"], **plain, "constant": [0.9] * 3}
    assert (column(**above).unbeaten_baselines(), ties(**above)) == ({"constant": None}, [])


@pytest.mark.parametrize(
    ("a", "b", "why"),
    [
        ([0.9], [0.1], "one seed"),
        ([0.9], 0.1 + NOISE, "one seed"),
        ([0.9] * 3, [0.1] * 3, "varies"),
        ([0.9] * 3, [0.9] * 3, "varies"),
        ([0.1 + 0.2, 0.3, 0.3], [0.1] * 3, "varies"),
        ([0.9, np.nan, 0.91], 0.1 + NOISE, "number"),
        ([1e200, 2e200, 4e200], 0.1 + NOISE, "number"),
        ([0.9, np.inf, 0.91], 0.1 + NOISE, "number"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_no_mark_and_no_tie_without_a_test(a, b, why):
    assert (stars(a=a, b=b), ties(a=a, b=b)) == ({}, [])
    ((reason, methods),) = column(a=a, b=b).untested().items()
    assert (why in reason, methods) == (True, ["a", "b"])


def test_a_method_with_a_failed_run_gets_no_mark_and_hands_its_place_to_nobody():
    values = {"failed": ["a"], "a": 0.9 + NOISE[:2], "b": 0.1 + NOISE, "c": 0.101 + NOISE}
    assert (stars(**values), ties(**values)) == ({}, [])
    assert column(baselines=["k"], k=[0.5] * 3, **values).unbeaten_baselines() == {}
    values["a"] = 0.102 + NOISE[::2]
    assert ties(**values) == ["b", "c"]


@pytest.mark.parametrize("third", [{"failed": ["z"]}, {"z": [0.0]}, {"z": [0.0, np.nan]}])
def test_nobody_is_better_than_all_others_if_one_of_them_has_no_test(third):
    assert stars(a=0.9 + NOISE, b=0.1 + NOISE, **third) == {"a": "*"}


def test_ties_and_intervals():
    values = {"a": 0.9 + NOISE, "b": 0.899 + NOISE, "c": 0.1 + NOISE, "untested": [0.5]}
    assert ties(**values) == ties(**values, noisy=[-5, 0, 5]) == ["a!", "b"]
    assert column(**values).untested() == {"only one seed": ["untested"]}
    each, expected = column(**values).standings["a"], stats.ttest_1samp(values["a"], 0).confidence_interval()
    assert (each.mean - each.margin, each.mean + each.margin) == pytest.approx(tuple(expected))


def test_a_speakers_seeds_are_averaged_before_the_paired_test():
    values = np.random.default_rng(0).normal(size=(2, 6, 3))
    scores = [("ab"[method], speaker, value) for (method, speaker, _), value in np.ndenumerate(values)]
    found = Column(scores, "less", Rules("speakers", "none"))
    assert found.p_adjusted[0, 1] == pytest.approx(
        stats.ttest_rel(*values.mean(2), alternative="less").pvalue
    )


def marked_share(seeds, correction, trials):
    rng = np.random.default_rng(0)
    draws = (
        {name: rng.normal(size=n) for name, n in zip("abcdef", seeds, strict=True)} for _ in range(trials)
    )
    return np.mean([bool(stars(correction=correction, **each)) for each in draws])


@pytest.mark.parametrize("seeds", [[10] * 6, [3] * 6, [10, 10, 8, 8, 5, 5], [10, 10, 5, 5, 3, 2]])
def test_six_identical_methods_get_a_mark_in_at_most_five_percent_of_columns(seeds):
    assert marked_share(seeds, "holm", 2000) <= 0.05


def coverage_marked_share(bias, trials):
    """Six methods whose coverage is `bias` from 0.9, on both sides, and which vary by unequal amounts."""
    rng = np.random.default_rng(0)
    shapes = list(zip("abcdef", [1, -1] * 3, [0, 0.001, 0.003, 0.01, 0.01, 0.03], strict=True))
    draws = (
        {name: rng.normal(0.9 + side * bias, deviation, 10) for name, side, deviation in shapes}
        for _ in range(trials)
    )
    return np.mean([bool(stars(0.9, **each)) for each in draws])


@pytest.mark.parametrize("bias", [0, 0.02])
def test_equally_good_coverage_gets_a_mark_in_at_most_five_percent_of_columns(bias):
    assert coverage_marked_share(bias, 1000) <= 0.05


def test_without_the_correction_most_columns_get_one():
    assert marked_share([10] * 6, "none", 400) == pytest.approx(0.57, abs=0.06)
