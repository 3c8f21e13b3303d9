import json

import pandas as pd
import pytest
import soundfile

import lubench
from helpers import Loudness, edit_table, study
from lubench import UserError

pytestmark = pytest.mark.usefixtures("no_figures")


def test_parts_from_several_machines_give_the_tables_of_the_whole(tmp_path, clips):
    study(tmp_path / "whole", clips, seeds=3)
    study(tmp_path / "a", clips, seeds=2)
    study(tmp_path / "b", clips, [Loudness], seeds=2, first_seed=1)
    study(tmp_path / "c", clips, ["constant"], seeds=1, first_seed=2)
    lubench.merge([tmp_path / name for name in "abc"], tmp_path / "merged", quiet=True)
    for name in ("summary.csv", "significance.csv"):
        pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / each / name) for each in ("whole", "merged")))
    assert len(list(tmp_path.glob("merged/runs/*/*/weights.safetensors"))) == 6

    lubench.merge([tmp_path / "a", tmp_path / "b"], tmp_path / "uneven", quiet=True)
    table = (tmp_path / "uneven/leaderboard.md").read_text()
    assert all(words in table for words in ("constant (2 seeds)", "loudness (3 seeds)", "n = 2 to 3"))


@pytest.mark.parametrize(
    ("settings", "partition", "words"),
    [
        ({"widening": 2}, "", "differ in: widening"),
        ({"raters": 3}, "", "the ratings or the protocol"),
        ({"median_filter": 0}, "", "median filter"),
        ({}, "train", "the ratings or the protocol"),
        ({}, "test", "the ratings or the protocol"),
    ],
)
def test_results_that_must_not_share_a_table_are_refused(tmp_path, traces, settings, partition, words):
    study(tmp_path / "a", traces, seeds=1)
    moved = lambda t: (t["partition"] == partition) & (t["arousal"].abs() < 0.4)  # noqa: E731
    edit_table(traces, lambda t: t.assign(arousal=t["arousal"] + 0.01 * moved(t)))
    study(tmp_path / "b", traces, seeds=1, first_seed=1, **settings)
    with pytest.raises(UserError, match=words):
        lubench.merge([tmp_path / "a", tmp_path / "b"], tmp_path / "merged")
    assert not list(tmp_path.glob("merged/[!.]*"))


def test_merging_overwrites_nothing_and_stays_in_its_folders(tmp_path, clips):
    study(tmp_path / "a", clips, seeds=1)
    with pytest.raises(UserError, match="already holds results"):
        lubench.merge([tmp_path / "a"], tmp_path / "a")
    plan = json.loads((tmp_path / "a/plan.json").read_text())
    plan["entries"][0]["run"] = "../clips"
    (tmp_path / "a/plan.json").write_text(json.dumps(plan))
    with pytest.raises(UserError, match="no place for a result"):
        lubench.merge([tmp_path / "a"], tmp_path / "merged")


@pytest.mark.parametrize("file", ["0.wav", "9.wav"])
def test_other_audio_is_refused_but_not_other_rounding(tmp_path, clips, file):
    study(tmp_path / "a", clips, seeds=1)
    samples = soundfile.read(path := clips.parent / "audio" / file)[0]
    for out, gain in (("rounded", 1 + 2e-7), ("quieter", 0.99)):
        soundfile.write(path, gain * samples, 16_000, "FLOAT")
        study(tmp_path / out, clips, seeds=1, first_seed=1)
    assert set(lubench.merge([tmp_path / "a", tmp_path / "rounded"], tmp_path / "m")["seed"]) == {0, 1}
    with pytest.raises(UserError, match="differ in the audio"):
        lubench.merge([tmp_path / "a", tmp_path / "quieter"], tmp_path / "n")
