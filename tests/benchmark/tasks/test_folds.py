"""Cross-validation, for every task: what is pooled, what stays out of each fold, and what `predict` uses."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import lubench
from helpers import Loudness, command, edit_table, entries, predictions, run, study, trained
from lubench import Method, Prediction, RunsFailed, UserError
from lubench.data.splits import make_splits
from lubench.datasets.synthetic_emotions import SyntheticEmotions
from lubench.storage.store import Store


def text(out):
    return (out / "leaderboard.md").read_text()


def unpartitioned(table):
    edit_table(table, lambda rows: rows.drop(columns="partition"))
    return table


@given(st.lists(st.integers(0, 12), min_size=1), st.integers(2, 6), st.booleans())
def test_folds_hold_out_every_recording_once_and_keep_groups_whole(groups, folds, alternate):
    splits = make_splits(groups, folds, alternate=alternate)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(groups)))
    sizes = [len({groups[at] for at in split.test}) for split in splits]
    assert (len(splits), max(sizes) - min(sizes) <= 1) == (min(folds, len(set(groups))), True)
    for split in splits:
        assert len(split.train) + len(split.test) == len(groups)
        assert not {groups[at] for at in split.train} & {groups[at] for at in split.test}


def test_folds_are_runs_of_speakers_and_the_later_ones_the_larger():
    assert [split.test[-1] + 1001 for split in make_splits(range(91), 5)] == [1018, 1036, 1054, 1072, 1091]


def test_pooled_scores_equal_those_of_a_plain_loop(tmp_path, clips):
    scores = study(out := tmp_path / "out", clips, ["constant"], seeds=1, folds=3)
    means = pd.read_csv(clips).groupby(["file", "speaker"])["arousal"].mean().reset_index()
    fold = means["speaker"].str[1].astype(int) // 2
    predicted = np.array([means["arousal"][fold != number].mean() for number in fold])
    np.testing.assert_allclose(
        predictions(out)["constant", 0, "held-out"]["mean"][:, 0], predicted, atol=1e-6
    )
    found = scores.query("target == 'arousal' and metric == 'ccc_mean'")["value"].item()
    assert found == pytest.approx(lubench.metrics.ccc(means["arousal"], predicted), abs=1e-5)
    assert "Reported speakers: s0, s1, s2, s3, s4, s5." in text(out)


def test_a_small_table_without_partitions_is_cross_validated_unless_a_partition_is_asked_for(tmp_path, clips):
    assert set(study(tmp_path / "a", unpartitioned(clips))["partition"]) == {"held-out"}
    assert len(entries(tmp_path / "a")[0]["folds"]) == 6
    assert lubench.inspect("table", clips)["splits"]["dimensional"]["folds"] == [[f"s{n}"] for n in range(6)]
    assert set(study(tmp_path / "b", clips, report="test")["partition"]) == {"test"}
    reported = lubench.inspect("table", clips, settings={"report": "test"})["splits"]["dimensional"][
        "reported"
    ]
    assert f"Reported speakers: {', '.join(reported['test'])}." in text(tmp_path / "b")


def test_a_grid_in_folds_leaves_out_the_test_partition(tmp_path, clips):
    study(out := tmp_path / "out", clips, grid={"widening": [1, 2]}, folds=3)
    assert set(pd.read_csv(out / "speaker_scores.csv")["speaker"]) == {"s0", "s1", "s2", "s3"}


def test_settings_that_were_chosen_on_dev_get_test_scores_without_those_speakers(tmp_path, clips):
    study(out := tmp_path / "out", unpartitioned(clips), grid={"widening": [1, 2]})
    tuned_on = set(pd.read_csv(out / "speaker_scores.csv")["speaker"])
    assert "with report=test and folds=auto" in text(out)
    with pytest.raises(UserError, match="gives no test scores"):
        study(out, clips, report="test", folds=3)
    study(out, clips, report="test")
    assert not tuned_on & set(pd.read_csv(out / "speaker_scores.csv")["speaker"])


class Noise(Method):
    name = "noise"

    def fit(self, train):
        pass

    def predict(self, speech):
        return Prediction(
            np.random.default_rng([self.setup.seed, int(speech.key[:8], 16)]).normal(size=(1, 2))
        )


def test_noise_does_not_beat_the_negative_ccc_of_a_pooled_constant(tmp_path, clips):
    edit_table(clips, lambda rows: rows.assign(arousal=rows["arousal"] + rows["speaker"].str[1].astype(int)))
    scores = study(out := tmp_path / "out", clips, ["constant", Noise], seeds=10, folds=3)
    column = "target == 'arousal' and metric == 'ccc_mean'"
    assert scores.query(f"{column} and method == 'constant'")["value"].max() < -0.3
    test = pd.read_csv(out / "significance.csv").query(f"{column} and method_a == 'noise'")
    noise = scores.query(f"{column} and method == 'noise'")["value"]
    assert test["p"].item() == pytest.approx(stats.ttest_1samp(noise, 0, alternative="greater").pvalue)
    assert "A negative CCC of constant is tested as 0" in text(out)


def write_sessions(folder, changed=""):
    """Traces of eight speakers in four sessions. One session may have other audio, ratings and lags."""
    folder.mkdir()
    rows = []
    for number in range(8):
        session = f"day{number % 4}"
        odd = session == changed
        rng = np.random.default_rng([number, odd])
        level = np.convolve(rng.normal(size=140), np.hanning(15), "same")[:125] / 3
        samples = rng.normal(0, 0.02 * (1 + 4 * odd), 80_000) * np.repeat(np.exp(level), 640)
        soundfile.write(folder / f"{number}.wav", samples.clip(-1, 1), 16_000)
        lagged = np.roll(level, 40 if odd else 4) * (3 + 6 * odd)
        for rater in range(4):
            values = lagged + rng.normal(0, 0.3 * (rater + 1), 125)
            rows += [(f"{number}.wav", number, session, rater, (k + 1) / 25, v) for k, v in enumerate(values)]
    columns = ["file", "speaker", "session", "rater", "time", "arousal"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "ratings.csv", index=False)
    return folder / "ratings.csv"


def fold_models(table, out):
    """All that each method's folds have learnt: weights, standardisation, calibration, scales and delay."""
    names = ["mtl-pu", "ridge", "spread-from-mean", "panel"]
    settings = {
        "folds": 4,
        "group": "session",
        "label_delay": "auto",
        "raters": 3,
        "mean": "evaluator-weighted",
    }
    run(table, out, names, members=2, **settings)
    store, found = Store(out), {}
    for entry in entries(out):
        for fold, folder in enumerate(entry["folds"]):
            record = store.read_json(f"{folder}/run.json")
            weights = {
                k: v.tolist() for k, v in store.read_arrays(f"{folder}/weights.safetensors")[0].items()
            }
            found[entry["method"], fold] = weights, record["setup"], record["corpus"]
    return found


