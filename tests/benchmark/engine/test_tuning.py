import json
import math

import numpy as np
import pandas as pd
import pytest

import lubench
from helpers import Loudness, edit_table, entries, predictions, run, start, trained, until
from lubench import LogUniform, RunsFailed, Uniform, UserError
from lubench.storage.store import Store

TUNE = {"tune.trials": 8}


class Widened(Loudness):
    name = "widened"
    noise, widening = 0.0, 8.0
    search_space = {"widening": LogUniform(0.05, 50)}


class Diverging(Widened):
    name = "diverging"
    limit: float = 2.0

    def fit(self, train):
        if self.widening > self.limit:
            raise FloatingPointError("the loss is nan")
        super().fit(train)


class Broken(Widened):
    name = "broken"

    def fit(self, train):
        if self.widening != 8:
            raise KeyError("a bug")
        super().fit(train)


class MeanOnly(Loudness):
    name = "mean-only"
    search_space = {"noise": Uniform(0, 1)}

    def predict(self, speech):
        return lubench.Prediction(super().predict(speech).mean)


def trials(out):
    return pd.read_csv(out / "trials.csv")


def without_time(out):
    return trials(out).drop(columns="seconds")


def settings_of(out, folder):
    return Store(out).read_json(f"{folder}/run.json")["settings"]


def test_every_method_gets_the_same_trials_and_the_best_is_trained_with_fresh_seeds(clips, tmp_path):
    out = tmp_path / "out"
    run(clips, out, ["constant", Widened, MeanOnly], seeds=2, **TUNE)
    table = trials(out)
    assert {"method", "trial", "value", "chosen", "epochs", "seconds", "widening", "noise"} <= set(table)
    assert table.groupby("method").size().to_dict() == {"widened": 8, "mean-only": 8}
    assert dict(zip(table.method, table.metric, strict=True)) == {"widened": "crps", "mean-only": "ccc_mean"}
    chosen = table[table.chosen].set_index("method")
    values = table.groupby("method").value
    assert chosen.value["widened"] == values.min()["widened"]
    assert chosen.value["mean-only"] == values.max()["mean-only"]
    # The first trial has the config's value.
    assert table.query("method == 'widened' and trial == 1").widening.item() == 8
    assert 0.5 < chosen.widening["widened"] < 3
    for entry in entries(out):
        if entry["method"] == "widened":
            assert settings_of(out, entry["run"])["widening"] == chosen.widening["widened"]
    seeds = {json.loads(each.read_text())["setup"]["seed"] for each in out.glob("runs/*/trial*/run.json")}
    assert not seeds & {0, 1}
    assert not list(out.glob("runs/*/trial*/**/*.safetensors"))
    text = (out / "leaderboard.md").read_text()
    assert "8 trials" in text
    assert "0.05 to 50 (log)" in text


def test_a_trials_value_is_the_score_that_its_settings_get_on_dev(clips, tmp_path):
    run(clips, tmp_path / "tuned", [Widened], **TUNE | {"tune.metric": "nll"})
    for trial in trials(tmp_path / "tuned").iloc[[0, 3, 7]].itertuples():
        scores = run(clips, tmp_path / "plain", [Widened], report="dev", widening=trial.widening)
        assert trial.value == pytest.approx(scores.query("metric == 'nll'").value.mean(), rel=1e-5)


@pytest.mark.parametrize("protocol", [{}, {"report": "dev"}, {"patience": 1}])
def test_the_reported_labels_change_no_trial_and_no_choice(clips, tmp_path, protocol):
    reported = protocol.get("report", "test")

    def scrambled(table):
        rows = table.partition == reported
        table.loc[rows, ["arousal", "valence"]] = np.random.default_rng(1).uniform(-1, 1, (rows.sum(), 2))
        return table

    found = []
    for name in ("one", "other"):
        out = tmp_path / name / "out"
        scores = run(clips, out, [Widened, "mtl-pu"], pretrained=None, **{"tune.trials": 3}, **protocol)
        found.append((without_time(out), predictions(out), scores))
        edit_table(clips, scrambled)
    pd.testing.assert_frame_equal(found[0][0], found[1][0])
    np.testing.assert_equal(found[0][1], found[1][1])
    assert not found[0][2].equals(found[1][2])


def test_under_cross_validation_each_fold_is_tuned_without_its_own_speakers(clips, tmp_path):
    run(clips, tmp_path / "a" / "out", [Widened], folds="speakers", **TUNE)
    edit_table(clips, lambda table: table.assign(arousal=table.arousal.where(table.speaker != "s0", 0.9)))
    run(clips, tmp_path / "b" / "out", [Widened], folds="speakers", **TUNE)
    before, after = (without_time(tmp_path / name / "out") for name in "ab")
    assert before.groupby("fold").chosen.agg(["size", "sum"]).to_numpy().tolist() == [[8, 1]] * 6
    same = (before.value == after.value).groupby(before.fold).all()
    assert same.sum() == 1
    out = tmp_path / "a" / "out"
    (entry,) = entries(out)
    used = [settings_of(out, folder)["widening"] for folder in entry["folds"]]
    assert used == before[before.chosen].sort_values("fold").widening.tolist()


