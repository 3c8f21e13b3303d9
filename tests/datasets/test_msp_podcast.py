import csv
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest

import lubench
from helpers import command, study
from lubench import UserError
from lubench.datasets.msp_podcast import MspPodcast
from trees import edit, write_audio, write_text

#: The end of the name, speaker, gender and official partition.
CLIPS = [
    ("0001_0008", "1", "Male", "Train"),
    ("0001_0008_0002", "1", "Male", "Train"),
    ("0002_0001", "2", "Female", "Train"),
    ("0003_0001", "Unknown", "Unknown", "Train"),
    ("0003_0002", "Unknown", "Unknown", "Train"),
    ("0004_0001", "3", "Female", "Development"),
    ("0004_0002", "3", "Female", "Development"),
    ("0005_0001", "4", "Male", "Test1"),
    ("0005_0002", "4", "Male", "Test1"),
    ("0006_0001", "Unknown", "Unknown", "Test1"),
    ("0007_0001", "5", "Female", "Test2"),
]
#: The worker and their emotions. The last one rates each clip twice.
RESPONSES = [
    "WORKER00000901; Neutral; Neutral",
    'WORKER00000902; Other-Proud; "smug" (a bit); A:9; Happy,Other-Proud; [very]',
    "WORKER00000903; SAD; ",
    "WORKER00000903; angry; Angry,Other-annoyed",
]
DETAILED, CONSENSUS = "Labels/labels_detailed.csv", "Labels/labels_consensus.csv"


def given(clip):
    """[responses, arousal valence dominance] for the clip at this position."""
    return np.random.default_rng(clip).integers(1, 8, (len(RESPONSES), 3)).tolist()


def by_rater(clip, dimension):
    """The three raters' values on -1 to 1."""
    first, second, third, again = (row[dimension] for row in given(clip))
    return [(value - 4) / 3 for value in (first, second, (third + again) / 2)]


