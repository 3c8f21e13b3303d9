import json

import numpy as np
import pytest

import lubench
from helpers import TINY, command, edit_table, study
from lubench.reliability import alpha, ceilings
from trees import write_deam, write_iemocap, write_msp, write_recola

WRITERS = {
    "recola": write_recola,
    "msp-conversation": write_msp,
    "iemocap": write_iemocap,
    "deam": write_deam,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_corpus_goes_through_inspect_and_run(tmp_path, capsys, name):
    WRITERS[name](tree := tmp_path / "my corpus é")
    status, text, _ = command(capsys, "inspect", name, tree)
    assert status == 0
    assert all(
        words in text for words in ("Licence: ", "Citation: ", "Source: https", "complete copy", "Incomplete")
    )
    found = json.loads(command(capsys, "inspect", name, tree, "--json")[1])
    recordings = lubench.registry.Registry().corpora[name]().load(tree).recordings
    assert found["recordings"] == sum(found["partitions"].values()) == len(recordings)
    for target, figures in found["targets"].items():
        rows = [row[~np.isnan(row)] for each in recordings for row in each.ratings[target].values]
        assert figures["mean"] == pytest.approx(np.mean([row.mean() for row in rows if len(row)]), abs=1e-6)
        assert figures["spread"] == pytest.approx(
            np.mean([r.std(ddof=1) for r in rows if len(r) > 1]), abs=1e-6
        )

    scores = study(tmp_path / "out", {name: tree}, ["constant", "mu-lu"], seeds=1, **TINY)
    assert scores.query("method == 'mu-lu'")["value"].notna().sum() >= 12
    assert set(scores["partition"]) == {"dev" if name == "recola" else "test"}
    published = "## Beside the published" in (tmp_path / "out/leaderboard.md").read_text()
    assert published == (name in ("recola", "msp-conversation"))

    status, _, errors = command(capsys, "inspect", name, tmp_path / "out")
    assert (status, "out: no " in errors, "This one holds: labels" in errors) == (2, True, True)


@pytest.mark.parametrize("name", ["msp-conversation", "iemocap"])
def test_dominance_is_a_third_target(tmp_path, name):
    WRITERS[name](tmp_path / "tree")
    scores = study(
        tmp_path / "out", {name: tmp_path / "tree"}, seeds=1, targets=["arousal", "valence", "dominance"]
    )
    assert list(scores["target"].unique()) == ["arousal", "valence", "dominance"]


def test_all_of_a_tables_problems_are_listed_beside_the_figures_of_the_rest(traces, capsys):
    audio = traces.parent / "audio"
    (audio / "0.wav").unlink()
    (audio / "1.wav").write_bytes(b"")
    (audio / "2.wav").write_bytes((audio / "2.wav").read_bytes()[:30_000])
    (audio / "3.wav").write_text("version https://git-lfs.github.com/spec/v1\n")
    edit_table(
        traces,
        lambda t: t.assign(
            time=t["time"].where(t.index != 170, 9), valence=t["valence"].where(t.index != 5, 4)
        ),
    )
    edit_table(traces, lambda t: t.assign(time=t["time"].where(t.index != 201, 0.1)))
    status, text, errors = command(capsys, "inspect", "table", traces, "--set", "scale=[-1,1]")
    causes = (
        "0.wav: no such|1.wav: the audio file is empty|2.wav: is truncated|3.wav: this is a Git LFS pointer"
    )
    causes += "|line 172: time 9 is past the end|line 7: valence '4.0' is off the scale|line 203: arousal"
    assert [cause for cause in causes.split("|") if cause not in errors] == []
    assert (status, errors.startswith("Error: 7 problems"), "all          7" in text) == (2, True, True)


def test_alpha_matches_its_definition_by_pairs():
    rng = np.random.default_rng(0)
    ratings = np.where(rng.random((40, 5)) < 0.4, np.nan, rng.normal(size=(40, 1)) + rng.normal(size=(40, 5)))
    units = [row[~np.isnan(row)] for row in ratings if (~np.isnan(row)).sum() > 1]
    values = np.concatenate(units)
    observed = sum((np.subtract.outer(unit, unit) ** 2).sum() / (len(unit) - 1) for unit in units)
    expected = (np.subtract.outer(values, values) ** 2).sum() / (len(values) - 1)
    assert alpha(ratings) == pytest.approx(1 - observed / expected)
    assert np.isnan(alpha(ratings[:, :1]))


def test_the_ceilings_are_what_the_true_mean_and_spread_reach():
    rng = np.random.default_rng(0)
    mean, spread = rng.normal(0, 0.2, (20_000, 1)), rng.uniform(0.1, 0.6, (20_000, 1))
    ratings = rng.normal(mean, spread, (20_000, 10))
    found = ceilings(ratings, np.arange(20_000))
    assert found["ccc_mean"] == pytest.approx(np.corrcoef(mean[:, 0], ratings.mean(1))[0, 1], abs=0.01)
    # A half's spread has under half of the degrees of freedom, so this estimate is a little low.
    assert 0 < np.corrcoef(spread[:, 0], ratings.std(1))[0, 1] - found["ccc_std"] < 0.03
    assert np.isnan(ceilings(ratings[:, :3], np.arange(20_000))["ccc_std"])
