"""The settings that a refusal suggests load the table when they are pasted into a shell."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
import soundfile

from helpers import command, tone

SPEAKERS, CLIPS, RATERS = ["anna", "ben", "cara", "dan"], 5, ["kim", "lee", "max"]


@pytest.fixture
def long(tmp_path):
    """A clean table, whose audio is in the folder `it's $HOME`."""
    (tmp_path / "it's $HOME").mkdir()
    rng, rows = np.random.default_rng(0), []
    for number in range(len(SPEAKERS) * CLIPS):
        speaker = SPEAKERS[number // CLIPS]
        file = f"it's $HOME/{number % CLIPS + 1:02}_{speaker}.wav"
        soundfile.write(tmp_path / file, tone(0.3, pitch=150 + 20 * number), 16_000)
        for rater in RATERS:
            rows.append((file, speaker, rater, *rng.integers(1, 8, 2), rng.choice(["anger", "joy", "sad"])))
    return pd.DataFrame(rows, columns=["file", "speaker", "rater", "arousal", "valence", "emotion"])


def wide(long, heading, values=("arousal", "valence")):
    table = long.pivot(index=["file", "speaker"], columns="rater", values=list(values))
    table.columns = [heading.format(t=t, T=t[0].upper(), r=r, n=RATERS.index(r)) for t, r in table.columns]
    return table.reset_index()


def ratings(long):
    return long.drop(columns="emotion")


def bare(table):
    return table.assign(file=table["file"].str.extract(r"/(.*)\.wav")[0])


def liking(long):
    return long.rename(columns={"arousal": "liking"})


def counts(long):
    return pd.crosstab([long["file"], long["speaker"]], long["emotion"])


def pasted(capsys, path, *options):
    """The result of `inspect` with the last line of its refusal, as a shell splits that."""
    status, _, errors = command(capsys, "inspect", "table", path, *options)
    assert status == 2
    (line,) = [line for line in errors.splitlines() if line.strip().startswith("--set")]
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {line}"], capture_output=True, text=True, check=True)
    status, text, errors = command(
        capsys, "inspect", "table", path, *options, *words.stdout.splitlines(), "--json"
    )
    assert status == 0, errors
    return json.loads(text)


BOTH = {"arousal": "arousal", "valence": "valence"}
HEADINGS = {"file": "File Name", "speaker": "Actor ID", "rater": "Participant", "arousal": "Activation"}
#: Each shape, with the clean table's column for each target that it should give.
SHAPES = {
    "a column per rater": (lambda t: wide(t, "r{n}", ["arousal"]), {"arousal": "arousal"}),
    "raters' names alone": (lambda t: wide(t, "{r}", ["arousal"]), {"arousal": "arousal"}),
    "rater and initial": (lambda t: wide(t, "{r}_{T}"), BOTH),
    "target and number": (lambda t: wide(t, "{t}{n}"), BOTH),
    "rater and own target": (
        lambda t: wide(liking(t), "{r} {t}", ["liking", "valence"]),
        {"liking": "arousal", "valence": "valence"},
    ),
    "other headings": (lambda t: ratings(t).rename(columns=HEADINGS | {"valence": "Pleasure"}), BOTH),
    "other targets": (
        lambda t: liking(ratings(t)).rename(columns={"valence": "It's: $(tense)"}).assign(take=1),
        {"liking": "arousal", "it_s_tense": "valence"},
    ),
    "speaker in the name": (lambda t: ratings(t).drop(columns="speaker"), BOTH),
    "bare names": (lambda t: bare(ratings(t)), BOTH),
    "all at once": (
        lambda t: bare(wide(t, "{r}_{T}")).drop(columns="speaker").rename(columns={"file": "clip"}),
        BOTH,
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_hint_loads_the_ratings(tmp_path, capsys, long, shape):
    reshape, targets = SHAPES[shape]
    reshape(long).to_csv(tmp_path / "t.csv", index=False)
    found = pasted(capsys, tmp_path / "t.csv")
    assert (found["recordings"], found["speakers"], found["raters"]) == (20, 4, 3)
    spreads = {target: long.groupby("file")[column].std().mean() for target, column in targets.items()}
    assert {target: each["spread"] for target, each in found["targets"].items()} == pytest.approx(spreads)


@pytest.mark.parametrize(
    "reshape",
    [
        lambda t: counts(t).reset_index(),
        lambda t: counts(t).add_prefix("n_").reset_index(),
        lambda t: wide(t, "vote{n}", ["emotion"]),
        lambda t: t.drop(columns=["arousal", "valence"]).rename(columns={"emotion": "answer"}),
    ],
    ids=["counts", "counts with a prefix", "a column per rater", "another heading"],
)
def test_the_hint_loads_the_votes(tmp_path, capsys, long, reshape):
    reshape(long).to_csv(tmp_path / "t.csv", index=False)
    shares = long["emotion"].value_counts(normalize=True).to_dict()
    assert pasted(capsys, tmp_path / "t.csv")["votes"]["shares"] == pytest.approx(shares)


def test_the_hint_keeps_the_columns_that_the_user_named(tmp_path, capsys, long):
    wide(long, "r{n}", ["arousal"]).rename(columns={"speaker": "Sprecher"}).to_csv(
        tmp_path / "t.csv", index=False
    )
    found = pasted(capsys, tmp_path / "t.csv", "--set", "columns={speaker: Sprecher}")
    assert found["settings"]["columns"] == {"speaker": "Sprecher", "arousal": "r*"}


def test_initials_are_counts_and_not_arousal_and_dominance(tmp_path, capsys, long):
    counts(long).set_axis(["A", "N", "S"], axis=1).assign(D=0).reset_index().to_csv(tmp_path / "t.csv")
    found = pasted(capsys, tmp_path / "t.csv")
    assert (found["targets"], found["votes"]["votes"]) == ({}, len(long))


def test_a_fault_that_no_setting_mends_gets_no_hint(tmp_path, capsys, long):
    long.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / long["file"][0]).unlink()
    status, _, errors = command(capsys, "inspect", "table", tmp_path / "t.csv")
    assert (status, "no such" in errors, "--set" in errors) == (2, True, False)