def write_podcast(root, clips=CLIPS, prefix="MSP-PODCAST_", audio="Audios"):
    consensus = [["FileName", "EmoClass", "EmoAct", "EmoVal", "EmoDom", "SpkrID", "Gender", "Split_Set"]]
    detailed = [["FileName", "EmoDetail"]]
    for at, (end, *about) in enumerate(clips):
        name = f"{prefix}{end}.wav"
        write_audio(root / audio / name, 0.3, bursts=())
        consensus.append([name, "X", *(f"{mean:.6f}" for mean in np.mean(given(at), axis=0)), *about])
        for start, (a, v, d) in zip(RESPONSES, given(at), strict=True):
            detailed.append([name, f"{start}; A:{a:.6f}; V:{v:.6f}; D:{d:.6f};"])
    for name, rows in ((CONSENSUS, consensus), (DETAILED, detailed)):
        write_text(root / name, [])
        with (root / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        write_text(root / "Previous_releases_information/1.11" / name, ["older"])
    return root


def problems(root, **settings):
    return lubench.inspect("msp-podcast", root, settings=settings)["problems"]


def test_release_2_is_read_as_it_ships(tmp_path):
    root = write_podcast(tmp_path / "MSP-PODCAST-2.0/MSP-PODCAST-2.0")
    write_audio(root / "Audios/MSP-PODCAST_test3_0001.wav", 0.3, bursts=())

    found = lubench.inspect(
        "msp-podcast", tmp_path, settings={"targets": ["arousal", "valence", "dominance"]}
    )

    assert found["problems"] == []
    assert found["partitions"] == {"train": 5, "dev": 2, "test": 3}
    assert (found["speakers"], found["raters"], found["raters_per_recording"]) == (6, 3, [3, 3])
    for dimension, target in enumerate(["arousal", "valence", "dominance"]):
        rows = [by_rater(clip, dimension) for clip in range(10)]
        assert found["targets"][target]["mean"] == pytest.approx(np.mean(rows), abs=1e-6)
        spread = statistics.mean(map(statistics.stdev, rows))
        assert found["targets"][target]["spread"] == pytest.approx(spread, abs=1e-6)
    assert found["left_out"] == {
        "clips of Test2": 1,
        "audio files without ratings": 1,
        "repeated ratings, averaged with the rater's first": 10,
    }
    assert found["splits"]["dimensional"]["reported"] == {"test": ["4", "unknown-0006"]}
    assert not any("shares speakers" in note for note in found["notes"])


def test_a_clip_keeps_its_raters_votes_and_gender(tmp_path):
    first, _, third, fourth, *_ = MspPodcast().load(write_podcast(tmp_path)).recordings
    assert first.id == "MSP-PODCAST_0001_0008"
    assert first.ratings["valence"].raters == ("WORKER00000901", "WORKER00000902", "WORKER00000903")
    np.testing.assert_allclose(first.ratings["valence"].values[0], by_rater(0, 1), atol=1e-6)
    assert first.categories.perceived == {
        "WORKER00000901": ("neutral",),
        "WORKER00000902": ("other",),
        "WORKER00000903": ("angry", "sad"),
    }
    assert [each.attributes["gender"] for each in (first, third, fourth)] == ["male", "female", "unknown"]
    assert (fourth.speaker, fourth.attributes["podcast"]) == ("unknown-0003", "0003")


@pytest.mark.parametrize(("test_set", "clips"), [("test1", [7, 8, 9]), ("both", [7, 8, 9, 10])])
def test_a_run_is_scored_on_the_chosen_test_set(tmp_path, test_set, clips):
    class Zero(lubench.Method):
        name = "zero"

        def fit(self, train):
            assert len(train.examples) == 5

        def predict(self, speech):
            return lubench.Prediction(np.zeros((1, 2)), np.ones((1, 2)))

    data = {"msp-podcast": write_podcast(tmp_path / "msp")}
    scores = study(tmp_path / "out", data, [Zero], seeds=1, test_set=test_set)

    nll = scores.query("metric == 'nll' and target == 'arousal' and partition == 'test'")["value"].item()
    squares = np.square([by_rater(clip, 0) for clip in clips])
    assert nll == pytest.approx(np.log(2 * np.pi) / 2 + squares.mean() / 2, abs=1e-5)


def test_an_old_release_has_other_spellings(tmp_path):
    write_podcast(tmp_path, [(*clip[:3], clip[3].replace("Development", "Validation")) for clip in CLIPS])
    (tmp_path / CONSENSUS).rename(tmp_path / "Labels/labels_concensus.csv")
    found = lubench.inspect("msp-podcast", tmp_path, settings={"test_set": "test2"})
    assert (found["problems"], found["partitions"]) == ([], {"train": 5, "dev": 2, "test": 1})


def test_the_challenge_release_reports_dev(tmp_path):
    root = write_podcast(tmp_path / "msp", CLIPS[:7])
    write_audio(root / "Audios/MSP-PODCAST_test3_0001.wav", 0.3, bursts=())
    with (root / CONSENSUS).open("a") as file:
        file.write("MSP-PODCAST_test3_0001.wav,,,,,Unknown,Unknown,Test3\n")
    assert lubench.inspect("msp-podcast", root)["left_out"]["clips of Test3"] == 1
    assert set(study(tmp_path / "out", {"msp-podcast": root}, ["constant"], seeds=1)["partition"]) == {"dev"}


def test_whiser_is_cross_validated_by_tape(tmp_path):
    names = ["001-105.1-2_14", "001-105.1-2_2", "004-017a.1-2_14", "rmn_e512a_3.1-2_7", "rmn_e513b.1-2_70"]
    root = write_podcast(
        tmp_path / "WHiSER",
        [(name, "Unknown", "Unknown", "NA") for name in names],
        "",
        "Annotation_wav_files",
    )
    found = lubench.inspect("msp-podcast", root)
    assert (found["problems"], found["recordings"]) == ([], 5)
    assert found["splits"]["dimensional"]["folds"] == [[f"unknown-{n}"] for n in ("001", "004", "512", "513")]
    assert any("speaker is unknown in 5 of 5 clips" in note for note in found["notes"])
    scores = study(tmp_path / "out", {"msp-podcast": root}, ["constant"], seeds=1)
    assert set(scores["partition"]) == {"held-out"}


SHARING = [*CLIPS, ("0008_0001", "1", "Male", "Test1"), ("0003_0003", "Unknown", "Unknown", "Development")]


def test_speakers_on_both_sides_of_the_official_split_are_counted_in_every_table(tmp_path):
    root, out = write_podcast(tmp_path / "msp", SHARING), tmp_path / "out"
    caution = (
        "Official split shares speakers: it has 2 speakers in more than one partition, such as 1. Their "
        "recordings are 4 of 5 in train, 1 of 3 in dev, 1 of 4 in test."
    )
    found = lubench.inspect("msp-podcast", root)
    assert (found["problems"], found["partitions"]) == ([], {"train": 5, "dev": 3, "test": 4})
    assert found["notes"][0].startswith(caution)

    study(out, {"msp-podcast": root})

    assert caution in (out / "leaderboard.md").read_text()
    tables = [*out.glob("tables/*.tex"), out / "leaderboard.tex"]
    assert len(tables) > 1
    assert [table.name for table in tables if "Official split shares speakers" not in table.read_text()] == []


def test_folds_and_groups_still_keep_speakers_apart(tmp_path):
    write_podcast(tmp_path, SHARING)
    folds = lubench.inspect("msp-podcast", tmp_path, settings={"folds": 3})["splits"]["dimensional"]["folds"]
    assert folds == [["1", "2"], ["3", "4"], ["unknown-0003", "unknown-0006"]]
    assert "is in two partitions" in problems(tmp_path, group="podcast")[0]


def test_the_same_audio_on_both_sides_is_refused(tmp_path):
    audio = write_podcast(tmp_path) / "Audios"
    shutil.copy(audio / "MSP-PODCAST_0002_0001.wav", audio / "MSP-PODCAST_0005_0001.wav")
    assert "the same audio is in two partitions" in problems(tmp_path)[0]
    assert problems(tmp_path, exclude=["MSP-PODCAST_0002_0001.wav"]) == []


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (DETAILED, "; V:", "; V:1", "labels_detailed.csv, line 2: the rating 15 is off the scale of 1 to 7"),
        (DETAILED, "; V:", "; V:x", "labels_detailed.csv, line 2: the rating 'x5.000000' is not a number"),
        (DETAILED, "; V:", "; ", "labels_detailed.csv, line 2: 'WORKER00000901; Neutral;"),
        (DETAILED, "SAD", "Glum", "labels_detailed.csv, line 4: the emotion 'Glum' is none of"),
        (DETAILED, "V:5.0", "V:4.0", "labels_consensus.csv, line 2: MSP-PODCAST_0001_0008 has the means"),
        (CONSENSUS, "Test2", "Eval", "line 12: split_set 'Eval' is none of"),
        (CONSENSUS, "0008_0002", "0008", "line 3: filename 'MSP-PODCAST_0001_0008.wav' is listed twice"),
    ],
)
def test_a_faulty_label_file_gets_one_message(tmp_path, file, old, new, message):
    edit(write_podcast(tmp_path / "msp") / file, old, new)
    (problem,) = problems(tmp_path / "msp")
    assert message in problem
    with pytest.raises(UserError, match="labels_"):
        study(tmp_path / "out", {"msp-podcast": tmp_path / "msp"})