def test_the_choice_is_the_same_with_two_jobs_and_after_a_kill(clips, tmp_path):
    run(clips, tmp_path / "a" / "out", ["e2e"], **TUNE)
    (tmp_path / "b").mkdir()
    out = tmp_path / "b" / "out"
    process = start(clips, out, "e2e", "--jobs=2", **TUNE)
    until(lambda: len(trained(out)) >= 2)
    process.kill()
    process.wait()
    before = trained(out)
    run(clips, out, ["e2e"], jobs=2, **TUNE)
    assert before.items() <= trained(out).items()
    pd.testing.assert_frame_equal(without_time(out), without_time(tmp_path / "a" / "out"))
    np.testing.assert_equal(predictions(out), predictions(tmp_path / "a" / "out"))


@pytest.mark.usefixtures("no_figures")
def test_a_folder_whose_search_failed_merges_with_one_whose_search_finished(clips, tmp_path, monkeypatch):
    run(clips, tmp_path / "a" / "out", [Widened], **TUNE)
    with monkeypatch.context() as patch:
        patch.setattr("lubench.engine.execution._try_settings", lambda run, *_: 1 / 0)
        with pytest.raises(RunsFailed):
            run(clips, tmp_path / "b" / "out", ["constant", Widened], first_seed=1, **TUNE)
    lubench.merge([tmp_path / name / "out" for name in "ba"], tmp_path / "merged", quiet=True)
    pd.testing.assert_frame_equal(trials(tmp_path / "merged"), trials(tmp_path / "a" / "out"))


def test_more_trials_keep_the_earlier_ones(clips, tmp_path):
    out = tmp_path / "out"
    run(clips, out, [Widened], **TUNE)
    first, before = without_time(out).drop(columns="chosen"), trained(out)
    run(clips, out, [Widened], **{"tune.trials": 14})
    pd.testing.assert_frame_equal(without_time(out).drop(columns="chosen")[:8], first)
    assert before.items() <= trained(out).items()


def test_a_diverging_trial_is_the_worst_and_no_failure(clips, tmp_path):
    run(clips, tmp_path / "out", [Diverging], **TUNE)
    table = trials(tmp_path / "out")
    assert table.value.isna().any()
    assert (table.value.isna() == (table.widening > 2)).all()
    assert math.isfinite(table[table.chosen].value.item())


@pytest.mark.parametrize(
    ("method", "settings", "cause"),
    [(Broken, {}, "trial 2 failed: KeyError"), (Diverging, {"limit": 0.001}, "every other trial diverged")],
)
def test_a_search_without_a_choice_gives_no_scores(clips, tmp_path, method, settings, cause):
    with pytest.raises(RunsFailed, match=cause) as failure:
        run(clips, tmp_path / "out", [method, Widened], **TUNE, **settings)
    assert set(failure.value.scores.method) == {"widened"}
    assert f"{method.name} (failed)" in (tmp_path / "out" / "leaderboard.md").read_text()


def test_a_setting_that_the_user_gives_is_not_tuned(clips, tmp_path):
    run(clips, tmp_path / "out", ["e2e"], learning_rate=0.002, **{"tune.trials": 2})
    assert "learning_rate" not in trials(tmp_path / "out")
    assert "weight_decay" in trials(tmp_path / "out")


def test_a_wrapper_shares_the_trials_of_its_base(clips, tmp_path):
    out = tmp_path / "out"
    run(clips, out, [Widened, "ensemble:widened"], plugins=[Widened], **TUNE)
    assert len(list(out.glob("runs/*/trial*"))) == 8
    chosen = trials(out).query("chosen")
    assert chosen.method.tolist() == ["widened", "ensemble:widened"]
    assert {settings_of(out, entry["run"])["widening"] for entry in entries(out)} == set(chosen.widening)


def test_a_space_is_inherited_from_bases_and_parts():
    from lubench.methods.gaussian_nll import GaussianNll
    from lubench.methods.neural.heads import MultiTaskHead

    class Head(MultiTaskHead):
        search_space = {"head_sizes": [(8, 8), (16, 8)]}

    class Mine(GaussianNll):
        head = Head()
        search_space = {"dropout": None, "lstm_size": LogUniform(8, 64)}

    assert set(Mine.whole_search_space()) == {"head_sizes", "learning_rate", "weight_decay", "lstm_size"}


