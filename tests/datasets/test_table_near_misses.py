"""Tables that would load, but with a spread that is not the raters'."""

import numpy as np
import pandas as pd
import pytest
import soundfile

import lubench
from helpers import edit_table
from lubench import UserError
from lubench.kit import Findings


def test_a_mean_under_an_unknown_heading_is_refused(clips):
    rows = pd.read_csv(clips).drop(columns="valence")
    wide = rows.pivot_table("arousal", ["file", "speaker"], "rater").set_axis(list("wxyz"), axis=1)
    settings = {"columns": {"arousal": "*_A"}}
    wide.add_suffix("_A").to_csv(clips)
    assert lubench.inspect("table", clips, settings=settings)["raters"] == 4
    wide.assign(Mittelwert=wide.mean(axis=1).round(3)).add_suffix("_A").to_csv(clips)
    with pytest.raises(UserError, match="is the mean of the other raters"):
        lubench.run("demo", data={"table": clips}, settings=settings, out=clips.parent / "out", dry_run=True)


def test_segments_that_differ_by_a_millisecond_are_refused(clips):
    edit_table(clips, lambda rows: rows.assign(start=0.1, end=0.3))
    assert lubench.inspect("table", clips)["raters_per_recording"] == [4, 4]
    edit_table(clips, lambda rows: rows.assign(start=0.1 + 0.001 * (rows.index % 2)))
    (problem,) = lubench.inspect("table", clips)["problems"]
    assert "the same start and end" in problem


def test_votes_without_own_labels_name_the_missing_column(clips):
    edit_table(clips, lambda rows: rows.assign(emotion=["anger", "joy"] * (len(rows) // 2)))
    with pytest.raises(UserError, match="self_report"):
        lubench.run("joint-crema-d-cpu", data={"table": clips}, out=clips.parent / "out", dry_run=True)


def inspected(folder, lines, **settings):
    soundfile.write(folder / "a.wav", np.random.default_rng(0).normal(0, 0.1, 96_000), 16_000)
    (folder / "t.csv").write_text("\n".join(lines))
    try:
        return lubench.inspect("table", folder / "t.csv", settings=settings)
    except UserError as error:
        return {"problems": [str(error)]}


def one_clip(header, *rows):
    return [f"file,speaker,{header}", *(f"a.wav,s,{row}" for row in rows)]


WIDE = {"columns": {"arousal": "arousal_*"}}


@pytest.mark.parametrize(
    ("lines", "settings", "words"),
    [
        (one_clip("arousal_1,arousal_1_conf,arousal_2", "1,2,3"), WIDE, "also the column 'arousal_1_conf'"),
        (one_clip("arousal_1,arousal_2,arousal_z", "1,2,3"), WIDE, "also the column 'arousal_z'"),
        (one_clip("arousal_kim,arousal_lee,arousal_self", "1,2,3"), WIDE, "also the column 'arousal_self'"),
        (
            one_clip("rater,modality,arousal", "r,audio,1", "r,video,5"),
            {},
            "'modality' tells such rows apart",
        ),
        (one_clip("segmentStart,segmentEnd,arousal", "0,1,1"), {}, "look like rated segments"),
        (one_clip("offset,duration,arousal", "0,1,1"), {}, "look like rated segments"),
        (one_clip("listener,time,arousal", "x,0,1", "y,5,5"), {}, "none called 'rater'"),
        (one_clip("anger,joy", "9,1"), {"counts": ["anger", "joy"], "missing": [9]}, "may be a count"),
    ],
)
def test_a_column_that_could_be_misread_is_refused(tmp_path, lines, settings, words):
    assert words in inspected(tmp_path, lines, **settings)["problems"][0]


def test_single_votes_add_up_and_an_absent_label_is_no_vote(tmp_path):
    votes = inspected(tmp_path, one_clip("anger,joy", "1,0", "1,0", "0,1", "1,0"), counts=["anger", "joy"])[
        "votes"
    ]
    assert votes["shares"] == pytest.approx({"anger": 0.75, "joy": 0.25})
    assert not inspected(tmp_path, one_clip("arousal,emotion", "1,joy", "2,NA"))["votes"]


@pytest.mark.parametrize(("start", "refused"), [(0.5, True), (1.8, False)])
def test_segments_that_overlap_stay_in_one_partition(tmp_path, start, refused):
    lines = ["file,start,end,speaker,partition,arousal", "a.wav,0,2,x,train,1", f"a.wav,{start},3,y,test,2"]
    assert ["a stretch of one file" in each for each in inspected(tmp_path, lines)["problems"]] == [
        True
    ] * refused


def test_the_speaker_pattern_reads_the_tables_own_path(tmp_path):
    for number in range(6):
        (folder := tmp_path / f"audio/day{number % 2}/s{number % 3}").mkdir(parents=True)
        soundfile.write(folder / f"{number}.wav", np.random.default_rng(number).normal(0, 0.1, 8000), 16_000)
    lines = ["file,arousal", *(f"s{number % 3}/{number}.wav,{number}" for number in range(6))]
    found = inspected(tmp_path, lines, audio_folder="audio", speaker_pattern="^([^/]+)/")
    assert found["splits"]["dimensional"]["reported"] == {"held-out": ["s0", "s1", "s2"]}


def test_ratings_far_off_an_adapters_scale_are_refused():
    class Mine(lubench.Adapter):
        name = "mine"

        def load(self, path):
            speech = lubench.Speech.from_samples(np.zeros(8000))
            recording = lubench.Recording("a", "s", None, speech, {"arousal": lubench.Ratings([2, 7])})
            return Findings().corpus([recording], per_clip=True)

    assert "`scale` is -1 to 1" in lubench.inspect("mine", ".", plugins=[Mine])["problems"][0]
