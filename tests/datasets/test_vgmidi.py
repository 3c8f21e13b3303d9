import json

import numpy as np
import pandas as pd
import pytest
import soundfile

import lubench
from helpers import command, study, tone
from lubench.datasets.vgmidi import Vgmidi

#: The round, the piece's id, its MIDI file, the listed audio and the makers' file.
PIECES = [
    (1, "piece1", "Quest_NES_Quest I_Dark Cave", "Dark Cave", "Quest_1_DarkCave"),
    (1, "piece10", "Quest_NES_Quest I_Main Theme", "Main Theme", "Final_Fantasy_7_MainTheme"),
    (1, "piece2", "Other_PC_Blocks_Main Theme", "SMB Main Theme", "Super_Mario_Bros_MainTheme"),
    (2, "piece1", "Quest_SNES_Quest II_Town_Night", "Quest_2_Town", "Quest_2_Town"),
    (2, "piece2", "Other_PC_Racer_Title", "Racer_Title", "Racer_Title"),
]
SECONDS, MEASURES, RATERS = 8, 4, 4


def write_audio(root, name, number, seconds=SECONDS, tail=0):
    """Stereo at 22.05 kHz. The tail is 40 dB quieter, as a piano's fading sound is."""
    parts = [
        tone(length, level, 200 + 30 * number, 22_050) for length, level in ((seconds, 0.1), (tail, 0.001))
    ]
    soundfile.write(root / f"audio/{name}.wav", np.repeat(np.concatenate(parts)[:, None], 2, axis=1), 22_050)


def write_vgmidi(folder, rendered=False):
    """Returns `labelled/`, and by piece the ratings that count, as [targets, raters, measures]."""
    root, rng, raw = folder / "vgmidi-master/vgmidi-master/labelled", np.random.default_rng(0), {}
    for name in ("annotations", "audio"):
        (root / name).mkdir(parents=True)
        (root / name / "._junk.json").write_text("junk")
    rounds = {number: {"pieces": {}, "annotations": {}} for number in (1, 2)}
    for number, (part, key, midi, listed, original) in enumerate(PIECES):
        raw[midi] = rng.integers(-100, 101, (2, RATERS, MEASURES)) / 100
        piece = {"duration": SECONDS, "measures": MEASURES, "midi": f"{midi}.mid", "name": listed}
        rounds[part]["pieces"][key] = piece | {"audio": f"audio/{listed}.wav"}
        for rater, (arousal, valence) in enumerate(zip(*raw[midi].tolist(), strict=True)):
            rounds[part]["annotations"][f"{key}_{rater}"] = {
                "age": "21-25",
                "arousal": arousal,
                "valence": valence,
            }
        write_audio(root, midi if rendered else original, number, tail=5 if rendered else 0)
    rounds[1]["annotations"]["piece81_0"] = {"arousal": [1] * MEASURES, "valence": [1] * MEASURES}
    rounds[2]["annotations"]["piece1_8"] = {"arousal": [1] * (MEASURES + 1), "valence": [1] * (MEASURES - 1)}
    rounds[2]["annotations"]["piece1_9"] = rounds[2]["annotations"]["piece1_3"]
    for number, content in rounds.items():
        (root / f"annotations/vgmidi_raw_{number}.json").write_text(json.dumps(content))
    return root, raw


def test_inspect_gives_the_bins_statistics_and_counts_what_is_left_out(tmp_path):
    _, raw = write_vgmidi(tmp_path)
    found = lubench.inspect("vgmidi", tmp_path, settings={"frame_rate": 0.5})
    assert (found["problems"], found["recordings"], found["speakers"], found["raters"]) == ([], 5, 4, None)
    assert found["splits"]["dimensional"]["folds"] == [["Blocks"], ["Quest I"], ["Quest II"], ["Racer"]]
    assert found["left_out"] == {
        "annotations of pieces that are not listed": 1,
        "annotations that were sent twice": 1,
        "traces of another length than their piece": 2,
    }
    for target, values in zip(("arousal", "valence"), np.stack(list(raw.values()), axis=1), strict=True):
        figures = found["targets"][target]
        assert figures["rated"] == 5 * MEASURES
        assert figures["mean"] == pytest.approx(values.mean(), abs=1e-6)
        assert figures["spread"] == pytest.approx(values.std(axis=1, ddof=1).mean(), abs=1e-6)


