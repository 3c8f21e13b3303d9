"""THAI SER and Emozionalmente, whose raters vote for categories."""

import json
import shutil

import pandas as pd
import pytest
import soundfile
from scipy.stats import entropy

import lubench
from helpers import command, study, tone
from lubench import UserError
from lubench.datasets.emozionalmente import Emozionalmente
from lubench.datasets.thai_ser import ThaiSer

SESSIONS = {"s001": "studio1-10/studio001", "s010": "studio1-10/studio010", "s011": "studio11-20/studio011"}
SESSIONS |= {"z001": "zoom1-10/zoom001/zoom001"}
#: Each actor's takes, with the acted emotion and the ticks.
TAKES = {
    "impro1_1": ("Sad", [["Neutral"], ["Sad", "Frustrated"], ["Other"]]),
    "impro1_10": ("Angry", [["Angry"], ["Angry", "other"], ["None"], ["Frustrated"]]),
    "script1_1_2a": ("Angry", [["Angry", "Frustrated"], ["Frustrated"], ["Frustrated"]]),
    "script1_1_3a": ("Happy", [["Other"], []]),
}
#: Each actor's clips, with the acted emotion and the five votes.
CLIPS = [
    ("joy", ["joy", "joy", "joy", "surprise", "neutrality"]),
    ("fear", ["fear", "fear", "sadness", "sadness", "disgust"]),
    ("anger", ["joy"] * 4 + ["anger"]),
]
ACTORS = {"anna": "train", "NA": "train", "007": "dev", "niccolò": "test"}


def write_thai_ser(folder):
    """The studio microphones' files last 0.2, 0.3 and 0.4 s, and those of Zoom 0.5 s."""
    root, labels, actors = folder / "THAI SER", {}, []
    for number in range(2 * len(SESSIONS)):
        session, place = list(SESSIONS.items())[number // 2]
        actors.append(
            {"Actor's ID": f"{number + 1:03}", "Sex": ["Female", "Male"][number % 2], "Age": 20 + number}
        )
        lengths = {"mic": 0.5} if session == "z001" else {"con": 0.2, "clip": 0.3, "middle": 0.4}
        for index, (take, (acted, ticks)) in enumerate(TAKES.items()):
            name = f"actor{number + 1:03}_{take}"
            entry = {"annotated": ticks, "assigned_emo": acted, "majority_emo": "None", "agreement": 0}
            labels[f"{session}_con_{name}{'.wav' if index % 2 else '.flac'}"] = [entry]
            for microphone, seconds in lengths.items():
                (root / place / microphone).mkdir(parents=True, exist_ok=True)
                (root / place / microphone / "._junk.flac").write_text("junk")
                samples = tone(seconds, pitch=150 + 40 * number + 7 * index, rate=44_100)
                soundfile.write(
                    root / place / microphone / f"{session}_{microphone}_{name}.flac", samples, 44_100
                )
    (root / "emotion_label.json").write_text(json.dumps(labels))
    (root / "actor_demography.json").write_text(json.dumps({"data": actors}))
    return root


def write_emozionalmente(folder, split=True):
    root = folder / "emozionalmente/emozionalmente"
    (root / "audio").mkdir(parents=True)
    (root / "audio/.DS_Store").write_text("junk")
    (root / "metadata").mkdir()
    samples, votes = [], []
    for number, actor in enumerate(ACTORS):
        for index, (acted, named) in enumerate(CLIPS):
            name = f"16{number}{index}.wav"
            soundfile.write(root / "audio" / name, tone(0.2, pitch=150 + 40 * number + 7 * index), 16_000)
            samples.append((name, "Sì, è così", "it", actor, acted))
            votes += [(name, f"r{number + n}", "good" if n else "bad", word) for n, word in enumerate(named)]
    tables = {
        "samples": pd.DataFrame(
            samples, columns=["file_name", "sentence", "sentence_language", "actor", "emotion_expressed"]
        ),
        "evaluations": pd.DataFrame(
            votes, columns=["file_name", "evaluator", "audio_quality", "emotion_recognized"]
        ),
        "users": pd.DataFrame(
            {"username": list(ACTORS), "gender": "female", "age": 30, "mother_tongue": "italian"}
        ),
    }
    if split:
        (root / "metadata/split").mkdir()
        for name, rows in tables["samples"].groupby(tables["samples"]["actor"].map(ACTORS)):
            tables[f"split/{name}"] = rows
    for name, table in tables.items():
        table.to_csv(root / f"metadata/{name}.csv", index=False)
    return root


def f1_of_always(out, corpus, path):
    """By target. Where a share p of the clips has a label, always predicting it scores 2p / (1 + p)."""
    study(out, {corpus: path}, ["always"], seeds=1)
    return pd.read_csv(out / "scores.csv").set_index("target")["value"]


def replace_in(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new, 1), encoding="utf-8")


