"""The test over seeds and speakers together, against loops over the speakers and SciPy."""

from collections import defaultdict

import audmetric
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.metrics import f1_score

import lubench
from helpers import ROOT, Loudness, edit_table, study
from lubench import Prediction
from lubench.data.labels import Labels
from lubench.evaluation import scoring
from lubench.evaluation.sums import Speakers, break_down
from lubench.reporting.results import Scorer
from lubench.storage.plan_record import PlanRecord
from lubench.storage.store import Store
from lubench.tasks.categorical import scoring as categorical
from lubench.tasks.task import find_task

pytestmark = pytest.mark.usefixtures("no_figures")


def expected_test(a, b, sizes):
    """The p-value of "a is greater" and the interval's half width.

    Each side is [seeds, 1 + speakers]: the score on all speakers, and then without each one.
    """
    gaps, n = a.mean(axis=0) - b.mean(axis=0), len(sizes)
    speakers = (n - 1) / n * ((gaps[1:] - gaps[0]) ** 2).sum()
    speaker_freedom = max(1 / np.sqrt(((sizes / sizes.sum()) ** 3).sum()) - 1, 1)
    seeds = stats.sem(a[:, 0]) ** 2 + stats.sem(b[:, 0]) ** 2
    seed_freedom = len(a) - 1 if len(a) < 5 else stats.ttest_ind(a[:, 0], b[:, 0], equal_var=False).df

    def half_width(tail):
        quantiles = stats.t.isf(tail, [seed_freedom, speaker_freedom])
        return np.sqrt(quantiles**2 @ [seeds, speakers])

    tail = np.exp(optimize.brentq(lambda log: half_width(np.exp(log)) - abs(gaps[0]), -60, np.log(0.5)))
    return tail if gaps[0] > 0 else 1 - tail, half_width(0.025)


def compared(metric="ccc_mean", **methods):
    """The tests of scores that are given as [seeds, speakers]."""
    rows = [
        (method, seed, f"s{speaker}", metric, value)
        for method, own in methods.items()
        for (seed, speaker), value in np.ndenumerate(own)
    ]
    table = pd.DataFrame(rows, columns=["method", "seed", "speaker", "metric", "value"])
    return lubench.compare(table, quiet=True).set_index(["method_a", "method_b"])


@pytest.mark.parametrize(("seeds", "speakers", "noise"), [(2, 5, 0.02), (4, 30, 1e-3), (10, 7, 0.05)])
def test_compare_adds_the_seeds_and_the_speakers_variance(seeds, speakers, noise):
    rng = np.random.default_rng(seeds)
    a, b = (mean + rng.normal(0, 0.03, speakers) + rng.normal(0, noise, (seeds, 1)) for mean in (0.55, 0.5))
    sides = (
        np.transpose([own.mean(1), *(np.delete(own, at, 1).mean(1) for at in range(speakers))])
        for own in (a, b)
    )
    p, half = expected_test(*sides, np.ones(speakers))
    test = compared(a=a, b=b).loc["a", "b"]
    assert (test["test"], test["n"]) == ("seeds-and-speakers", speakers)
    assert (test["p"], test["ci_high"] - test["difference"]) == pytest.approx((p, half), rel=1e-5)


def test_two_deterministic_methods_get_the_paired_test():
    a, b = np.random.default_rng(0).normal([[0.55], [0.5]], 0.03, (2, 8))
    test = compared(a=[a, a], b=[b, b]).loc["a", "b"]
    expected = (
        stats.ttest_rel(a, b, alternative="greater").pvalue,
        *stats.ttest_rel(a, b).confidence_interval(),
    )
    assert test[["p", "ci_low", "ci_high"]].tolist() == pytest.approx(expected)


def test_speakers_who_all_agree_leave_welchs_test():
    rng = np.random.default_rng(0)
    (a, b), speakers = rng.normal([[0.55], [0.5]], 0.03, (2, 6)), rng.normal(0, 0.1, 5)
    test = compared(a=np.add.outer(a, speakers), b=np.add.outer(b, speakers)).loc["a", "b"]
    assert test["p"] == pytest.approx(stats.ttest_ind(a, b, equal_var=False, alternative="greater").pvalue)


def test_one_seed_or_no_variation_gives_no_test():
    a, b = np.random.default_rng(0).normal([[0.9], [0.1]], 0.01, (2, 8))
    tests = compared(a=[a, a], b=[b], c=[a - 0.1, a - 0.1])
    assert tests["p"].isna().all()
    assert tests.loc["a", "test"].tolist() == [
        "none: only one seed",
        "none: the difference varies between neither seeds nor speakers",
    ]


