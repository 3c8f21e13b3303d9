import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lubench
from helpers import command, study
from lubench import UserError


@pytest.fixture
def scores():
    index = pd.MultiIndex.from_product(
        [["007", "NA"], ["good", "poor"], range(4), ["UAR", "val_rmse"]],
        names=["corpus", "method", "seed", "metric"],
    )
    table = pd.DataFrame(
        {"value": np.random.default_rng(0).normal(0.5, 0.01, len(index))}, index
    ).reset_index()
    table["value"] += 0.2 * ((table["method"] == "good") == (table["metric"] == "UAR"))
    return table.round(4)


def compare(table, **options):
    return lubench.compare(table, quiet=True, **options)


def test_groups_and_directions(scores):
    tests = compare(scores)
    won = tests[tests["p_adjusted"] < 0.05]
    assert list(won["corpus"] + won["metric"] + won["method_a"]) == [
        f"{corpus}{metric}good" for corpus in ("007", "NA") for metric in ("UAR", "val_rmse")
    ]
    sides = (own["value"] for _, own in scores.query("corpus == '007' and metric == 'UAR'").groupby("method"))
    assert tests["p"][0] == pytest.approx(
        stats.ttest_ind(*sides, equal_var=False, alternative="greater").pvalue
    )
    assert compare(scores, correction="none")["p_adjusted"].equals(tests["p"])


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same(tmp_path, scores):
    messy = scores.rename(columns=lambda name: f" {name.upper()} ").astype({" SEED ": float})
    messy.loc[5:, " METHOD "] = messy.loc[5:, " METHOD "].replace({"good": "Good "})
    text = pd.concat([messy, messy[:1]]).to_csv(sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "é s.csv").write_bytes(f"My results\r\n\r\n{text};;;;;\r\n".encode("utf-8-sig"))
    pd.testing.assert_frame_equal(compare(tmp_path / "é s.csv"), compare(scores))


@pytest.mark.parametrize("over", ["seeds", "speakers"])
def test_our_own_scores_give_our_own_tests(tmp_path, traces, over, no_figures):
    study(tmp_path, traces, grid={"raters": [4, 3], "widening": [1, 2]})
    lubench.report(tmp_path, over=over, quiet=True)
    file = tmp_path / ("scores.csv" if over == "seeds" else "speaker_scores.csv")
    compare(file, over=over, ignore="widening", out=tmp_path / "again.csv")
    ours, keys = (
        pd.read_csv(tmp_path / "significance.csv"),
        ["raters", "target", "metric", "method_a", "method_b"],
    )
    again = pd.read_csv(tmp_path / "again.csv")[list(ours)]
    pd.testing.assert_frame_equal(*(each.set_index(keys).sort_index() for each in (ours, again)))


@pytest.mark.parametrize("name", ["quality", "neg_mse", "1-ccc", "ccc_loss", "-nll"])
def test_an_unknown_direction_is_asked_for(scores, name):
    table = scores.query("metric == 'UAR'").assign(metric=name)
    with pytest.raises(UserError, match="--better NAME=higher"):
        compare(table)
    assert set(compare(table, better={name.upper(): "lower"})["alternative"]) == {"less"}
    assert compare(table, ask=lambda metric: "0.5").query("p < 0.05")["method_a"].unique() == ["poor"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.drop(columns="seed"), "needs a header"),
        (lambda t: t.drop(columns="corpus"), "line 18: value .* differs from an earlier row"),
        (lambda t: t.assign(value="high"), "line 2: value 'high' is not a number"),
        (lambda t: t.assign(method=""), "method '' is empty"),
        (lambda t: t.assign(size=t["method"].str[0]), "no two methods meet.*perhaps size"),
        (lambda t: t.assign(p=1), "column 'p' too"),
    ],
)
def test_a_mistake_is_named(scores, change, words):
    with pytest.raises(UserError, match=words):
        compare(change(scores))


def test_gaps_give_an_honest_table(tmp_path, capsys):
    rows = {"full": [0.9, 0.91, 0.92], "short": [0.1, 0.11], "single": [0.99], "broken": [0.95, "nan", 0.96]}
    lines = [f"{method},{seed},f1,{v}" for method, values in rows.items() for seed, v in enumerate(values)]
    (file := tmp_path / "s.csv").write_text("\n".join(["method,seed,metric,value", *lines]))
    status, table, _ = command(capsys, "compare", file)
    cells = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines() if line[:2] == "| "
    ]
    assert cells[1:] == [
        ["full", "3", "0.910 ± 0.010 *"],
        ["short", "2", "0.105 ± 0.007"],
        ["single", "1", "0.990"],
        ["broken", "3", "undefined"],
    ]
    assert (status, "only one seed" in table, "not a number" in table, "Best" in table) == (
        0,
        True,
        True,
        False,
    )
    assert command(capsys, "compare", file, "--out", file)[0] == 2
    assert file.read_text().startswith("method,seed")


@pytest.mark.parametrize("label", ["mean", "AVG", "Std. dev.", "Total", "all seeds", "SD", "0-3", "1.5"])
def test_a_summary_is_no_seed(scores, label):
    summary = scores.groupby(["corpus", "method", "metric"], as_index=False)["value"].mean()
    with pytest.raises(UserError, match=f"line 34: seed '{label}' .*looks like a summary"):
        compare(pd.concat([scores, summary.assign(seed=label)]))


def test_a_summary_is_no_speaker(scores):
    names = scores["seed"].map(dict(enumerate(["Ann", "Max", "SD", "Bo"])))
    table = scores.assign(speaker=names, seed="mean")
    assert set(compare(table, over="speakers")["n"]) == {4}
    with pytest.raises(UserError, match="speaker 'Overall' looks like a summary"):
        compare(table.replace({"Bo": "Overall"}), over="speakers")


def test_seeds_may_have_names(scores):
    pd.testing.assert_frame_equal(
        compare(scores.assign(seed="run" + scores["seed"].astype(str))), compare(scores)
    )


@pytest.mark.parametrize("metric", ["uar", "ccc_mean", "wer", "quality"])
@pytest.mark.parametrize("which", ["method == 'poor'", "method == 'poor' and seed == 2"])
def test_percentages_among_fractions_are_refused(scores, metric, which):
    table = scores.query("metric == 'UAR'").assign(metric=metric)
    better = {metric: "higher"} if metric == "quality" else {}
    plain = compare(table, better=better)
    percent = compare(table.assign(value=100 * table["value"]), better=better)
    np.testing.assert_allclose(percent["p"], plain["p"])
    table.loc[table.eval(which), "value"] *= 100
    with pytest.raises(UserError, match="looks like a percentage, but line"):
        compare(table, better=better)


def test_a_loss_may_be_a_hundred_times_another(scores):
    table = scores.query("metric == 'val_rmse'")
    table = table.assign(value=table["value"] * np.where(table["method"] == "poor", 100, 1))
    assert set(compare(table).query("p < 0.05")["method_a"]) == {"good"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.assign(metric="coverage_90", value=100 * t["value"]), "is best at 0.9"),
        (lambda t: t.assign(metric="mse", value=t["value"].where(t["seed"] != 1, -999)), "line 3: .* a code"),
        (lambda t: t.assign(note=np.where(t.index == 2, "slow", "")), "line 3: note 'slow' would put"),
        (lambda t: t.assign(metric="uar_std"), "which way is better"),
    ],
)
def test_scores_that_would_be_ranked_wrongly_are_refused(scores, change, words):
    with pytest.raises(UserError, match=words):
        compare(change(scores.query("metric == 'UAR'")))
