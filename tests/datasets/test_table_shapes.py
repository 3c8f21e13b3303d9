"""The shapes in which labs save their ratings: long, wide, as segments, and with audio kept elsewhere."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from workbooks import write_xlsx

import lubench
from helpers import edit_table, study, tone
from lubench import UserError
from lubench.data.partition import Partition
from lubench.datasets.table import Table

WIDE = {"arousal": "*_A", "valence": "* V"}


def labels(path, **settings):
    """What the methods get: each recording's audio, speaker and partition, and every rater's ratings."""
    corpus = Table(**settings).load(path)
    return {
        each.speech.key: (
            each.speaker,
            each.partition,
            {
                (target, rater): np.nan_to_num(values, nan=99).tolist()
                for target, given in each.ratings.items()
                for rater, values in zip(given.raters, given.values.T, strict=True)
                if not np.isnan(values).all()
            },
        )
        for each in corpus.recordings
    }


def widened(table):
    keys = [name for name in table if name not in ("rater", "arousal", "valence")]
    wide = table.pivot(index=keys, columns="rater", values=["arousal", "valence"])
    wide.columns = [WIDE[target].replace("*", rater) for target, rater in wide.columns]
    return wide.reset_index()


def segmented(path, spell=lambda seconds: seconds):
    """The table with each speaker's clips joined into one file, after a pause."""
    table, place = pd.read_csv(path), {}
    for speaker, files in table.groupby("speaker")["file"].unique().items():
        samples = np.zeros(8000, np.int16)
        for file in files:
            start = len(samples) / 16_000
            samples = np.append(samples, soundfile.read(path.parent / file, dtype="int16")[0])
            place[file] = f"{speaker}.flac", spell(start), spell(len(samples) / 16_000)
        soundfile.write(path.parent / f"{speaker}.flac", samples, 16_000)
    table[["file", "start", "end"]] = [place[file] for file in table["file"]]
    return table


def saved(table, path):
    if path.suffix == ".xlsx":
        return write_xlsx(path, ratings=table.astype(object).fillna(""))
    table.to_csv(path, index=False)
    return path


def one_file(tmp_path, *lines, seconds=2):
    soundfile.write(tmp_path / "a.wav", tone(seconds) * np.linspace(0.1, 1, seconds * 16_000), 16_000)
    rows = [f"file,partition,{lines[0]}", *(f"a.wav,train,{row}" for row in lines[1:])]
    (tmp_path / "ratings.csv").write_text("\n".join(rows))
    return tmp_path / "ratings.csv"


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_the_same_ratings_give_the_same_labels_in_every_shape(clips, suffix):
    edit_table(clips, lambda t: t.drop(index=[0, 5, 6]).assign(valence=t["valence"].where(t.index != 9)))
    long, segments, path = pd.read_csv(clips), segmented(clips), clips.with_name(f"other{suffix}")
    expected = labels(clips)
    assert len(expected) == 12
    assert labels(saved(long, path)) == expected
    assert labels(saved(widened(long), path), columns=WIDE) == expected
    assert labels(saved(segments, path)) == expected
    assert labels(saved(widened(segments), path), columns=WIDE) == expected


def test_wide_traces_are_the_long_ones(traces):
    edit_table(traces, lambda t: t.assign(arousal=t["arousal"].where(t.index != 14)))
    expected = labels(traces)
    edit_table(traces, widened)
    assert labels(traces, columns=WIDE) == expected


def test_a_sparse_wide_table_keeps_only_each_clips_raters(clips):
    edit_table(clips, lambda t: widened(t.assign(rater=[f"w{n}" for n in range(48)])))
    corpus = Table(columns=WIDE).load(clips)
    assert Partition.prepare(corpus, corpus.recordings, 0.01, False).widths == [4] * 12
    assert corpus.left_out == {}


@pytest.mark.parametrize(
    ("header", "raters"),
    [
        ("ann_A,max_A,bob_A", ("ann", "bob", "max")),
        ("ann_A,Mean_A,SD_A", ("ann",)),
        ("r1_A,r2_A,sd_A", ("r1", "r2")),
        ("ann_A,Mean rating_A,EWE_A", ("ann",)),
        ("ann_A,min_A,max_A", ("ann",)),
        ("ann_A,_old_A,A", ("ann",)),
    ],
)
def test_a_summary_column_is_no_rater(tmp_path, header, raters):
    (recording,) = Table(columns={"arousal": "*_A"}).load(one_file(tmp_path, header, "1,2,3")).recordings
    assert recording.ratings["arousal"].raters == raters


@pytest.mark.parametrize(
    "spell",
    [
        lambda seconds: str(pd.Timedelta(seconds=seconds)),
        lambda seconds: f"0:{seconds:06.3f}",
        lambda seconds: f"00:00:{seconds:06.3f}".replace(".", ","),
        lambda seconds: f"{1000 * seconds:.0f}ms",
        lambda seconds: f"{seconds} s",
    ],
)
def test_times_may_be_on_a_clock_or_have_a_unit(clips, spell):
    assert labels(saved(segmented(clips, spell), clips.with_name("other.csv"))) == labels(clips)


