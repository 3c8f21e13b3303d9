import shutil

import pandas as pd
import pytest

import lubench
from helpers import ROOT, Loudness, run
from lubench import Metric, UserError

MAE = ROOT / "examples/mae.py"
pytestmark = pytest.mark.usefixtures("no_figures")


def test_a_plugins_metric_is_scored_tested_kept_and_merged(tmp_path, clips):
    scores = run(clips, out := tmp_path / "out", ["constant", Loudness], seeds=3, plugins=[MAE])
    means = pd.read_csv(clips).groupby(["partition", "file"])["arousal"].mean()
    found = scores.query("method == 'constant' and target == 'arousal' and metric == 'mae'")["value"]
    assert found.tolist() == pytest.approx(
        [(means["test"] - means["train"].mean()).abs().mean()] * 3, abs=1e-6
    )
    tests = pd.read_csv(out / "significance.csv").query("metric == 'mae' and method_a == 'loudness'")
    assert (set(tests["alternative"]), tests["p"].max() < 0.05) == ({"less"}, True)
    assert "mae ↓" in (out / "leaderboard.md").read_text()
    pd.testing.assert_frame_equal(lubench.report(out, quiet=True), scores)
    pd.testing.assert_frame_equal(lubench.merge([out], tmp_path / "merged", quiet=True), scores)


def test_report_adds_a_metric_to_a_released_folder(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/1-trained-traces", tmp_path / "out")
    scores = lubench.report(folder, plugins=[MAE], quiet=True)
    assert set(scores.query("metric == 'mae'")["method"]) == set(scores["method"])


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"name": "nll", "better": "lower"}, "lubench's own metric"),
        ({"name": "mine"}, "must set `better`"),
        ({"name": "mine", "better": "lower"}, "mine fails on constant: ZeroDivisionError"),
    ],
)
def test_a_faulty_metric_is_named(tmp_path, clips, members, words):
    faulty = type("Faulty", (Metric,), members | {"score": lambda *_: 1 / 0})
    with pytest.raises(UserError, match=words):
        run(clips, tmp_path / "out", ["constant"], plugins=[faulty])