@pytest.mark.parametrize(
    ("space", "settings", "cause"),
    [
        ({"widning": [1, 2]}, {}, "Did you mean 'widening'"),
        ({"widening": (1, 2)}, {}, "a list of choices, a Uniform or a LogUniform"),
        ({"widening": ["wide"]}, {}, "widening"),
        ({}, {"trials": 3}, "Did you mean 'tune.trials'"),
        ({}, {"tune.metric": "crsp"}, "Did you mean 'crps'"),
    ],
)
def test_mistakes_are_refused_before_any_training(clips, tmp_path, space, settings, cause):
    class Mistaken(Loudness):
        name = "mistaken"
        search_space = space

    with pytest.raises(UserError, match=cause):
        run(clips, tmp_path / "out", [Mistaken], **TUNE | settings)
    assert not (tmp_path / "out").exists()


def test_a_dry_run_counts_the_trials_and_knows_which_are_finished(clips, tmp_path):
    out = tmp_path / "out"
    run(clips, out, ["e2e"], patience=1, epochs=9)
    table = run(clips, out, ["e2e"], dry_run=True, patience=1, epochs=9, **TUNE)
    assert table.trial.count() == 8
    assert set(table.status) == {"new"}
    assert (table.most_seconds > table.seconds).all()
    run(clips, out, ["e2e"], patience=1, epochs=9, **{"tune.trials": 7})
    table = run(clips, out, ["e2e"], dry_run=True, patience=1, epochs=9, **TUNE)
    assert table.status.tolist() == ["finished"] * 7 + ["new"] * 2


def test_the_categorical_methods_leave_their_choice_to_the_harness(tmp_path):
    settings = {"tune.trials": 2, "folds": 3, "figures": False}
    arguments = {"methods": ["svm"], "grid": {"modality": ["audio"]}, "jobs": 1, "quiet": True}
    lubench.run("joint-demo", out=tmp_path, settings=settings, **arguments)
    chosen = trials(tmp_path).query("chosen")
    assert set(chosen.metric) == {"f1"}
    (entry,) = entries(tmp_path)
    for folder, gammas in zip(entry["folds"], chosen.gammas, strict=True):
        assert set(pd.read_csv(tmp_path / folder / "selection.csv").gamma) == set(json.loads(gammas))


@pytest.mark.mlflow
def test_trials_go_to_mlflow_once(clips, tmp_path):
    from mlflow import MlflowClient

    for count in (2, 3):
        run(clips, tmp_path / "out", [Widened], **{"tune.trials": count})
    client = MlflowClient(f"sqlite:///{tmp_path}/out/mlflow.db")
    experiment = client.get_experiment_by_name("lubench/demo").experiment_id
    found = {each.data.tags.get("trial"): each.data for each in client.search_runs([experiment])}
    assert len(client.search_runs([experiment], "tags.trial != ''")) == 3
    for trial in trials(tmp_path / "out").itertuples():
        data = found[str(trial.trial)]
        assert float(data.params["widening"]) == trial.widening
        assert data.metrics["validation/crps"] == pytest.approx(trial.value, rel=1e-5)
        assert json.loads(data.tags["chosen"]) == trial.chosen


class Brief(Loudness):
    name = "brief"
    epochs: int = 500
    search_space = {"epochs": Uniform(1, 3)}


def test_the_tables_do_not_state_the_configs_budget_if_that_is_tuned(clips, tmp_path):
    lubench.run(
        "tuned",
        data={"table": clips},
        methods=[Brief],
        seeds=1,
        out=tmp_path / "out",
        settings={"tune.trials": 2, "figures": False},
    )
    assert "Budget: a tuned number of epochs;" in (tmp_path / "out" / "leaderboard.md").read_text()


def test_folders_that_were_tuned_by_other_metrics_are_refused_for_that(clips, tmp_path):
    for metric in ("crps", "nll"):
        run(clips, tmp_path / metric, [Widened], **{"tune.trials": 2, "tune.metric": metric})
    with pytest.raises(UserError, match="they differ in: tuning"):
        lubench.merge([tmp_path / "crps", tmp_path / "nll"], tmp_path / "both")


class Switched(Widened):
    """Its `widening` has an effect only if `widens` is set."""

    name = "switched"
    widens: bool = False
    search_space = {"widens": [False, True]}

    def ignored(self, per_clip):
        return set() if self.widens else {"widening"}


def test_a_setting_is_tuned_if_another_searched_one_can_give_it_an_effect(clips, tmp_path):
    run(clips, tmp_path / "both", [Switched], **{"tune.trials": 2})
    assert {"widens", "widening"} <= set(trials(tmp_path / "both"))
    run(clips, tmp_path / "pinned", [Switched, MeanOnly], widens=False, **{"tune.trials": 2})
    assert set(trials(tmp_path / "pinned").method) == {"mean-only"}
