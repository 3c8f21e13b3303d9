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


def test_runs_that_were_added_without_the_metric_get_no_marks_on_it(tmp_path, clips):
    run(clips, tmp_path / "a", ["constant", Loudness, "ridge"], seeds=3, plugins=[MAE])
    run(clips, tmp_path / "b", [Loudness], seeds=2, first_seed=3)

    def marks():
        summary = pd.read_csv(out / "summary.csv").query("metric == 'mae' and method == 'loudness'")
        return set(summary["n"]), "without the plugin of mae" in (out / "leaderboard.md").read_text(), summary

    lubench.merge([tmp_path / "a", tmp_path / "b"], out := tmp_path / "all", quiet=True)
    count, noted, summary = marks()
    assert (count, noted, summary["mark"].isna().all(), summary["ties_with_best"].any()) == (
        {3},
        True,
        True,
        False,
    )
    lubench.report(out, plugins=[MAE], quiet=True)
    assert marks()[:2] == ({5}, False)


def test_a_categorical_metric_has_a_table(tmp_path):
    class Positives(Metric):
        name, better, task, min_raters = "positives", "higher", "categorical", 1

        def score(self, labels, prediction):
            return (prediction.mean > 0).mean()

    folder = shutil.copytree(ROOT / "tests/formats/2-categorical", tmp_path / "out")
    lubench.report(folder, plugins=[Positives], quiet=True)
    table = (folder / "leaderboard.md").read_text().split("positives by emotion")[1]
    assert next(line for line in table.splitlines() if line.startswith("| always")).count("1.000") == 5