def test_a_rating_lies_at_the_end_of_its_bin_and_a_renderings_tail_is_cut(tmp_path):
    _, raw = write_vgmidi(tmp_path, rendered=True)
    recordings = Vgmidi().load(tmp_path).recordings
    assert [each.attributes["series"] for each in recordings] == [
        "Quest",
        "Quest",
        "Blocks",
        "Quest",
        "Racer",
    ]
    for recording in recordings:
        values, given = recording.ratings["valence"].values, raw[recording.id][1].T
        assert recording.speech.seconds == SECONDS
        assert np.isnan(values[:49]).all()
        np.testing.assert_allclose(values[49::50], given, atol=1e-6)
        np.testing.assert_allclose(values[74], (given[0] + given[1]) / 2, atol=1e-6)


@pytest.mark.parametrize("rendered", [False, True])
def test_each_piece_gets_its_own_audio(tmp_path, rendered):
    write_vgmidi(tmp_path, rendered)
    spectra = {
        each.id: np.abs(np.fft.rfft(each.speech.samples())) for each in Vgmidi().load(tmp_path).recordings
    }
    assert [spectra[piece[2]].argmax() / SECONDS for piece in PIECES] == [200, 230, 260, 290, 320]


@pytest.mark.parametrize(("rendered", "note"), [(False, "Original audio: "), (True, "Rendered audio: ")])
def test_a_run_is_scored_by_game_and_its_tables_name_the_audio(tmp_path, rendered, note):
    _, raw = write_vgmidi(tmp_path / "data", rendered)
    out = tmp_path / "out"
    study(out, {"vgmidi": tmp_path / "data"}, ["constant"], seeds=1, frame_rate=0.5)
    truth = {name: values[0].mean(axis=0) for name, values in raw.items()}
    means = [
        np.mean([truth[other] for other in truth if other.split("_")[2] != name.split("_")[2]])
        for name in truth
    ]
    x, y = np.repeat(means, MEASURES), np.concatenate(list(truth.values()))
    expected = 2 * np.cov(x, y, ddof=0)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)
    scores = pd.read_csv(out / "scores.csv").query("target == 'arousal' and metric == 'ccc_mean'")
    assert scores["value"].tolist() == pytest.approx([expected], abs=1e-5)
    tables = list(out.glob("tables/leaderboard*.tex"))
    assert tables
    for file in [out / "leaderboard.md", out / "leaderboard.tex", *tables]:
        assert note in file.read_text(), file


def test_two_kinds_of_audio_are_never_mixed(tmp_path):
    root, _ = write_vgmidi(tmp_path, rendered=True)
    write_audio(root, PIECES[0][4], 9)
    (root / f"audio/{PIECES[0][2]}.wav").unlink()
    found = lubench.inspect("vgmidi", tmp_path)
    assert (found["recordings"], found["left_out"]["pieces without rendered audio"]) == (4, 1)
    found = lubench.inspect("vgmidi", tmp_path, settings={"audio": "original"})
    assert (found["recordings"], found["left_out"]["pieces without original audio"]) == (1, 4)


def test_a_piece_whose_music_has_another_duration_is_left_out(tmp_path):
    root, _ = write_vgmidi(tmp_path, rendered=True)
    for number, seconds in enumerate([SECONDS + 3, SECONDS - 3, SECONDS + 1]):
        write_audio(root, PIECES[number][2], number, seconds)
    found = lubench.inspect("vgmidi", tmp_path, settings={"exclude": [f"{PIECES[4][2]}.mid"]})
    assert found["examples"]["pieces whose audio does not have the listed duration"] == [
        PIECES[0][2],
        PIECES[1][2],
    ]
    assert (found["recordings"], found["left_out"]["excluded pieces"]) == (2, 1)
    assert "Incomplete copy: 2 of the 200 pieces." in found["notes"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"arousal": [', '"arousal": [7, ', "at annotations/piece1_0/arousal: 7 is off the scale"),
        (
            '"arousal": [',
            '"arousal": ["high", ',
            "at annotations/piece1_0/arousal/0: Input should be a valid",
        ),
        ('"measures": 4', '"measures": 0', "at pieces/piece1: the duration and the measures must be above 0"),
        ('"midi": "Quest_SNES_', '"midi": "', "is not named <series>_<console>_<game>_<title>.mid"),
        ("}}}", "", "Invalid JSON"),
    ],
)
def test_a_faulty_file_is_named_with_the_place(tmp_path, capsys, old, new, message):
    file = write_vgmidi(tmp_path)[0] / "annotations/vgmidi_raw_2.json"
    file.write_text(file.read_text().replace(old, new, 1))
    status, _, errors = command(capsys, "inspect", "vgmidi", tmp_path)
    assert status == 2
    assert str(file) in errors
    assert message in errors


def test_a_copy_without_audio_is_told_to_render_it(tmp_path):
    for file in write_vgmidi(tmp_path)[0].glob("audio/*.wav"):
        file.unlink()
    (problem,) = lubench.inspect("vgmidi", tmp_path)["problems"]
    assert "To render it" in problem
