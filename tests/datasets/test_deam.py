import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import lubench
from lubench import Caution, UserError
from lubench.data.findings import Findings
from lubench.datasets.deam import Deam, read_traces
from trees import DEAM, burst_frame, edit, step_frame, write_deam


def test_targets_keep_their_own_raters_and_lengths_in_step_with_the_audio(tmp_path):
    raw = write_deam(tmp_path)
    edit(tmp_path / DEAM / "arousal/1001.csv", "w3,", "w0,")
    raw["1001", "arousal"] = raw["1001", "arousal"][:3]
    corpus = Deam().load(tmp_path)
    assert {r.id: r.partition for r in corpus.recordings} == {
        "2": "train",
        "5": "dev",
        "1001": "train",
        "2001": "test",
    }
    for recording in corpus.recordings:
        for target, ratings in recording.ratings.items():
            # Whole seconds fall on the end of a frame.
            expected = raw[recording.id, target][:, ::2].T
            np.testing.assert_allclose(ratings.values[374::25][: len(expected)], expected, atol=1e-6)
            assert np.flatnonzero(ratings.mask[:, 0])[0] == 374
            # The step lies between the ratings at 16.5 and 17 s.
            assert step_frame(ratings.values[:, 0]) == burst_frame(recording) - 1 == 418
    song = corpus.partition("test")[0].ratings
    assert [(each.raters[-1], each.mask[:, 0].sum()) for each in song.values()] == [("w3", 114), ("w2", 101)]
    assert corpus.left_out == {"second traces of one song by the same rater": 1}


def write_features(root):
    """A copy without audio. A song's features are its id and the row's start, and those of 2013 are long."""
    write_deam(root)
    shutil.rmtree(root / "DEAM_audio")
    (root / "features").mkdir()
    for song in (2, 5, 1001, 2001):
        times = np.arange(300 if song < 1000 else 39) / 2
        table = pd.DataFrame({"frameTime": times, "song": song, "clock": times})
        table.to_csv(root / f"features/{song}.csv", sep=";", index=False)


def test_the_features_of_2013_are_cut_to_the_rated_excerpt(tmp_path):
    write_features(tmp_path)
    with pytest.raises(UserError, match=r"no songs_info\.csv.*skip_2013"):
        Deam().load(tmp_path)
    assert [each.id for each in Deam(skip_2013=True).load(tmp_path).recordings] == ["1001", "2001"]

    info = tmp_path / "songs_info.csv"
    header = "song_id,file_name,start of the segment (min.sec)\n"
    for text, start in (("1.05", 65), ("1", 60)):
        info.write_text(f"{header}2,\t2.mp3\t,0.2\n5,5.mp3,{text}\n")
        corpus = Deam().load(tmp_path)
        assert (corpus.frame_rate, corpus.supplied_width, list(corpus.cautions)) == (
            2,
            2,
            [Caution.INCOMPLETE],
        )
        for each in corpus.recordings:
            first = np.flatnonzero(each.ratings["arousal"].mask[:, 0])[0]
            # The first rating, at 15 s, meets the row that covers 14 to 15 s of the excerpt.
            assert each.speech.features()[first].tolist() == [
                int(each.id),
                {"2": 20, "5": start}.get(each.id, 0) + 14,
            ]
    assert [each.attributes["year"] for each in corpus.recordings] == ["2014", "2013", "2015", "2013"]
    assert Deam().load(tmp_path).cautions == corpus.cautions

    for row, cause in (
        ("5,5.mp3,0.75", "is not minutes.seconds"),
        ("6,6.mp3,0.1", "has no row for 1 of the rated songs, such as 5"),
        ("5,5.mp3,3", "ends before its excerpt starts"),
        ("5,5.mp3,2.2", "but their features end at 10.50 s"),
    ):
        info.write_text(f"{header}2,2.mp3,0.2\n{row}\n")
        with pytest.raises(UserError, match=cause):
            Deam().load(tmp_path)


@given(st.text('0123456789.,-nafi \n"', max_size=30))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "song.csv"
    file.write_text(f"sample_15000ms, sample_15500ms\n0.5,\n{text}")
    try:
        times, values, _ = read_traces(file, Findings())
    except UserError:
        return
    assert (list(times), values.shape[1], values[0, 0]) == ([15, 15.5], 2, 0.5)
    assert not (np.abs(values) > 1.001).any()


def test_the_real_ratings_load(real_data, tmp_path):
    (tmp_path / "annotations").symlink_to(real_data / "deam/annotations")
    files = sorted((real_data / "deam").rglob("*.csv"))
    without = lubench.inspect("deam", tmp_path)
    assert ["no MEMD_audio" in problem for problem in without["problems"]] == [True]

    (tmp_path / "MEMD_audio").mkdir()
    tables = {(f.stem, f.parent.name): pd.read_csv(f).filter(like="sample") for f in files}
    for (song, _), table in tables.items():
        seconds = 15 + table.shape[1] / 2
        soundfile.write(
            tmp_path / f"MEMD_audio/{song}.flac", np.full(int(seconds * 2000), int(song) / 4096), 2000
        )
    corpus = Deam().load(tmp_path)
    for recording in corpus.recordings:
        for target, ratings in recording.ratings.items():
            expected = tables.pop((recording.id, target)).to_numpy()[:, ::2].T
            np.testing.assert_allclose(ratings.values[374::25][: len(expected)], expected, atol=1e-6)
    assert (tables, corpus.left_out) == ({}, {})
    assert lubench.inspect("deam", tmp_path)["targets"]["arousal"]["mean"] == pytest.approx(
        without["targets"]["arousal"]["mean"], abs=1e-3
    )