def test_no_held_out_group_reaches_training_standardisation_calibration_or_the_delay(tmp_path):
    """Whatever a session holds, the models of its own fold stay the same to the bit, and all others move."""
    plain = fold_models(write_sessions(tmp_path / "plain"), tmp_path / "out")
    assert len(plain) == 16
    for fold in range(4):
        other = fold_models(write_sessions(tmp_path / str(fold), f"day{fold}"), tmp_path / f"{fold}/out")
        assert {key for key in plain if plain[key] == other[key]} == {key for key in plain if key[1] == fold}


@pytest.mark.parametrize(
    ("change", "settings", "words"),
    [
        (
            lambda t: t.assign(room=t["speaker"].map({"s0": "x", "s5": "x"}).fillna(t["speaker"])),
            {"group": "room"},
            "a group (room) is in two partitions",
        ),
        (
            lambda t: t.assign(fold=t["file"].str[6:-4].astype(int) % 3),
            {"folds": "column"},
            "a speaker is in two folds",
        ),
        (lambda t: t, {"folds": "column"}, "needs a fold for"),
        (lambda t: t.query("speaker in ['s0', 's5']"), {"folds": 3}, "needs 3 speakers"),
    ],
)
def test_a_split_that_would_leak_or_cannot_be_made_is_refused(tmp_path, clips, change, settings, words):
    edit_table(clips, change)
    with pytest.raises(UserError) as error:
        study(tmp_path / "out", clips, **settings)
    assert words in str(error.value)


