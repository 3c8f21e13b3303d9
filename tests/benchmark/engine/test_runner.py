import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from filelock import FileLock

import lubench
from helpers import PAPER_METHODS, command, edit_table, entries, predictions, run, trained, write_table
from lubench import Method, Prediction, RunsFailed, UserError
from lubench.evaluation.scoring import METRICS
from lubench.methods.constant import Constant
from lubench.reporting.build import write_report
from lubench.reporting.markdown import as_markdown
from lubench.storage.store import Store
from lubench.tasks.task import find_task

ALL = ["constant", *PAPER_METHODS]


class Noise(Method):
    """Draws from the global generator, and keeps nothing that could be stored."""

    name = "noise"

    def fit(self, train):
        self.model = object()

    def predict(self, speech):
        return Prediction(np.random.normal(size=(self.rows(speech), 2)))


class Vandal(Noise):
    name = "=a_b & <c>|"

    def fit(self, train):
        for example in train.examples:
            example.labels.mean[:] = 9
        torch.rand(5)


@pytest.mark.parametrize("corpus", ["clips", "traces"])
def test_reported_labels_change_no_prediction(tmp_path, request, corpus):
    table, both = request.getfixturevalue(corpus), ["dev", "test"]
    before = run(table, tmp_path / "a", ALL, report=both)
    edit_table(
        table, lambda t: t.assign(arousal=t["arousal"].where(t["partition"] == "train", 3 * t["valence"]))
    )
    after = run(table, tmp_path / "b", ALL, report=both)
    np.testing.assert_equal(predictions(tmp_path / "a"), predictions(tmp_path / "b"))
    assert not np.allclose(before["value"], after["value"])
    metrics = before.groupby("method")["metric"].unique().map(list).to_dict()
    assert metrics == {m: ["ccc_mean"] if m in ("e2e", "stl") else list(METRICS) for m in ALL}


def test_scores_do_not_depend_on_the_rest_of_the_plan(tmp_path, traces):
    alone = run(traces, tmp_path / "a", ["t-lu"], seeds=2, dropout=0.3)
    crowded = run(
        traces, tmp_path / "b", [Vandal, "mu", "t-lu"], seeds=3, dropout=0.3, report=["dev", "test"]
    )
    same = crowded.query("method == 't-lu' and seed < 2 and partition == 'test'").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, same, check_exact=True)
    assert not np.allclose(*(group["value"] for _, group in alone.groupby("seed")))


def test_the_curves_do_not_alter_training(tmp_path, traces):
    with_dev = run(traces, tmp_path / "a", ["t-lu"], dropout=0.3)
    edit_table(traces, lambda t: t[t["partition"] != "dev"])
    pd.testing.assert_frame_equal(
        with_dev, run(traces, tmp_path / "b", ["t-lu"], dropout=0.3), check_exact=True
    )


def test_only_what_changed_is_trained_again(tmp_path, clips):
    out = tmp_path / "out"
    first = run(clips, out, ["constant", "mu"])
    times = trained(out)
    pd.testing.assert_frame_equal(run(clips, out, ["constant", "mu"]), first)
    edit_table(clips, lambda t: t.assign(arousal=t["arousal"] + 0.1 * (t["partition"] == "test")))
    assert not run(clips, out, ["constant", "mu"]).equals(first)
    assert trained(out) == times

    run(clips, out, ["constant", "mu"], passes=5)
    assert [path.parts[1] for path in trained(out).keys() - times.keys()] == ["mu"]
    edit_table(clips, lambda t: t.assign(arousal=t["arousal"] + 0.01 * (t.index == 0)))
    run(clips, out, ["constant", "mu"])
    assert len(trained(out)) == 5


def test_stored_weights_predict_a_new_partition_as_the_fitted_method_does(tmp_path, traces):
    run(traces, tmp_path / "a", ALL, report="dev")
    times = trained(tmp_path / "a")
    for out in "ab":
        run(traces, tmp_path / out, ALL, report="test")
    assert trained(tmp_path / "a") == times
    np.testing.assert_equal(predictions(tmp_path / "a"), predictions(tmp_path / "b"))