@pytest.mark.parametrize(("microphone", "seconds"), [("con", 0.2), ("clip", 0.3), ("middle", 0.4)])
def test_thai_ser_reads_each_utterance_from_one_microphone(tmp_path, microphone, seconds):
    write_thai_ser(tmp_path)
    found = lubench.inspect("thai-ser", tmp_path, settings={"microphone": microphone})
    assert (found["problems"], found["recordings"], found["speakers"], found["raters"]) == ([], 24, 8, None)
    assert found["hours"] * 3600 == pytest.approx(18 * seconds + 6 * 0.5)
    assert found["targets"] == {}
    assert found["left_out"] == {"ticks of none or other": 8 * 4, "utterances without a vote": 8}


def test_thai_ser_splits_the_vote_of_a_rater_who_ticks_several(tmp_path):
    votes = lubench.inspect("thai-ser", write_thai_ser(tmp_path))["votes"]
    assert votes["votes"] == 8 * 8
    shares = {"frustrated": 4 / 8, "angry": 2.5 / 8, "neutral": 1 / 8, "sad": 0.5 / 8, "happy": 0}
    assert votes["shares"] == pytest.approx(shares)
    counts = [1, 0.5, 0.5], [2, 1], [0.5, 2.5]
    assert votes["entropy"] == pytest.approx(sum(entropy(each, base=2) for each in counts) / 3)


def test_thai_ser_keeps_every_tick_and_the_actors_attributes(tmp_path):
    write_thai_ser(tmp_path)
    recording = next(
        each for each in ThaiSer().load(tmp_path).recordings if each.id == "z001_mic_actor008_impro1_1"
    )
    assert list(recording.categories.perceived.values()) == [("neutral",), ("sad", "frustrated")]
    assert recording.attributes == {
        **{"session": "z001", "fold": "9", "setting": "zoom", "scenario": "improvised"},
        **{"gender": "male", "age": "27", "acted": "sad"},
    }


@pytest.mark.parametrize(
    ("folds", "actors"),
    [("auto", [[1, 2], [3, 4], [5, 6], [7, 8]]), ("column", [[1, 2, 3, 4], [5, 6], [7, 8]])],
)
def test_thai_ser_holds_out_whole_sessions_or_the_makers_blocks(tmp_path, folds, actors):
    write_thai_ser(tmp_path)
    found = lubench.inspect("thai-ser", tmp_path, settings={"folds": folds})
    assert found["splits"]["categorical"]["folds"] == [[f"actor{n:03}" for n in fold] for fold in actors]


def test_thai_ser_runs_on_the_acted_and_the_perceived_emotion(tmp_path):
    scores = f1_of_always(tmp_path / "out", "thai-ser", write_thai_ser(tmp_path))
    expected = {"acted/angry": 0.8, "acted/sad": 0.5, "perceived/angry": 0.5, "perceived/frustrated": 0.5}
    assert scores[list(expected)].to_dict() == pytest.approx(expected)
    assert not scores.get("perceived/sad", 0) > 0


def test_thai_ser_counts_what_a_partial_copy_lacks(tmp_path):
    root = write_thai_ser(tmp_path)
    shutil.rmtree(root / "studio11-20")
    labels = json.loads((root / "emotion_label.json").read_text())
    labels["s001_clip_actor001_impro1_1.flac"] = labels["s001_con_actor001_impro1_1.flac"]
    del (
        labels["s001_con_actor002_impro1_1.flac"],
        labels["s010_con_actor003_impro1_1.flac"][0]["assigned_emo"],
    )
    (root / "emotion_label.json").write_text(json.dumps(labels))
    found = lubench.inspect("thai-ser", root, settings={"exclude": ["z001_mic_actor007_impro1_1.flac"]})
    assert (found["problems"], found["recordings"]) == ([], 16)
    assert {
        "utterances without an audio file": 8,
        "audio files without ratings": 1,
        "repeated entries of one utterance": 1,
        "excluded utterances": 1,
    }.items() <= found["left_out"].items()
    assert "Incomplete copy: 22 of the 27,854 utterances." in found["notes"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["Neutral"]', '["Bored"]', "at s001_con_actor001_impro1_1.flac: 'Bored' is not one of"),
        ('["Neutral"]', '"Neutral"', "at s001_con_actor001_impro1_1.flac/0/annotated/0: Input should be"),
        ("s001_con_actor001_impro1_1.flac", "take.flac", "'take.flac' is not named like"),
        (
            "con_actor001_impro1_10.wav",
            "con_actor001_impro1_1.wav",
            "are one utterance, with different labels",
        ),
    ],
)
def test_thai_ser_names_a_faulty_entry(tmp_path, capsys, old, new, message):
    file = write_thai_ser(tmp_path) / "emotion_label.json"
    replace_in(file, old, new)
    status, _, errors = command(capsys, "inspect", "thai-ser", tmp_path)
    assert status == 2
    assert str(file) in errors
    assert message in errors