def test_a_copy_of_a_recording_in_another_fold_is_refused(tmp_path, clips):
    (clips.parent / "audio/11.wav").write_bytes((clips.parent / "audio/0.wav").read_bytes())
    with pytest.raises(UserError, match="the same audio is in two folds"):
        study(tmp_path / "out", unpartitioned(clips))


def test_a_tables_own_folds_are_used(tmp_path, clips):
    edit_table(clips, lambda table: table.assign(fold=table["speaker"].str[1].astype(int) % 3))
    found = lubench.inspect("table", clips, settings={"folds": "column"})["splits"]["dimensional"]
    assert found["folds"] == [["s0", "s3"], ["s1", "s4"], ["s2", "s5"]]


class FailsOnce(Loudness):
    name = "fails-once"
    log: str = ""

    def fit(self, train):
        with open(self.log, "a") as file:  # noqa: PTH123
            file.write("x")
            if file.tell() == 2:
                raise RuntimeError("a power cut")
        super().fit(train)


def test_a_failed_fold_gives_no_scores_and_is_the_only_one_to_be_repeated(tmp_path, traces):
    out, settings = tmp_path / "out", {"folds": 3, "log": str(tmp_path / "log")}
    with pytest.raises(RunsFailed, match="fold 2 failed") as failure:
        run(traces, out, ["constant", FailsOnce], **settings)
    assert set(failure.value.scores["method"]) == {"constant"}
    scores = run(traces, out, ["constant", FailsOnce], **settings)
    assert (tmp_path / "log").read_text() == "xxxx"
    pd.testing.assert_frame_equal(
        scores, run(traces, tmp_path / "b/out", ["constant", FailsOnce], **settings)
    )


def test_folds_run_in_parallel_to_the_same_scores_and_merge(tmp_path, traces, no_figures):
    serial = run(traces, tmp_path / "a/out", ["mtl-pu"], folds=3)
    pd.testing.assert_frame_equal(run(traces, tmp_path / "b/out", ["mtl-pu"], folds=3, jobs=2), serial)
    run(traces, tmp_path / "c/out", ["mtl-pu"], folds=3, first_seed=1)
    merged = lubench.merge([tmp_path / "a/out", tmp_path / "c/out"], tmp_path / "all", quiet=True)
    assert len(merged) == 2 * len(serial)
    assert len(lubench.predict(tmp_path / "all", traces.parent / "audio/0.wav", method="mtl-pu")) == 25
    run(traces, tmp_path / "d/out", ["mtl-pu"], folds=4, first_seed=2)
    with pytest.raises(UserError, match="cannot share a table"):
        lubench.merge([tmp_path / "a/out", tmp_path / "d/out"], tmp_path / "other", quiet=True)


def test_predict_says_which_model_it_uses_and_refit_trains_one_on_all(tmp_path, clips, caplog):
    means = pd.read_csv(clips).groupby(["speaker", "file"])["arousal"].mean()
    run(clips, out := tmp_path / "out", ["constant"], folds=3)

    def predicted():
        caplog.clear()
        return lubench.predict(out, clips.parent / "audio/0.wav", method="constant")["arousal_mean"].item()

    assert predicted() == pytest.approx(means.drop(["s0", "s1"]).mean(), abs=1e-6)
    assert "the model of fold 1 of 3" in caplog.text
    before = trained(out)
    run(clips, out, ["constant"], folds=3, refit=True)
    assert (predicted(), caplog.text) == (pytest.approx(means.mean(), abs=1e-6), "")
    assert trained(out).items() > before.items()


def test_cross_validated_corpora_are_tested_on_each_other(tmp_path, clips):
    table = pd.read_csv(clips).drop(columns="partition")
    for name, speakers in (("a", "s0 s1 s2"), ("b", "s3 s4 s5")):
        table[table["speaker"].isin(speakers.split())].to_csv(clips.with_name(f"{name}.csv"), index=False)
    data = {f"table:{name}": clips.with_name(f"{name}.csv") for name in "ab"}
    scores = study(tmp_path / "out", data, [Loudness], config="cross-corpus", seeds=1)
    found = scores.query("metric == 'ccc_mean'").groupby(["train_corpus", "test_corpus"])["value"].min()
    assert (len(found), found.min() > 0.8) == (4, True)