class Calibrated(Constant):
    """Its `fit` changes a setting, which the stored arrays do not hold."""

    name = "calibrated"
    offset: float = 0.0

    def fit(self, train):
        super().fit(train)
        self.offset = 0.5

    def predict(self, speech):
        return Prediction(super().predict(speech).mean + self.offset)


@pytest.mark.parametrize("method", [Noise, Calibrated])
def test_a_method_that_cannot_be_restored_is_fitted_again_only_for_new_audio(tmp_path, clips, method):
    times = []
    for report in ("dev", "dev", "test"):
        run(clips, tmp_path / "a", [method], report=report)
        times.append(trained(tmp_path / "a"))
    assert times[0] == times[1] != times[2]
    run(clips, tmp_path / "b", [method], report="test")
    np.testing.assert_equal(predictions(tmp_path / "a"), predictions(tmp_path / "b"))


def test_a_sweep_over_a_variable_is_not_served_the_first_result(tmp_path, clips):
    def predicted(value):
        class Swept(Noise):
            name = "swept"

            def predict(self, speech):
                return Prediction(np.full((1, 2), value))

        run(clips, tmp_path / "out", [Swept])
        return predictions(tmp_path / "out")["swept", 0, "test"]["mean"][0, 0]

    assert [predicted(value) for value in (1, 2, 1)] == [1, 2, 1]
    assert len(trained(tmp_path / "out")) == 2


def test_a_narrow_terminal_gets_every_column(tmp_path, clips):
    run(clips, tmp_path / "out", ["constant"], seeds=2)
    text = as_markdown(
        write_report(Store(tmp_path / "out"), find_task("dimensional"), figures=False).document, 80
    )
    lines = [line for line in text.splitlines() if line[:1] == "|"]
    assert max(map(len, lines)) <= 80
    assert all("".join(lines).count(metric) == 2 for metric in METRICS)


def test_the_median_filter_stays_within_a_recording(tmp_path, traces):
    run(traces, tmp_path / "a", [Noise], median_filter=0)
    run(traces, tmp_path / "b", [Noise], median_filter=2)
    raw, filtered = (predictions(tmp_path / out)["noise", 0, "test"]["mean"] for out in "ab")
    rows = Store(tmp_path / "a").read_truth(entries(tmp_path / "a")[0]["labels"]).rows
    expected = []
    for part in np.split(raw, np.cumsum(rows)[:-1]):
        mirrored = np.concatenate([part[::-1], part, part[::-1]])
        expected += [np.median(mirrored[at - 25 : at + 26], axis=0) for at in range(len(part), 2 * len(part))]
    np.testing.assert_array_equal(filtered, expected)


def test_a_failed_run_is_recorded_and_the_others_finish(tmp_path, clips, capsys):
    plugin, out, trigger = tmp_path / "flaky.py", tmp_path / "out", tmp_path / "trigger"
    plugin.write_text(
        "import os\nfrom lubench.methods.constant import Constant\n"
        "class Flaky(Constant):\n    name = 'flaky'\n    def fit(self, train):\n"
        f"        assert self.setup.seed or not os.path.exists({str(trigger)!r}), 'out of luck'\n"
        "        super().fit(train)\n"
    )
    trigger.touch()
    arguments = "run", "demo", "--data", f"table={clips}", "--plugin", plugin, "--methods", "flaky,constant"
    arguments += "--set", "figures=false"
    status, table, errors = command(capsys, *arguments, "--out", out)
    assert status == 1
    assert "flaky on table, seed 0 failed: AssertionError: out of luck" in errors
    assert "flaky (2 of 3 seeds)" in table
    assert table.strip() == (out / "leaderboard.md").read_text().strip()
    assert pd.read_csv(out / "scores.csv").groupby("method")["seed"].nunique().to_dict() == {
        "constant": 3,
        "flaky": 2,
    }
    (failure,) = out.glob("runs/*/*/failure.json")
    assert "flaky.py" in json.loads(failure.read_text())["traceback"]

    trigger.unlink()
    status, _, errors = command(capsys, *arguments, "--out", out)
    assert (status, failure.exists()) == (0, False)
    assert "5 already finished" in errors