def test_label_files_that_were_cut_short_are_noticed(tmp_path):
    for name, keep in ((DETAILED, 1 + 8 * len(RESPONSES)), (CONSENSUS, 1 + 9)):
        file = write_podcast(tmp_path / Path(name).stem) / name
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:keep]))
    (problem,) = problems(tmp_path / "labels_detailed")
    assert "labels_detailed.csv gives none" in problem
    assert problem.endswith("(and 1 more)")
    notes = lubench.inspect("msp-podcast", tmp_path / "labels_consensus")["notes"]
    assert notes[0] == "Incomplete copy: 9 of the 11 rated clips are in the consensus file."


def test_the_ratings_are_described_without_any_audio(tmp_path):
    shutil.rmtree(write_podcast(tmp_path) / "Audios")
    found = lubench.inspect("msp-podcast", tmp_path)
    assert (found["recordings"], len(found["problems"])) == (10, 1)
    assert "no Audios" in found["problems"][0]


def test_slow_reading_shows_its_progress_in_a_log(tmp_path, capsys, monkeypatch):
    root = write_podcast(tmp_path / "msp")
    monkeypatch.setattr("lubench.base.progress._BRIEF_SECONDS", -1)
    monkeypatch.setattr("lubench.base.progress._LOG_SECONDS", -1)
    status, output, log = command(capsys, "inspect", "msp-podcast", root, "--json")
    assert (status, output[0]) == (0, "{")
    assert "Reading: 1 of 10, " in log
    assert "Reading: 10 of 10, 0:00:00 left\n" in log
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "empty"))
    assert (
        "Reading: 1 of 10, "
        in command(capsys, "run", "demo", f"--data=msp-podcast={root}", "--dry-run", "--methods=constant")[2]
    )
    lubench.inspect("msp-podcast", root)
    assert capsys.readouterr().err == ""


def test_a_second_load_reads_no_ratings_and_still_checks_exclude(tmp_path, monkeypatch):
    root = write_podcast(tmp_path / "msp")
    clip = min(root.rglob("MSP*.wav"))
    before = lubench.inspect("msp-podcast", root, settings={"exclude": [clip.name]})
    assert not before["problems"]
    for _ in range(2):
        (problem,) = lubench.inspect("msp-podcast", root, settings={"exclude": ["absent"]})["problems"]
        assert "`exclude` names absent" in problem
    with monkeypatch.context() as patch:
        patch.setattr("lubench.datasets.msp_podcast._read_detailed", None)
        assert lubench.inspect("msp-podcast", root, settings={"exclude": [clip.name]}) == before
    for file in root.rglob("*.wav"):
        file.write_bytes(file.read_bytes()[:100])
    assert lubench.inspect("msp-podcast", root, settings={"exclude": [clip.name]})["problems"]


def test_cache_files_that_a_power_cut_filled_with_zeros_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "cache"))
    root = write_podcast(tmp_path / "msp")
    before, notes = lubench.inspect("msp-podcast", root), list(tmp_path.rglob("*.index"))
    assert notes
    for note in notes:
        note.write_bytes(bytes(note.stat().st_size))
    assert lubench.inspect("msp-podcast", root) == before
