import json

import numpy as np
import pandas as pd
import pytest

import lubench
from helpers import TINY, command, edit_table, study
from lubench.data.reliability import alpha, ceilings
from lubench.models.registry import Registry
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
    recordings = Registry().corpora[name]().load(tree).recordings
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
    causes = "0.wav: no such|1.wav: the file is empty|2.wav: is truncated|3.wav: this is a Git LFS pointer"
    causes += "|line 172: time 9 is past the end|line 7: valence '4.0' is off the scale|line 203: arousal"
    assert [cause for cause in causes.split("|") if cause not in errors] == []
    assert (status, errors.startswith("Error: 8 problems"), "all          7" in text) == (2, True, True)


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


def test_faults_in_the_keys_hide_no_other(clips):
    (clips.parent / "audio/0.wav").unlink()
    table = pd.read_csv(clips, dtype=str)
    table.loc[3, "speaker"], table.loc[9, "partition"] = "", "trian"
    table.loc[[11, 12], "arousal"] = "x", "9"
    table.to_csv(clips, index=False)
    problems = lubench.inspect("table", clips, settings={"scale": [-1, 1]})["problems"]
    causes = (
        "'trian' is not train",
        "speaker '' is empty",
        "'x' is not a number",
        "'9' is off",
        "0.wav: no such",
    )
    assert [cause in problem for cause, problem in zip(causes, problems, strict=True)] == [True] * 5


def test_a_title_with_a_columns_name_and_other_spellings_of_a_file_change_nothing(clips):
    clean = lubench.inspect("table", clips)
    text = clips.read_text().replace("audio/0.wav", "../clips/audio/0.wav", 1).replace(",s0,", ",7.0,", 1)
    clips.write_text("Ratings by speaker, file, and rater\n" + text.replace(",s0,", ",7,"))
    assert lubench.inspect("table", clips) == clean


def test_a_faulty_recording_is_excluded_by_any_of_its_names(tmp_path):
    write_recola(tmp_path)
    (audio := tmp_path / "recordings_audio/train_1.wav").write_bytes(b"")
    (tmp_path / "ratings_individual/valence/train_1.csv").write_text("version https://git-lfs.github.com")
    assert len(lubench.inspect("recola", tmp_path)["problems"]) == 2
    for name in ("Train_1", "train_1.csv", str(audio)):
        found = lubench.inspect("recola", tmp_path, settings={"exclude": name})
        assert (found["problems"], found["recordings"], found["left_out"]["excluded files"]) == ([], 2, 2)
    for names, words in (
        (["train", "tarin_2"], "names tarin_2, which is not"),
        (["train", "dev"], "no recording"),
    ):
        assert words in lubench.inspect("recola", tmp_path, settings={"exclude": names})["problems"][0]


def test_iemocap_counts_a_dialog_without_a_summary_and_finds_folders_in_any_case(tmp_path):
    write_iemocap(tmp_path)
    (tmp_path / "Session1/dialog/EmoEvaluation/Ses01M_impro05a.txt").unlink()
    for folder in list(tmp_path.glob("Session1/sentences/*/*")):
        folder.rename(folder.with_name(folder.name.lower()))
    found = lubench.inspect("iemocap", tmp_path / "Session1")
    assert (found["recordings"], found["left_out"]["audio files without ratings"]) == (2, 2)
    assert found["expected"]["with the speaker's markers"]["found"] == 1
