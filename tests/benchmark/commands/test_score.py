import numpy as np
import pandas as pd
import pytest

import lubench
from helpers import edit_table, entries, study
from lubench import UserError
from lubench.storage.store import Store

pytestmark = pytest.mark.usefixtures("no_figures")


def exported(out):
    """The stored predictions of `loudness`, as another toolkit might write them."""
    store, parts = Store(out), []
    for entry in (entry for entry in entries(out) if entry["method"] == "loudness"):
        prediction, truth = store.read_prediction(entry["predictions"], store.read_truth(entry["labels"]))
        part = {"method": "theirs", "seed": entry["seed"], "file": np.repeat(truth.ids, truth.rows)}
        part["time"] = np.concatenate([np.arange(1, rows + 1) / 25 for rows in truth.rows])
        for index, target in enumerate(truth.targets):
            part |= {
                f"{target}_mean": prediction.mean[:, index],
                f"{target}_spread": prediction.spread[:, index],
            }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def score(table, out, **options):
    table.to_csv(out.parent / "theirs.csv", index=False)
    return lubench.score(out.parent / "theirs.csv", out, quiet=True, **options)


def values(scores, method):
    return (
        scores[scores["method"] == method]
        .set_index(["partition", "seed", "target", "metric"])["value"]
        .sort_index()
    )


@pytest.mark.parametrize("corpus", ["clips", "traces"])
def test_equal_predictions_get_equal_scores_and_outlast_a_repeat(tmp_path, request, corpus):
    out, table = tmp_path / "out", request.getfixturevalue(corpus)
    study(out, table, report=["dev", "test"])
    theirs = exported(out).sample(frac=1, random_state=0)
    theirs["file"] = "C:\\data\\" + theirs["file"].str.replace("audio/", "").str.upper()
    for scores in (score(theirs, out), study(out, table, report=["dev", "test"])):
        pd.testing.assert_series_equal(values(scores, "theirs"), values(scores, "loudness"), atol=1e-6)
    assert "theirs: predictions from theirs.csv, scored as they are" in (out / "leaderboard.md").read_text()


def test_one_targets_mean_at_another_rate(tmp_path, traces):
    out = tmp_path / "out"
    study(out, traces, seeds=1)
    theirs = exported(out)[["file", "time", "valence_mean"]].rename(columns={"valence_mean": "Valence"})
    scores = score(theirs[::5], out, method="slow")
    key = "test", 0, "valence", "ccc_mean"
    assert values(scores, "slow").to_dict() == {key: pytest.approx(values(scores, "loudness")[key], abs=0.01)}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t[t["file"] != "audio/9.wav"], r"no prediction for 'audio/9.wav' \(3 of 4"),
        (lambda t: t[t["time"] < 0.3], "no prediction for .* at 0.8 s"),
        (lambda t: t.assign(file="x" + t["file"].str[6:]), "name no recording"),
        (lambda t: t.drop(columns="time"), "need a `time` column"),
        (lambda t: t.assign(time=1000 * t["time"]), "Times are in seconds"),
        (lambda t: t.drop(columns="seed"), "two predictions for one time"),
        (lambda t: t.assign(arousal_mean=4 + 3 * t["arousal_mean"]), "Put the predictions on that scale"),
        (lambda t: t.assign(arousal_mean=t["arousal_mean"].where(t.index != 3)), "line 5: arousal_mean"),
        (lambda t: t.assign(valence_spread=0), "is not above 0"),
        (lambda t: t.assign(arousal_mean=t["arousal_mean"].where(t.index != 3, -999)), "line 5: .* a code"),
        (lambda t: t.drop(columns="valence_spread"), "for the same targets"),
        (
            lambda t: t.rename(columns=lambda c: c.replace("spread", "var")),
            "is arousal_var a standard deviation",
        ),
        (lambda t: t.assign(method="loudness"), "has trained a method called"),
    ],
)
def test_predictions_that_cannot_be_scored_fairly_change_nothing(tmp_path, traces, change, words):
    study(out := tmp_path / "out", traces)
    before = (out / "plan.json").read_text()
    with pytest.raises(UserError, match=words):
        score(change(exported(out)), out)
    assert (out / "plan.json").read_text() == before


def test_a_condition_must_be_named(tmp_path, clips):
    study(out := tmp_path / "out", clips, seeds=1, grid={"raters": [4, 3]})
    theirs = exported(out)[:4]
    with pytest.raises(UserError, match=r"fits both .* raters"):
        score(theirs, out)
    assert set(score(theirs.assign(raters=3), out).query("method == 'theirs'")["raters"]) == {3}