def test_time_unit_is_the_unit_of_bare_numbers(traces):
    expected = labels(traces)
    edit_table(traces, lambda t: t.assign(time=(1000 * t["time"]).round()))
    assert "set `time_unit: ms`" in lubench.inspect("table", traces)["problems"][0]
    found = labels(traces, time_unit="ms")
    for key, (*_, ratings) in expected.items():
        np.testing.assert_allclose(list(found[key][2].values()), list(ratings.values()), atol=1e-6)


def test_a_segment_may_run_to_the_end_of_its_file(tmp_path):
    path = one_file(tmp_path, "start,end,arousal", "1:00.5,NaT,1", "60.50,,3", "0,1:00,2", seconds=62)
    found = {
        r.id: (r.speech.seconds, r.ratings["arousal"].values.tolist()) for r in Table().load(path).recordings
    }
    assert found == {"a.wav@0.0-60.0": (60, [[2]]), "a.wav@60.5-end": (1.5, [[1, 3]])}


def test_a_rater_who_rated_a_clip_twice_is_averaged_and_counted(tmp_path):
    corpus = Table().load(one_file(tmp_path, "rater,arousal", "a,1", "b,5", "a,4", "b,5", "c,2", "c,"))
    assert corpus.recordings[0].ratings["arousal"].values.tolist() == [[2.5, 5, 2]]
    assert corpus.left_out == {
        "empty ratings": 1,
        "repeated ratings": 1,
        "repeated ratings that differ, and are averaged": 1,
    }


def test_audio_is_found_at_any_depth_and_the_speaker_in_its_name(clips):
    expected, table = labels(clips), pd.read_csv(clips)
    names = {}
    for number, (file, speaker) in enumerate(table.groupby("file")["speaker"].first().items()):
        new = clips.parent / "wav" / speaker / "deep" / f"{speaker}_take.{number}.wav"
        new.parent.mkdir(parents=True, exist_ok=True)
        (clips.parent / file).rename(new)
        new.with_suffix(".txt").write_text("A transcript.")
        elsewhere = f"C:\\lab\\{speaker}\\deep\\{new.name}"
        names[file] = [new.stem, new.name.upper(), f"deep/{new.stem}.mp3", elsewhere][number % 4]
    saved(table.replace(names).drop(columns="speaker"), clips)
    clips.write_text(f"```\n{clips.read_text()}```\n")
    assert labels(clips, audio_folder="wav", speaker_pattern=r"^(s\d)_") == expected
    assert labels(clips, audio_folder=str(clips.parent / "wav"), speaker_pattern="([^/]+)/deep") == expected

    (clips.parent / "wav/s0_take.0.wav").write_bytes(new.read_bytes())
    with pytest.raises(UserError, match=r"line 3: file 's0_take\.0' fits both"):
        labels(clips, audio_folder="wav", speaker_pattern=r"^(s\d)_")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("x/0.wav", "y/0.wav", r"'y/0\.wav' fits only 0\.wav, as another name does"),
        ("0", "missing", "line 6: file 'missing' is not among the audio files"),
    ],
)
def test_audio_is_never_taken_from_another_recording(clips, first, second, message):
    edit_table(clips, lambda t: t.replace({"audio/0.wav": first, "audio/1.wav": second}))
    with pytest.raises(UserError, match=message):
        Table(audio_folder="audio").load(clips)


def test_wide_segments_of_any_target_run_in_the_tables_own_folds(tmp_path, clips):
    table = widened(segmented(clips)).drop(columns=["partition", "speaker"])
    saved(table.assign(fold=table["file"].str[1].astype(int) % 3), clips)
    settings = {
        "targets": ["Liking", "heard effort"],
        "columns": {"liking": "*_A", "heard effort": "* V"},
        "speaker_pattern": r"^s(\d)",
        "group": "file",
    }
    scores = study(tmp_path / "out", clips, seeds=1, folds="column", **settings)
    assert set(scores["target"]) == {"liking", "heard effort"}
    assert "Folds: 0, 3; 1, 4; 2, 5." in (tmp_path / "out/leaderboard.md").read_text()