def test_a_diverging_loss_fails_its_run(tmp_path, traces):
    with pytest.raises(RunsFailed, match="diverged") as error:
        run(traces, tmp_path / "out", ["stl", "constant"], learning_rate=1e30, batch_size=1)
    assert set(error.value.scores["method"]) == {"constant"}


def test_a_method_declines_a_corpus_with_too_few_raters(tmp_path):
    scores = run(write_table(tmp_path / "two", True, raters=2), tmp_path / "out", ["mu-lu", "t-lu"])
    assert set(scores["method"]) == {"mu-lu"}
    assert "kl_t" not in set(scores["metric"])
    assert "it needs 3 raters, and arousal has at most 2" in (tmp_path / "out/leaderboard.md").read_text()


def test_the_tables_come_from_the_folder_alone(tmp_path, clips):
    scores = run(clips, tmp_path / "a", ["constant", "mtl-pu"], seeds=2)
    shutil.rmtree(clips.parent)
    moved = (tmp_path / "a").rename(tmp_path / "b")
    pd.testing.assert_frame_equal(
        write_report(Store(moved), find_task("dimensional"), figures=False).scores, scores
    )
    pd.testing.assert_frame_equal(pd.read_csv(moved / "scores.csv"), scores)
    assert ",".join(scores) == "train_corpus,test_corpus,partition,method,seed,target,metric,value"
    assert ",".join(pd.read_csv(moved / "significance.csv")) == (
        "train_corpus,test_corpus,partition,target,metric,method_a,method_b,test,alternative,n,statistic,p,p_adjusted"
        ",difference,ci_low,ci_high,effect_size"
    )
    by_speaker = pd.read_csv(moved / "speaker_scores.csv").query("metric == 'nll'")
    assert set(by_speaker["speaker"]) == {"s4", "s5"}
    assert by_speaker["value"].mean() == pytest.approx(scores.query("metric == 'nll'")["value"].mean())


def test_a_methods_name_stays_text(tmp_path, clips):
    run(clips, tmp_path / "out", [Vandal])
    assert r"| =a_b \& \<c\>\|" in (tmp_path / "out/leaderboard.md").read_text()
    assert set(pd.read_csv(tmp_path / "out/scores.csv")["method"]) == {"'=a_b & <c>|"}


def test_a_folder_in_use_is_refused(tmp_path, clips):
    with FileLock(tmp_path / ".lock"), pytest.raises(UserError, match="another lubench command"):
        run(clips, tmp_path, ["constant"])


def test_a_rating_scale_does_not_change_what_a_network_learns(tmp_path, clips):
    def rescale(factor, shift):
        edit_table(clips, lambda t: t.assign(**{c: factor * t[c] + shift for c in ("arousal", "valence")}))

    rescale(2, 4)
    small = run(clips, tmp_path / "a", ["mtl-pu"]).query("metric not in ('nll', 'crps')")
    rescale(10, 10)
    large = run(clips, tmp_path / "b", ["mtl-pu"]).query("metric not in ('nll', 'crps')")
    np.testing.assert_allclose(small["value"], large["value"], atol=1e-3)


def test_the_demo_learns(tmp_path):
    scores = lubench.run("demo", out=tmp_path, seeds=1, device="cpu", quiet=True)
    means = scores.query("metric == 'ccc_mean'").groupby("method")["value"].min()
    assert means["constant"] == 0
    assert (means[PAPER_METHODS] > 0.3).all()
    table = (tmp_path / "leaderboard.md").read_text()
    assert "Synthetic data, reduced budget" in (tmp_path / "report.html").read_text()
    assert all(
        words in table for words in ("Synthetic data", "reduced size", "(best possible)", "only one seed")
    )
