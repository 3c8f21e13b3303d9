import re

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from helpers import command, edit_table, tone, training_fold
from lubench import UserError
from lubench.data.partition import Partition
from lubench.data.traces import to_frames
from lubench.datasets.table import Table


def content(path, **settings):
    corpus = Table(**settings).load(path)
    return [Partition.prepare(corpus, corpus.partition(p), 0.01, False).key for p in ("train", "dev", "test")]


def one_file(tmp_path, header, *rows):
    soundfile.write(tmp_path / "a.wav", tone(0.4), 16_000)
    lines = [f"file,partition,{header}", *(f"a.wav,train,{row}" for row in rows)]
    (tmp_path / "ratings.csv").write_text("\n".join(lines))
    return tmp_path


VARIANTS = {
    "semicolons and decimal commas": lambda t: re.sub(r"(\d)\.(\d)", r"\1,\2", t.replace(",", ";")),
    "a trailing minus": lambda t: re.sub(r"-([\d.]+)", r"\1-", t),
    "tabs": lambda t: t.replace(",", "\t"),
    "byte-order mark and CRLF": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "letter case": lambda t: (
        t.replace("file,speaker", "File,SPEAKER").replace("train", "Train").replace("s1", "S1", 1)
    ),
    "padding": lambda t: t.replace(",", " , "),
    "empty rows and columns": lambda t: t.replace("\n", ",,\n\n,,,\n"),
    "title": lambda t: "Ratings, May\nfile\n\n" + t,
    "Windows paths": lambda t: t.replace("audio/", ".\\audio\\"),
    "reversed rows": lambda t: "\n".join([t.splitlines()[0], *t.splitlines()[:0:-1]]),
    "an unused column": lambda t: t.replace("valence", "valence,dominance"),
    "a remark of two lines": lambda t: t.replace("\n", ',"loud,\nangry"\n').replace(
        '"loud,\nangry"', "remark", 1
    ),
    "a repeated row": lambda t: t + t.splitlines()[1],
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("corpus", ["clips", "traces"])
def test_a_file_as_people_save_it_reads_as_a_clean_one(request, corpus, variant):
    path = request.getfixturevalue(corpus)
    clean = content(path)
    path.write_bytes(VARIANTS[variant](path.read_text()).encode())
    assert content(path) == clean


def test_irregular_traces_land_on_the_frame_grid(tmp_path):
    rows = "007,0.04,0", "007,0.2,0.4", "NA,0.125,1", "NA,0.24,", "NA,0.32,0.5", "NA,0.4,0.7"
    (recording,) = Table().load(one_file(tmp_path, "rater,time,arousal", *rows)).recordings
    n = np.nan
    expected = [[0, 0.1, 0.2, 0.3, 0.4, n, n, n, n, n], [n, n, 1, n, n, n, n, 0.5, 0.6, 0.7]]
    np.testing.assert_allclose(recording.ratings["arousal"].values.T, expected, atol=1e-6)
    assert recording.ratings["arousal"].raters == ("007", "na")


@given(st.lists(st.integers(1, 40), min_size=1, max_size=30, unique=True), st.integers(0, 99))
def test_ratings_on_the_grid_keep_their_values(frames, seed):
    frames = np.sort(frames)
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(len(frames)) < 0.2, np.nan, rng.normal(size=len(frames)))
    result = to_frames(np.round(frames * 0.04, 2), values, 40)
    np.testing.assert_allclose(result[frames - 1], values)
    assert np.isnan(result[: frames[0] - 1]).all()
    assert np.isnan(result[frames[-1] :]).all()


def test_a_long_gap_is_not_filled_in():
    times = np.r_[np.arange(1, 26), np.arange(200, 226)] / 25
    assert np.isnan(to_frames(times, np.ones(len(times)), 225)).sum() == 174


def test_a_scale_maps_to_plus_minus_one(tmp_path):
    path = one_file(tmp_path, "arousal", "1", "4", "5", "")
    corpus = Table(scale=(1, 5)).load(path)
    np.testing.assert_array_equal(corpus.recordings[0].ratings["arousal"].values, [[-1, 0.5, 1, np.nan]])
    assert corpus.left_out == {"empty ratings": 1}
    assert Table().load(path).recordings[0].ratings["arousal"].values[0, 1] == 4
    with pytest.raises(UserError, match="line 4: arousal '5' is off the scale"):
        Table(scale=(1, 4)).load(path)


def test_without_a_scale_the_training_ratings_give_it(clips):
    edit_table(clips, lambda t: t.assign(arousal=np.where(t["partition"] == "train", 1, 9), valence=5))
    assert training_fold(Table(), clips).scales.overall == (1, 5)


def test_without_partitions_the_split_is_left_to_the_harness(clips):
    edit_table(clips, lambda t: t.drop(columns="partition"))
    assert {recording.partition for recording in Table().load(clips).recordings} == {None}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["arousal", "0.1", "high"], "line 3: arousal 'high' is not a number"),
        (["arousal", "inf"], "not a number"),
        (["arousal", "0,1"], "line 2: more fields than the header's 3"),
        (["arousal", "0.5", '"1,234"'], "line 3: .* decimal comma, but line 2"),
        (["arousal", "NA"], "every rating is empty"),
        (["arousal"], "no rows"),
        (["arousal,Arousal", "1,1"], "appears twice"),
        (["mood", "1"], "no ratings"),
        (["arousal,", "0,5"], "more fields"),
        (["arousal,remark", '1,"angry', "0,calm"], "line 2: a quote is not closed"),
        (["arousal_1,arousal_2", "1,1"], r'arousal: "arousal_\*"'),
        (["onset,offset,arousal", "0,0.2,1"], "{start: onset, end: offset}"),
        (["sec,arousal", "1,1"], "none called 'time'"),
        (["Speaker ID,arousal", "s,1"], "none called 'speaker'"),
        (["arousal,valance", "1,1"], "none called 'valence'"),
        (["speaker,arousal", ",1", "s,1"], "line 2: speaker '' is empty"),
        (["speaker,arousal", "s,1", "t,1"], "line 3: speaker 't' differs"),
        (["rater,time,arousal", "r,0.2,1", "r,0.2,0"], "line 3: arousal '0' conflicts"),
        (["time,arousal", "40,1"], r"line 2: time 40 is past the end of a\.wav"),
        (["time,arousal", "0,1", ",1"], "line 3: time '' is empty"),
        (["time,arousal", "-1,1"], "not a number of seconds"),
    ],
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, lines, message):
    with pytest.raises(UserError, match=rf"ratings\.csv.*{message}"):
        Table().load(one_file(tmp_path, *lines))


def test_the_command_refuses_a_speaker_in_two_partitions(tmp_path, clips, capsys):
    edit_table(clips, lambda t: t.replace({"s5": "S0"}))
    status, _, errors = command(capsys, "run", "demo", "--data", f"table={clips}", "--out", tmp_path / "out")
    assert status == 2
    assert "ratings.csv: speaker 's0' is in two partitions" in errors
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("written", ["audio\\é 0.wav", "AUDIO/É 0.WAV", "audio/e\u0301 0.wav"])
def test_a_path_in_any_spelling_is_one_file(clips, written):
    (clips.parent / "audio/0.wav").rename(clips.parent / "audio/é 0.wav")
    edit_table(clips, lambda t: t.replace({"audio/0.wav": "audio/é 0.wav"}))
    clean = content(clips)
    edit_table(clips, lambda t: t.assign(file=t["file"].where(t.index > 1, written)))
    assert content(clips.rename(clips.with_name("Ratings.CSV")).parent) == clean