def test_files_of_other_seeds_add_up_and_a_new_version_replaces_the_old(tmp_path, clips):
    study(out := tmp_path / "out", clips, seeds=3)
    theirs = exported(out)
    for name, seeds, expected in (("a", [0, 1], {0, 1}), ("b", [2], {0, 1, 2}), ("c", [0], {0, 2})):
        theirs[theirs["seed"].isin(seeds)].to_csv(tmp_path / f"{name}.csv", index=False)
        assert (
            set(lubench.score(tmp_path / f"{name}.csv", out).query("method == 'theirs'")["seed"]) == expected
        )
    assert "predictions from b.csv, c.csv" in (out / "leaderboard.md").read_text()


@pytest.mark.parametrize("name", ["seed{}/theirs.csv", "theirs.csv"])
def test_files_of_one_name_keep_their_seeds(tmp_path, clips, name):
    study(out := tmp_path / "out", clips, seeds=3)
    theirs = exported(out)
    for seed in (0, 1, 2, 2, 0):
        (file := tmp_path / name.format(seed)).parent.mkdir(exist_ok=True)
        theirs[theirs["seed"] == seed].to_csv(file, index=False)
        scores = lubench.score(file, out, quiet=True)
    pd.testing.assert_series_equal(values(scores, "theirs"), values(scores, "loudness"), atol=1e-6)
    assert name.format(1) in (out / "leaderboard.md").read_text()


@pytest.fixture
def with_truth(tmp_path, clips):
    """A folder, and for each of its test clips the true mean and the prediction of `loudness`."""
    study(out := tmp_path / "out", clips, seeds=1)
    table = exported(out)[["file", "arousal_mean"]].rename(columns={"arousal_mean": "guess"})
    return out, table.assign(truth=table["file"].map(pd.read_csv(clips).groupby("file")["arousal"].mean()))


def test_the_truth_is_not_taken_for_the_prediction(with_truth):
    out, table = with_truth
    for truth, guess in (
        ("arousal", "pred_arousal"),
        ("arousal_mean", "Arousal Predicted"),
        ("arousal", "y_hat"),
        ("arousal", "arousal_wav2vec"),
        ("arousal", "wav2vec"),
    ):
        with pytest.raises(UserError, match=f"(?=.*'{truth}')(?=.*{guess.lower()})"):
            score(table.rename(columns={"truth": truth, "guess": guess}), out)


def test_marked_columns_are_understood_and_named(with_truth, capsys):
    (out, table), key = with_truth, ("test", 0, "arousal", "ccc_mean")
    for truth, guess in (("true_arousal", "pred_arousal"), ("arousal_label", "Arousal Mean")):
        table.rename(columns={"truth": truth, "guess": guess}).to_csv(out.parent / "t.csv", index=False)
        scores = lubench.score(out.parent / "t.csv", out)
        assert values(scores, "t")[key] == pytest.approx(values(scores, "loudness")[key], abs=1e-6)
        assert f"{guess.lower()!r} as the mean of arousal" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("folders", "name"),
    [
        (("train", "dev", "test"), "{}.wav"),
        (("train/wav", "val/wav", "test/wav"), "clip{}.wav"),
        (("session1", "session2", "session3"), "clip{}.wav"),
        (("english", "french", "german"), "{}.wav"),
    ],
)
def test_a_file_in_another_folder_is_another_recording(tmp_path, clips, folders, name):
    moved = {}
    for folder, numbers in zip(folders, (range(4), range(4, 8), range(8, 12)), strict=True):
        (clips.parent / folder).mkdir(parents=True)
        for number in numbers:
            moved[f"audio/{number}.wav"] = f"{folder}/{name.format(number % 4)}"
    for old, new in moved.items():
        (clips.parent / old).rename(clips.parent / new)
    edit_table(clips, lambda t: t.replace(moved))
    study(out := tmp_path / "out", clips, seeds=1)
    theirs = exported(out)
    other = theirs.assign(file=theirs["file"].str.replace(folders[2], folders[1]), arousal_mean=0)
    with pytest.raises(UserError, match="name no recording that the folder reports on"):
        score(other, out)
    both = pd.concat([other, theirs])
    scores = score(both.assign(file="/data/" + both["file"]), out)
    pd.testing.assert_series_equal(values(scores, "theirs"), values(scores, "loudness"), atol=1e-6)


def test_rows_of_an_unreported_partition_are_left_out(tmp_path, clips):
    study(out := tmp_path / "out", clips, seeds=1)
    theirs = exported(out)
    with pytest.raises(UserError, match="name no recording"):
        score(theirs.assign(**{"Train Corpus": "another"}), out)
    scores = score(
        pd.concat([theirs.assign(partition="val", arousal_mean=0), theirs.assign(partition="Testing")]), out
    )
    pd.testing.assert_series_equal(values(scores, "theirs"), values(scores, "loudness"), atol=1e-6)