def test_numbered_partitions_must_be_explained(clips):
    expected = labels(clips)
    edit_table(clips, lambda t: t.replace({"test": "Test1", "dev": "Development"}))
    assert labels(clips) == expected
    edit_table(clips, lambda t: t.assign(partition=t["partition"].mask(t["speaker"] == "s5", "Test2")))
    assert "is one of several test sets" in lubench.inspect("table", clips)["problems"][0]
    found = lubench.inspect("table", clips, settings={"partitions": {"Test1": "test", "Test2": "skip"}})
    assert found["partitions"] == {"train": 6, "dev": 2, "test": 2}
    assert found["left_out"] == {"rows of skipped partitions": 8}
    edit_table(clips, lambda t: t.replace({"train": "0", "Development": "1", "Test1": "2", "Test2": "2.0"}))
    assert "`partitions: {0: train, 1: dev, 2: test}`" in lubench.inspect("table", clips)["problems"][0]
    assert labels(clips, partitions={0: "train", 1: "dev", 2: "test"}) == expected


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        (["r1,r2", "1,2", "1,x"], {"columns": {"arousal": "r*"}}, "line 3: r2 'x' is not a number"),
        (
            ["r1,r2", "1,9"],
            {"columns": {"arousal": "r*"}, "scale": (1, 7)},
            "line 2: r2 '9' is off the scale",
        ),
        (["r1,r2", "1,2"], {"columns": {"arousal": "*_A"}}, "no rater's column fits"),
        (["r1,r2,valence", "1,2,3"], {"columns": {"arousal": "r*"}}, "only one for valence"),
        (["r1,r2,rt", "1,2,3"], {"columns": {"arousal": "r*"}}, "also the column 'rt'"),
        (["start,end,arousal", "0,,1", "1,2,1"], {}, "line 2: end '' is empty, but a later segment"),
        (["ann_A,bob_A,SD_A", "1,2,3"], {"columns": {"arousal": "*_A"}}, "may be a rater's or a statistic"),
        (["r1,rater", "1,a"], {"columns": {"arousal": "r*"}}, "has a rater column"),
        (["a1,v1", "1,2"], {"columns": {"arousal": "*1", "valence": "v*"}}, "fits both arousal and valence"),
        (["r1", "1"], {"columns": {"speaker": "r*"}}, "only the heading of a target"),
        (
            ["liking", "1"],
            {"targets": ["likeing"]},
            "targets: unknown column 'likeing'. Did you mean 'liking'",
        ),
        (["liking", "1"], {"targets": ["time"]}, "cannot be a target's name"),
        (["like", "1"], {"columns": {"liking": "like"}}, "listed in `targets`"),
        (["start,end,arousal", "1,0.5,1"], {}, "line 2: end '0.5' is not after"),
        (["start,end,arousal", "0,1,1", "0,1500,1"], {}, "line 3: time 1500 is past the end.*milliseconds"),
        (["start,end,arousal", "2.1,2.2,1"], {}, "is not before the end of a.wav"),
        (["start,end,arousal", "0,0.015,1", "0.015,0.033,1"], {}, "look like minutes"),
        (["start,end,arousal", "0,1:75,1"], {}, "end '1:75' is not a time"),
        (["start,end,arousal", ",1,1", "0,1,1"], {}, "start '' is empty"),
        (["start,arousal", "0,1"], {}, "none called 'end'"),
        (["start,end,time,arousal", "0,1,1,1"], {}, "cannot be combined with 'time'"),
        (["rater,what,arousal", "r,arousal,1", "r,valence,2"], {}, "'what' names several dimensions"),
        (["rater,arousal", *(f"r,{n}" for n in range(5))], {}, "too many such rows to average"),
        (["fold,arousal", "1,1", "2,1"], {}, "line 3: fold '2' differs"),
        (["arousal", "1"], {"speaker_pattern": r"(\d+)"}, r"line 2: file 'a\.wav' has no speaker"),
        (["arousal", "1"], {"speaker_pattern": "a"}, "needs one group"),
        (["arousal", "1"], {"speaker_pattern": "(a"}, "not a regular expression"),
        (["speaker,arousal", "s,1"], {"speaker_pattern": "(a)"}, "leave out `speaker_pattern`"),
        (["arousal", "1"], {"audio_folder": "nowhere"}, "is not a folder"),
        (["arousal", "1"], {"partitions": {"train": "0"}}, "Put the table's value first"),
    ],
)
def test_a_mistake_is_named(tmp_path, lines, settings, message):
    with pytest.raises(UserError, match=message):
        Table(**settings).load(one_file(tmp_path, *lines))


def test_another_toolkits_predictions_of_segments_are_scored_under_any_target_name(tmp_path, clips):
    table = segmented(clips).rename(columns={"arousal": "label", "valence": "spread"})
    study(tmp_path / "out", saved(table, clips), ["constant"], seeds=1, targets=["label", "spread"])
    means = table.groupby(["file", "start", "end"])[["label", "spread"]].mean() + 0.001
    theirs = means.add_suffix("_mean").assign(label_spread=0.1, spread_spread=0.1).reset_index()
    theirs["file"] = "/data/" + theirs["file"].str.replace(".flac", ".wav")
    theirs["start"] = pd.to_timedelta(theirs["start"], unit="s")
    scores = lubench.score(saved(theirs[::-1], tmp_path / "theirs.csv"), tmp_path / "out", quiet=True)
    found = scores.query("method == 'theirs' and metric == 'ccc_mean'").set_index("target")["value"]
    assert found.to_dict() == pytest.approx({"label": 1, "spread": 1}, abs=1e-3)
