"""The example of a published corpus, which is written on `lubench.kit` alone."""

import pytest

import lubench
from helpers import ROOT
from trees import edit, write_audio, write_text

EXAMPLE = ROOT / "examples/published_corpus.py"
EMOTIONS = ["anger", "joy", "neutral"]


@pytest.fixture
def voices(tmp_path):
    """Four speakers and three raters. The third rater always votes neutral."""
    root, rows = tmp_path / "Voices/Voices", ["Clip;Rater;Vote"]
    for clip in [f"S{n}_{emotion}_{take}" for n in range(4) for emotion in EMOTIONS for take in (1, 2)]:
        write_audio(root / f"Audio/{clip}.wav", 0.3, bursts=())
        acted = clip.split("_")[1]
        rows += [f"{clip};a;{acted}", f"{clip.lower()};b;{acted}", f"{clip};c;neutral"]
    write_audio(root / "Audio/S9_joy_1.flac", 0.3, bursts=())
    write_text(root / "labels/votes.csv", rows)
    return root


def inspect(root, **settings):
    return lubench.inspect("voices", root.parent, settings=settings, plugins=[EXAMPLE])


def test_the_docs_show_the_example():
    assert f"```python\n{EXAMPLE.read_text()}```" in (ROOT / "docs/extending.md").read_text()


def test_the_example_is_inspected_and_runs(voices, tmp_path):
    found = inspect(voices)
    assert (found["recordings"], found["speakers"], found["problems"]) == (24, 4, [])
    assert found["votes"]["shares"] == pytest.approx({"neutral": 5 / 9, "anger": 2 / 9, "joy": 2 / 9})
    assert found["ratings_per_rater"] == {"a": 24, "b": 24, "c": 24}
    assert found["left_out"] == {"audio files without ratings": 1}
    assert "Incomplete copy: 24 of the 600 clips." in found["notes"]
    scores = lubench.run(
        "joint-crema-d-cpu",
        data={"voices": voices},
        plugins=[EXAMPLE],
        methods=["always"],
        out=tmp_path / "out",
        settings={"figures": False, "threads": 1},
        quiet=True,
    )
    # A third of the clips have each emotion, so always saying yes has precision 1/3 and recall 1.
    assert scores.query("metric == 'f1' and target.str.endswith('/mean')")["value"].tolist() == pytest.approx(
        [0.5, 0.5]
    )


def test_all_faults_are_told_at_once_and_can_be_excluded(voices):
    (voices / "Audio/S0_joy_1.wav").unlink()
    (voices / "Audio/S1_joy_2.wav").write_bytes(b"")
    missing, empty = inspect(voices)["problems"]
    assert "no audio file s0_joy_1.*" in missing
    assert "S1_joy_2.wav" in empty
    found = inspect(voices, exclude=["S0_joy_1", "S1_joy_2.wav"])
    assert (found["recordings"], found["left_out"]["excluded clips"], found["problems"]) == (22, 2, [])
    edit(voices / "labels/votes.csv", "a;anger", "a;angry")
    assert "votes.csv, line 2: vote 'angry' is not one of" in inspect(voices)["problems"][0]
