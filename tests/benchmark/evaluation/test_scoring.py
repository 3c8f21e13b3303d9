import audmetric
import numpy as np
import pytest
import scoringrules
from scipy import stats

from lubench import Gaussian, Prediction
from lubench.data.labels import Labels
from lubench.evaluation.scoring import METRICS, coverage, score, score_groups


def test_every_metric_matches_a_loop_over_frames_with_absent_raters():
    rng = np.random.default_rng(0)
    ratings = rng.normal(0, 0.3, (200, 2, 5)).astype(np.float32)
    ratings[:20] = 0.25
    ratings[rng.random(ratings.shape) < 0.45] = np.nan
    mean, spread = rng.normal(0, 0.2, (200, 2)), rng.uniform(0.1, 0.5, (200, 2))
    loc, scale = mean + 0.05, spread * 1.5
    scores = score(
        Labels.from_ratings(ratings, 0.05), Prediction(mean, spread, Gaussian(loc, scale)), ("a", "v")
    )

    for index, target in enumerate("av"):
        rows = {metric: [] for metric in METRICS}
        for frame, given in enumerate(ratings[:, index].astype(float)):
            y, q = given[~np.isnan(given)], stats.norm(loc[frame, index], scale[frame, index])
            if len(y) >= 1:
                rows["ccc_mean"].append((y.mean(), mean[frame, index]))
                rows["nll"].append(-q.logpdf(y).mean())
                rows["crps"].append(scoringrules.crps_normal(y, q.mean(), q.std()).mean())
                rows["coverage_90"].append(((q.ppf(0.05) <= y) & (y <= q.ppf(0.95))).mean())
            if len(y) >= 2:
                rows["ccc_std"].append((y.std(ddof=1), spread[frame, index]))
                truth = y.mean(), max(y.std(ddof=1), 0.05)
                truths = {"kl_gaussian": stats.norm(*truth)} | (
                    {"kl_t": stats.t(len(y), *truth)} if len(y) > 2 else {}
                )
                for metric, p in truths.items():
                    rows[metric].append(-q.logpdf(p.mean()) + p.var() / (2 * q.var()) - p.entropy())
        for metric, values in rows.items():
            expected = audmetric.concordance_cc(*np.transpose(values)) if "ccc" in metric else np.mean(values)
            assert scores[target, metric] == pytest.approx(expected, abs=1e-5), metric


def test_a_metric_is_absent_without_a_spread_or_enough_raters():
    labels = Labels.from_ratings(np.random.default_rng(0).normal(size=(9, 1, 2)), 0.01)
    assert list(score(labels, Prediction(labels.mean), ("a",))) == [("a", "ccc_mean")]
    scored = score(labels, Prediction(labels.mean, labels.spread), ("a",))
    assert {metric for _, metric in scored} == set(METRICS) - {"kl_t"}


def test_scores_do_not_depend_on_the_size_of_a_batch(monkeypatch):
    rng = np.random.default_rng(0)
    ratings = rng.normal(size=(50, 2, 4))
    ratings[:20, 0, 1:] = ratings[30:, 1] = np.nan
    prediction = Prediction(rng.normal(size=(50, 2)), rng.uniform(0.5, 1, (50, 2)))
    whole = score(Labels.from_ratings(ratings, 0.01), prediction, ("a", "v"))
    monkeypatch.setattr("lubench.base.parallel.BATCH_RATINGS", 56)
    assert score(Labels.from_ratings(ratings, 0.01), prediction, ("a", "v")) == pytest.approx(
        whole, rel=1e-12
    )


def test_groups_and_the_calibration_curve_agree_with_the_plain_scores():
    rng = np.random.default_rng(1)
    ratings = np.where(rng.random((60, 2, 4)) < 0.3, np.nan, rng.normal(size=(60, 2, 4)))
    labels = Labels.from_ratings(ratings, 0.05)
    prediction = Prediction(rng.normal(size=(60, 2)), rng.uniform(0.5, 2, (60, 2)))
    groups = [np.arange(0, 60, 2), np.arange(1, 58, 2), np.array([59])]
    found = score_groups(labels, prediction, ("a", "v"), groups)
    assert found == [pytest.approx(score(labels[rows], prediction[rows], ("a", "v"))) for rows in groups]
    assert ("a", "ccc_mean") in found[1].keys() - found[2].keys()

    pooled = score(labels, prediction, ("a", "v"))
    expected = [[0, 0], [pooled["a", "coverage_90"], pooled["v", "coverage_90"]], [1, 1]]
    np.testing.assert_allclose(coverage(labels, prediction, np.array([0, 0.9, 1])), expected, 1e-6)
