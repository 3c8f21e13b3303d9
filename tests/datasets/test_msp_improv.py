import statistics

import numpy as np
import pytest

import lubench
from helpers import study
from lubench.datasets.msp_improv import MspImprov
from trees import edit, write_audio, write_text

SPEAKERS = ["F01", "M01", "F02", "M02", "F06", "M06"]
BLOCK = """UTD-IMPROV-{name}.avi; A; A:2.500000; V:2.000000; D:3.500000 ; N:4.000000;
abc-p1_x; Angry; Angry,Frustrated; A:{0}.000000; V:{valence}.000000; D:4.000000; N:4.000000;
abc-p2_y; Neutral; ; A:{1}.000000; V:2.000000; D:NaN; N:NaN;
def-p1_z; Sad; Sad,Other(tired; flat); A:{2}.000000; V:1.000000; D:1.000000; N:3.000000;
def-p1_z; Other; ; A:{3}.000000; V:4.000000; D:NaN; N:3.000000;
"""
#: The three raters' values on -1 to 1.
AROUSAL, DOMINANCE = [1, 0, -0.75], [0.5, -1]


def valence(clip):
    return [(clip % 5 - 2) / 2, -0.5, -0.25]


def write_improv(root, reverse=False, audio="."):
    blocks, arousal = [], [6 - value if reverse else value for value in (5, 3, 1, 2)]
    for speaker in SPEAKERS:
        for scenario in "PT":
            name, folder = f"S01A-{speaker}-{scenario}-FM01", f"session{int(speaker[1:])}/S01A/{scenario}"
            write_audio(root / audio / folder / f"MSP-IMPROV-{name}.wav", 0.3, 44_100, bursts=())
            write_text(
                root
                / folder.replace("session", "Video/session" if audio != "." else "session")
                / f"UTD-IMPROV-{name}.avi",
                ["video"],
            )
            blocks.append(BLOCK.format(*arousal, name=name, valence=1 + len(blocks) % 5))
    write_text(root / "Evaluation.txt", "\n".join(blocks).splitlines(), "\r\n")
    return root


@pytest.mark.parametrize(
    ("reverse", "note"),
    [
        (
            False,
            "is not reversed in the file: there, angry votes have a mean of 5.00 and sad ones of 1.00.",
        ),
        (
            True,
            "Arousal is reversed in the file, and is turned round: there, angry votes have a mean of 1.00",
        ),
    ],
)
def test_angry_votes_lie_above_sad_ones_either_way(tmp_path, reverse, note):
    write_improv(tmp_path / "MSP-IMPROV/MSP-IMPROV", reverse)

    found = lubench.inspect("msp-improv", tmp_path, settings={"targets": ["arousal", "valence", "dominance"]})

    assert (found["problems"], found["recordings"], found["speakers"], found["raters"]) == ([], 12, 6, 3)
    clips = {"arousal": [AROUSAL], "valence": list(map(valence, range(12))), "dominance": [DOMINANCE]}
    for target, rows in clips.items():
        assert found["targets"][target]["mean"] == pytest.approx(np.mean(rows), abs=1e-6)
        spread = statistics.mean(map(statistics.stdev, rows))
        assert found["targets"][target]["spread"] == pytest.approx(spread, abs=1e-6)
    assert found["left_out"] == {"repeated ratings, averaged with the rater's first": 12, "empty ratings": 12}
    assert any(note in each for each in found["notes"])
    assert found["notes"][0] == "Incomplete copy: 12 of the 8,438 utterances."


def test_an_utterance_keeps_its_raters_votes_and_attributes(tmp_path):
    write_improv(tmp_path, audio="Audio")
    (tmp_path / "Evaluation.txt").rename(tmp_path / "Evalution.txt")
    last = MspImprov().load(tmp_path).recordings[-1]
    assert (last.id, last.speaker, last.partition) == ("MSP-IMPROV-S01A-M06-T-FM01", "M06", None)
    assert last.attributes == {"session": "6", "gender": "male", "scenario": "target"}
    assert last.ratings["arousal"].raters == ("abc-p1_x", "abc-p2_y", "def-p1_z")
    assert last.ratings["arousal"].values.tolist() == [AROUSAL]
    assert last.categories.perceived == {
        "abc-p1_x": ("angry",),
        "abc-p2_y": ("neutral",),
        "def-p1_z": ("other", "sad"),
    }


def test_a_run_scores_every_utterance_in_folds_of_sessions(tmp_path):
    class Zero(lubench.Method):
        name = "zero"

        def fit(self, train):
            assert len(train.examples) == 8

        def predict(self, speech):
            return lubench.Prediction(np.zeros((1, 2)), np.ones((1, 2)))

    data = {"msp-improv": write_improv(tmp_path / "msp", reverse=True)}
    scores = study(tmp_path / "out", data, [Zero], seeds=1, group="session")

    nll = scores.query("metric == 'nll' and target == 'valence' and partition == 'held-out'")["value"].item()
    squares = np.square(list(map(valence, range(12))))
    assert nll == pytest.approx(np.log(2 * np.pi) / 2 + squares.mean() / 2, abs=1e-5)
    assert "Arousal is reversed in the file" in (tmp_path / "out/leaderboard.md").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("V:4.0", "V:6.0", "Evaluation.txt, line 5: the rating 6 is off the scale of 1 to 5"),
        ("UTD-IMPROV-S01A-F01-T", "S01A-F01-T", "Evaluation.txt, line 7: a block must start with a name"),
        ("F01-T", "F01-P", "Evaluation.txt, line 7: MSP-IMPROV-S01A-F01-P-FM01 has a second block"),
        ("F01-T-FM01", "F01-T-FM02", "no audio file MSP-IMPROV-S01A-F01-T-FM02.*"),
        ("F01-T", "X-T", "MSP-IMPROV-S01A-X-T-FM01 is not named like"),
    ],
)
def test_a_faulty_block_gets_one_message(tmp_path, old, new, message):
    edit(write_improv(tmp_path) / "Evaluation.txt", old, new)
    (problem,) = lubench.inspect("msp-improv", tmp_path)["problems"]
    assert message in problem


@pytest.mark.parametrize("name", ["MSP-IMPROV-S01A-F01-P-FM01.wav", "UTD-IMPROV-S01A-F01-P-FM01.avi"])
def test_a_faulty_utterance_can_be_excluded(tmp_path, name):
    edit(write_improv(tmp_path) / "Evaluation.txt", "V:4.0", "V:6.0")
    found = lubench.inspect("msp-improv", tmp_path, settings={"exclude": [name]})
    assert (found["problems"], found["recordings"]) == ([], 11)


def test_arousal_is_not_guessed_without_sad_votes(tmp_path):
    file = write_improv(tmp_path) / "Evaluation.txt"
    file.write_text(file.read_text().replace("; Sad;", "; Happy;"))
    (problem,) = lubench.inspect("msp-improv", tmp_path)["problems"]
    assert "the direction of arousal is unknown" in problem
    assert lubench.inspect("msp-improv", tmp_path, settings={"targets": ["valence"]})["problems"] == []
