"""A table's supplied features and attributes."""

import numpy as np
import pandas as pd
import pytest

import lubench
from helpers import edit_table
from lubench import Egemaps, UserError
from lubench.datasets.table import Table

RATE = {"feature_rate": 2, "feature_window": 1}


def write_features(folder, per_clip=False):
    """Six speakers' songs of 10 s. The first feature of the row that ends at t is the mean rating at t."""
    rng, rows = np.random.default_rng(0), []
    for song in range(6):
        values = rng.uniform(-0.5, 0.5, (1 if per_clip else 19, 3)).round(3)
        np.save(folder / f"{song}.npy", values[0] if per_clip else values)
        about = {"features": f"{song}.npy", "speaker": f"s{song}", "year": 2013 + song % 2}
        about["partition"] = ["train", "train", "train", "train", "dev", "test"][song]
        for rater in range(3):
            for row, value in enumerate(values[:, 0]):
                time = {} if per_clip else {"time": row / 2 + 1}
                rows.append(about | time | {"rater": f"r{rater}", "arousal": value + (rater - 1) / 10})
    pd.DataFrame(rows).to_csv(folder / "ratings.csv", index=False)
    return folder / "ratings.csv"


def test_a_rating_meets_the_row_that_ends_with_it_also_from_the_cache(tmp_path, monkeypatch):
    path = write_features(tmp_path)
    first = Table(**RATE).load(path)
    monkeypatch.setattr(Table, "_read", None)
    for corpus in (first, Table(**RATE).load(path)):
        assert (corpus.frame_rate, corpus.supplied_width) == (2, 3)
        assert [each.attributes for each in corpus.recordings[:2]] == [{"year": "2013"}, {"year": "2014"}]
        for each in corpus.recordings:
            mean = each.ratings["arousal"].values.mean(axis=1)
            np.testing.assert_allclose(Egemaps()(each.speech)[1:, 0], mean[1:], atol=1e-6)


def test_changed_features_are_read_again(tmp_path):
    path = write_features(tmp_path)
    Table(**RATE).load(path)
    np.save(tmp_path / "0.npy", np.ones((19, 3)))
    assert (Table(**RATE).load(path).recordings[0].speech.features() == 1).all()


def test_a_clip_takes_a_vector_or_the_mean_of_its_rows(tmp_path):
    path = write_features(tmp_path, per_clip=True)
    np.save(tmp_path / "0.npy", [[1, 2, 3], [3, 4, 5]])
    first, second, *_ = Table().load(path).recordings
    assert first.speech.features().tolist() == [[2, 3, 4]]
    np.testing.assert_allclose(second.speech.features()[0], np.load(tmp_path / "1.npy"), atol=1e-6)


def test_features_beside_audio_keep_both(traces):
    for number in range(12):
        np.save(traces.parent / f"audio/{number}.npy", np.full((10, 2), number))
    plain = Table().load(traces).recordings[0].speech
    edit_table(traces, lambda table: table.assign(features=table["file"].str.replace("wav", "npy")))
    speech = Table(feature_rate=10).load(traces).recordings[0].speech
    assert (speech.audio, speech.frames, speech.supplied_width) == (plain, 10, 2)
    with pytest.raises(UserError, match=r"0\.npy: 10 rows of features at 2 a second last 5\.00 s"):
        Table(feature_rate=2).load(traces)


SAVED = {
    "NumPy": lambda table, path: np.savetxt(path, table.to_numpy()),
    "no header": lambda table, path: table.to_csv(path, index=False, header=False),
    "pandas": lambda table, path: table.to_csv(path),
    "no index": lambda table, path: table.to_csv(path, index=False),
    "decimal commas": lambda table, path: table.add_prefix("f").to_csv(path, sep=";", decimal=","),
    "tabs": lambda table, path: table.add_prefix("f").to_csv(path, sep="\t", encoding="utf-16"),
    "openSMILE": lambda table, path: table.assign(name="'unknown'", frameTime=table.index / 2).to_csv(
        path, sep=";", index=False
    ),
}