@pytest.mark.parametrize("split", [False, True])
def test_emozionalmente_has_partitions_only_in_its_later_release(tmp_path, split):
    write_emozionalmente(tmp_path, split)
    found = lubench.inspect("emozionalmente", tmp_path)
    assert (found["problems"], found["left_out"], found["targets"]) == ([], {}, {})
    assert found["partitions"] == ({"train": 6, "dev": 3, "test": 3} if split else {"held-out": 12})
    assert {what: each["found"] for what, each in found["expected"].items()} == {
        "clips": 12,
        "actors": 4,
        "raters": 8,
    }


def test_emozionalmente_shows_its_votes_and_its_raters(tmp_path):
    found = lubench.inspect("emozionalmente", write_emozionalmente(tmp_path))
    counts = {"joy": 7, "fear": 2, "sadness": 2, "anger": 1, "disgust": 1, "surprise": 1, "neutrality": 1}
    assert found["votes"]["shares"] == pytest.approx({word: n / 15 for word, n in counts.items()})
    assert found["votes"]["majority"] == pytest.approx(2 / 3)
    assert found["ratings_per_rater"] == {
        f"r{n}": 3 * actors for n, actors in enumerate([1, 2, 3, 4, 4, 3, 2, 1])
    }


def test_emozionalmente_runs_on_the_acted_and_the_perceived_emotion(tmp_path):
    root = write_emozionalmente(tmp_path)
    scores = f1_of_always(tmp_path / "out", "emozionalmente", root)
    expected = {"acted/joy": 0.5, "acted/fear": 0.5, "acted/anger": 0.5, "perceived/joy": 0.8}
    assert scores[list(expected)].to_dict() == pytest.approx(expected)
    assert not scores.get("perceived/fear", 0) > 0
    with pytest.raises(UserError, match="emozionalmente"):
        study(tmp_path / "dimensional", {"emozionalmente": root}, ["constant"])


def test_emozionalmente_gives_a_rater_one_vote_and_counts_what_is_left_out(tmp_path):
    root = write_emozionalmente(tmp_path)
    with (root / "metadata/evaluations.csv").open("a") as file:
        file.write("1600.wav,r0,good,Fear\n1600.wav,r1,good,joy\nlost.wav,r0,good,joy\n")
    (root / "audio/1601.wav").rename(root / "audio/stray.wav")
    replace_in(root / "metadata/split/dev.csv", "1620.wav", "other.wav")
    corpus = Emozionalmente(exclude=["1630.wav"]).load(tmp_path)
    first = corpus.recordings[0]
    assert first.categories.perceived == {
        **{"r0": ("fear", "joy"), "r1": ("joy",), "r2": ("joy",)},
        **{"r3": ("surprise",), "r4": ("neutrality",)},
    }
    assert first.attributes == {
        **{"sentence": "Sì, è così", "acted": "joy"},
        **{"gender": "female", "age": "30", "mother_tongue": "italian"},
    }
    assert corpus.notes == ["Repeated votes of a rater for one clip are merged (2)."]
    assert corpus.left_out == {
        "votes for clips that samples.csv lacks": 1,
        "audio files without ratings": 1,
        "clips without an audio file": 1,
        "clips in none of the release's partitions": 1,
        "excluded clips": 1,
    }


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("evaluations", "surprise", "awe", "evaluations.csv, line 5: emotion_recognized 'awe' is not one of"),
        ("evaluations", ",r1,", ",,", "evaluations.csv, line 3: evaluator '' is empty"),
        ("samples", "1601.wav", "1600.wav", "samples.csv, line 3: file_name '1600.wav' is listed twice"),
        ("samples", "niccolò", "anna", "speaker 'anna' is in two partitions"),
        (
            "split/test",
            "1630.wav",
            "1620.wav",
            "test.csv, line 2: file_name '1620.wav' is in another partition",
        ),
    ],
)
def test_emozionalmente_names_a_faulty_row(tmp_path, capsys, name, old, new, message):
    replace_in(write_emozionalmente(tmp_path) / f"metadata/{name}.csv", old, new)
    status, _, errors = command(capsys, "inspect", "emozionalmente", tmp_path)
    assert status == 2
    assert message in errors