@given(st.integers(0, 10_000), st.sampled_from([0, 1000]))
def test_the_sums_give_the_scores_without_each_group_of_speakers(seed, offset):
    rng = np.random.default_rng(seed)
    rows = rng.integers(6, 15, 5)
    ratings = offset + rng.normal(size=(rows.sum(), 1, 4))
    ratings[:, :, 1:][rng.random((rows.sum(), 1, 3)) < 0.2] = np.nan
    labels = Labels.from_ratings(ratings, 0.05)
    prediction = Prediction(
        labels.mean + rng.normal(size=labels.mean.shape), rng.uniform(0.5, 2, (len(ratings), 1))
    )
    speakers = Speakers.of(list("abcad"), rows, [["b", "d"]])
    found = break_down(scoring.summed(labels, prediction, ("t",)), speakers)
    for group, names in enumerate(["a", "bd", "c"]):
        kept = np.flatnonzero(~np.isin(np.repeat(list("abcad"), rows), list(names)))
        own = dict(zip(found.keys, found.left_out[:, group], strict=True))
        assert own == pytest.approx(scoring.score(labels[kept], prediction[kept], ("t",)))
        truth, mean = (each.mean[kept, 0].astype(float) for each in (labels, prediction))
        assert own["t", "ccc_mean"] == pytest.approx(audmetric.concordance_cc(truth, mean))


def test_the_sums_give_the_f_scores_without_each_speaker():
    layout = categorical.Layout(("self", "perceived"), ("angry", "sad", "happy"))
    truth, said = np.random.default_rng(0).integers(0, 2, (2, 40, 6))
    labels, speakers = Labels.from_ratings(truth[..., None].astype(float), 0), np.arange(40) // 10
    sums = categorical.summed(labels, Prediction(said.astype(float)), layout.targets())
    found = break_down(sums, Speakers.of(list("abcd"), [10] * 4, []))
    for speaker in range(4):
        own, kept = dict(zip(found.keys, found.left_out[:, speaker], strict=True)), speakers != speaker
        expected = f1_score(truth[kept, :3], said[kept, :3], average=None)
        scores = [own[f"self/{name}", "f1"] for name in (*layout.emotions, categorical.MEAN)]
        assert scores == pytest.approx([*expected, expected.mean()])


def test_a_run_of_six_speakers_is_tested_over_both_by_default(tmp_path, traces):
    edit_table(traces, lambda table: table[table["file"] != "audio/3.wav"].drop(columns="partition"))
    out, plugins = tmp_path / "out", [ROOT / "examples/mae.py"]
    study(out, traces, ["constant", Loudness], seeds=3, folds=3, over="auto")
    assert "over seeds and speakers (n = 6) together" in (out / "leaderboard.md").read_text()
    lubench.report(out, plugins=plugins, quiet=True)
    tests = pd.read_csv(out / "significance.csv").query("target == 'arousal' and method_a == 'loudness'")

    store = Store(out)
    scorer, runs = Scorer(store, find_task("dimensional")), defaultdict(list)
    for entry in PlanRecord.read(store).entries:
        prediction, truth = scorer.read(entry)
        runs[entry.method].append(prediction.mean[:, 0].astype(float))
    rated, speakers = truth.labels.count[:, 0] > 0, np.repeat(truth.speakers, truth.rows)
    names, sizes = np.unique(speakers[rated], return_counts=True)

    def scores(method, metric):
        true, kept = truth.labels.mean[:, 0].astype(float), [rated & (speakers != n) for n in ["", *names]]
        return np.array([[metric(true[rows], run[rows]) for rows in kept] for run in runs[method]])

    metrics = {"ccc_mean": audmetric.concordance_cc, "mae": lambda x, y: -audmetric.mean_absolute_error(x, y)}
    for name, metric in metrics.items():
        ours, constant = (scores(method, metric) for method in ("loudness", "constant"))
        if name == "ccc_mean":
            constant -= min(constant[0, 0], 0)
        (test,) = tests[tests["metric"] == name].itertuples()
        expected = expected_test(ours, constant, sizes)
        assert (test.p, test.ci_high - test.difference) == pytest.approx(expected, rel=1e-3), name


def test_the_speakers_of_a_group_are_left_out_together(tmp_path, clips):
    edit_table(
        clips, lambda t: t.drop(columns="partition").assign(session=t["speaker"].str[1].astype(int) // 2)
    )
    study(out := tmp_path / "out", clips, folds=3, over="auto", **{"table.group": "session"})
    assert set(pd.read_csv(out / "significance.csv")["n"]) == {3}
    assert "such as those of one session, count as one" in (out / "leaderboard.md").read_text()


def test_the_papers_study_keeps_its_test_and_says_what_that_leaves_out(tmp_path, clips):
    edit_table(clips, lambda table: table.drop(columns="partition"))
    study(out := tmp_path / "out", clips, folds=3)
    assert set(pd.read_csv(out / "summary.csv")["unit"]) == {"seeds"}
    assert "its marks hold for these speakers, and may not hold" in (out / "leaderboard.md").read_text()
    lubench.report(out, over="both", quiet=True)
    assert set(pd.read_csv(out / "summary.csv")["unit"]) == {"both"}