@pytest.mark.parametrize("saved", SAVED)
def test_features_as_people_save_them(tmp_path, saved):
    path = write_features(tmp_path)
    expected = Table(**RATE).load(path).recordings[0].speech
    SAVED[saved](pd.DataFrame(np.load(tmp_path / "0.npy")), tmp_path / "0.csv")
    edit_table(path, lambda table: table.replace("0.npy", "0.csv"))
    assert Table(**RATE).load(path).recordings[0].speech == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (np.full((19, 3), np.nan), r"0\.npy: features must be finite; row 0, column 0"),
        (np.zeros((19, 4)), r"1\.npy has 3 supplied features in a row, and 0\.npy has 4"),
        (np.zeros(19), r"0\.npy: features must be numbers shaped \[rows, values\]"),
        (np.array([{}]), r"0\.npy: cannot be read as an array of numbers"),
        (np.zeros((9, 3)), r"past the end of 0\.npy, which lasts 5\.00 s.*feature_rate"),
        ("a,b,c\n1,2,3\n\n1,,3", r"0\.csv, line 4, column 2: '' is not a number"),
        ("a,b,c\n1,2,3\n1,2", r"0\.csv, line 3, column 3"),
        ("a,b,c\n", r"0\.csv: there are no rows"),
        (" \n", r"0\.csv: there are no rows"),
        ("time,a\n0,1\n0.04,1", r"0\.csv, line 3: the time is 0\.04, but at 2 rows a second"),
    ],
)
def test_bad_features_are_named(tmp_path, content, cause):
    path = write_features(tmp_path)
    if isinstance(content, str):
        (tmp_path / "0.csv").write_text(content)
        edit_table(path, lambda table: table.replace("0.npy", "0.csv"))
    else:
        np.save(tmp_path / "0.npy", content)
    with pytest.raises(UserError, match=cause):
        Table(**RATE).load(path)


def test_traces_need_the_rate_and_the_rate_needs_features(tmp_path, traces):
    with pytest.raises(UserError, match="need a column `features`"):
        Table(**RATE).load(traces)
    with pytest.raises(UserError, match="feature_rate=2"):
        Table().load(write_features(tmp_path))


def test_the_same_features_in_two_partitions_are_refused(tmp_path):
    path = write_features(tmp_path)
    np.save(tmp_path / "5.npy", np.load(tmp_path / "0.npy").astype(np.float32))
    (problem,) = lubench.inspect("table", path, settings=RATE)["problems"]
    assert "the same array of features is in two partitions: train (0.npy) and test (5.npy)" in problem


def test_columns_that_are_constant_in_a_recording_are_its_attributes(clips):
    def add(table):
        gender = np.where(table["rater"] == "r1", "F", np.where(table["rater"] == "r2", "f", ""))
        return table.assign(Fold=table["speaker"].str[1], gender=gender, remark=table["rater"], _old="x")

    edit_table(clips, add)
    corpus = Table().load(clips)
    assert corpus.recordings[0].attributes == {"fold": "0", "gender": "F"}
    assert corpus.notes == ["Ignored columns: _old, remark."]


def test_a_group_stands_in_for_the_speaker_and_must_be_constant(clips):
    edit_table(clips, lambda t: t.rename(columns={"speaker": "Participant"}).drop(columns="partition"))
    assert Table(group="Participant").load(clips).recordings[0].attributes == {"Participant": "s0"}
    edit_table(clips, lambda t: t.rename(columns={"Participant": "speaker"}).assign(take=t.index, day=""))
    edit_table(clips, lambda t: t.assign(room=t["speaker"].replace("s1", "")))
    for group, cause in {
        "session": "group: .*session",
        "day": "group: 'day' is empty",
        "arousal": "cannot group",
        "take": "line 3: take '1' differs from an earlier row",
        "room": "line 10: room '' is empty",
    }.items():
        with pytest.raises(UserError, match=cause):
            Table(group=group).load(clips)