def test_a_classifier_has_parallel_folds_stored_weights_and_predict(tmp_path, capsys):
    settings = {"modality": "audio", "reported": 12, "unreported": 1, "gammas": [10], "figures": False}
    options = {"methods": ["svm"], "settings": settings, "quiet": True}
    out = tmp_path / "out"
    assert len(lubench.run("joint-demo", out=out, dry_run=True, **options)) == 4
    lubench.run("joint-demo", out=out, jobs=1, **options)
    (entry,) = entries(out)
    truth = Store(out).read_truth(entry["labels"])
    corpus = SyntheticEmotions(reported=12, unreported=1).load(None)
    first = [each for each in corpus.recordings if each.id in truth.ids and each.speaker == truth.speakers[0]]
    files = [tmp_path / f"{each.id}.wav" for each in first]
    for file, each in zip(files, first, strict=True):
        soundfile.write(file, each.speech.samples(), 16_000, "FLOAT")
    found = lubench.predict(out, files, method="svm", settings={"one_speaker": True}).drop(columns="file")
    np.testing.assert_allclose(found, predictions(out)["svm", 0, "held-out"]["mean"][: len(files)], atol=1e-4)
    status, table, _ = command(capsys, "predict", out, files[0], "--method", "svm")
    assert (status, table.splitlines()[0].split(",")[1:]) == (0, list(truth.targets[:-1]))
    assert json.loads((out / "plan.json").read_text())["sections"][0]["speakers"] == sorted(
        set(truth.speakers)
    )


def test_ridge_on_real_traces_is_level_with_the_reference(tmp_path, real_data):
    """The reference is a ridge on each frame of the 1,032 excerpts, with a ccc_mean of .667 and .443."""
    table = pd.read_csv(real_data / "deam-features/ratings.csv").query("year < 2015")
    table["features"] = f"{real_data}/deam-features/" + table["features"]
    table.to_csv(tmp_path / "ratings.csv", index=False)
    settings = {"feature_rate": 2, "feature_window": 1, "folds": 5, "median_filter": 0}
    scores = run(tmp_path / "ratings.csv", tmp_path / "out", ["ridge", "e2e"], **settings)
    found = scores.query("metric == 'ccc_mean'").set_index(["method", "target"])["value"]
    assert found["ridge"].to_dict() == pytest.approx({"arousal": 0.667, "valence": 0.443}, abs=0.04)
    assert [entry["status"] for entry in entries(tmp_path / "out")] == ["finished", "declined"]


def test_supplied_features_run_in_folds_and_predict(tmp_path, traces):
    table, rng = pd.read_csv(traces).drop(columns="partition"), np.random.default_rng(0)
    for number, (file, rows) in enumerate(table.groupby("file")):
        np.save(traces.parent / f"{file}.npy", rows["arousal"].mean() + rng.normal(0, 0.01, (10 + number, 3)))
    table.assign(features=table["file"] + ".npy").drop(columns="file").to_csv(traces, index=False)
    names, out = ["ridge", "mtl-pu", "t-lu"], tmp_path / "out"
    scores = run(traces, out, names, feature_rate=10, folds=3, label_delay="auto", median_filter=0.3)
    assert scores.query("method == 'ridge' and metric == 'ccc_mean'")["value"].min() > 0.9
    assert "needs audio" in entries(out)[2]["reason"]
    found = lubench.predict(out, traces.parent / "audio/0.wav.npy", method="ridge")
    np.testing.assert_allclose(found["time"], np.arange(1, 11) / 10)
    np.testing.assert_allclose(found["arousal_mean"], predictions_of_first(out), atol=1e-5)


def predictions_of_first(out):
    return Store(out).read_arrays(entries(out)[0]["predictions"])[0]["mean"][:10, 0]
