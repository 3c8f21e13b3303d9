import pandas as pd
import pytest

import lubench
from helpers import TINY, Loudness, command, entries, predictions, study, trained
from lubench import UserError
from lubench.methods.neural import BayesHead, WaveformFrontEnd
from lubench.models import fitting
from lubench.storage.plan_record import FIELDS, STATISTICS
from lubench.study.experiment import resolve


def test_a_methods_axis_gives_rows_and_any_other_gives_conditions(tmp_path, traces):
    out = tmp_path / "out"
    scores = study(out, traces, grid={"widening": [1, 3], "median_filter": [0, 0.2]})
    assert list(scores)[-2:] == ["widening", "median_filter"]
    assert scores.groupby("method")["widening"].first().dropna().to_dict() == {
        "loudness (widening=1)": 1,
        "loudness (widening=3)": 3,
    }
    assert (len(entries(out)), len(trained(out))) == (12, 6)
    tests = pd.read_csv(out / "significance.csv").query("metric == 'nll' and target == 'arousal'")
    assert tests["median_filter"].value_counts().to_dict() == {0: 6, 0.2: 6}

    alone = study(tmp_path / "alone", traces, [Loudness], widening=3, median_filter=0.2, report="dev")
    assert list(scores.query("widening == 3 and median_filter == 0.2")["value"]) == list(alone["value"])


def test_an_axis_over_a_corpus_setting(tmp_path, clips):
    scores = study(tmp_path / "out", clips, seeds=1, grid={"table.spread_floor": [0.01, 0.5]})
    assert scores.query("metric == 'kl_gaussian'").groupby("spread_floor")["value"].mean().is_unique


def test_the_ablation_has_eight_cells_that_are_what_they_say():
    variants = resolve("ablation").grid.variants
    del variants["constant"]
    assert len({variant.choice.cls for variant in variants.values()}) == 8
    for variant in variants.values():
        method = variant.choice.build()
        assert variant.axes == {
            "front_end": "waveform" if isinstance(method.front_end, WaveformFrontEnd) else "egemaps",
            "head": "bayes" if isinstance(method.head, BayesHead) else "multi-task",
            "loss": "ccc" if hasattr(method, "spread_weight") else "t-kl",
        }


def test_equal_runs_are_trained_once_across_studies(tmp_path, clips):
    study(tmp_path / "a", clips, ["t-lu", "mtl-pu"], seeds=1, **TINY)
    scores = study(tmp_path / "b", clips, None, "ablation", seeds=1, **TINY)
    assert scores.query("metric == 'nll'")["value"].is_unique
    first, second = predictions(tmp_path / "a"), predictions(tmp_path / "b")
    assert first.keys() < second.keys()
    for run in trained(tmp_path / "a"):
        assert (tmp_path / "a" / run / "run.json").read_text() == (
            tmp_path / "b" / run / "run.json"
        ).read_text()


@pytest.mark.parametrize(
    ("out", "config", "threads", "fits"),
    [
        ("b", "annotators", 1, 0),
        ("b", "annotators", 2, 1),
        ("b", "leaderboard", 1, 1),
        ("x/b", "annotators", 1, 1),
    ],
)
def test_only_another_study_beside_the_folder_lends_its_runs(
    tmp_path, clips, monkeypatch, out, config, threads, fits
):
    study(tmp_path / "a", clips, [Loudness], seeds=1)
    calls = []
    monkeypatch.setattr(
        "lubench.models.fitting.fit", lambda *given, fit=fitting.fit: calls.append(fit(*given))
    )
    study(tmp_path / out, clips, [Loudness], config, seeds=1, raters=4, threads=threads)
    assert len(calls) == fits


def test_set_pins_an_axis():
    assert len(resolve("annotators", overrides={"raters": 3}).grid.conditions) == 1
    assert len(resolve("ablation", overrides={"head": "bayes"}).methods) == 5
    pinned = resolve("annotators", overrides={"t-lu.epochs": 9}, grid={"epochs": [1, 2]})
    assert list(pinned.methods) == ["constant", "mu-lu (epochs=1)", "mu-lu (epochs=2)", "t-lu"]


def test_settings_come_from_another_config_and_yield_to_set():
    experiment = resolve("annotators", overrides={"lstm_size": 5}, settings_from="demo")
    method = experiment.methods["t-lu"].build()
    assert (method.epochs, method.lstm_size, experiment.config.seeds) == (8, 5, 10)
    assert "reduced" in experiment.config.description


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        ({"epoch": [1]}, "Did you mean 'epochs'"),
        ({"epochs": []}, "different values"),
        ({"epochs": [1, 1.0]}, "different values"),
        ({"epochs": [1, 0]}, "epochs is 0"),
        ({"label_delay": [1, "soon"]}, "'auto'"),
        ({"epochs": [1], "mu.epochs": [2]}, "another axis"),
        ({"test_corpus": ["elsewhere"]}, "unknown corpus"),
        ({"epochs": range(1, 100)}, "at most 200 methods"),
        ({"epochs": range(1, 999), "raters": range(1, 999)}, "more than 100,000 runs"),
    ],
)
def test_a_wrong_grid_is_refused(grid, words):
    with pytest.raises(UserError, match=words):
        resolve("leaderboard", grid=grid)


@pytest.mark.parametrize("values", ["4,3", "[4, 3]"])
def test_the_command_takes_an_axis(tmp_path, clips, capsys, values):
    arguments = (
        "--data",
        f"table:mine={clips}",
        "--methods",
        "constant",
        "--seeds",
        1,
        "--set",
        "figures=false",
    )
    status, table, _ = command(
        capsys, "run", "demo", *arguments, "--grid", f"raters={values}", "--out", tmp_path / "o"
    )
    assert (status, "## Scores on mine, test partition, by raters" in table) == (0, True)


def test_an_axis_never_takes_a_result_columns_name(tmp_path, clips):
    grid = {"mean": ["plain", "evaluator-weighted"], "test_corpus": "all"}
    study(tmp_path, {"table": clips, "synthetic": None}, grid=grid, seconds=1, speakers=3)
    columns = {name for file in tmp_path.glob("*.csv") for name in pd.read_csv(file)}
    assert columns == {*FIELDS, *STATISTICS, "corpus.mean"}


class Unstorable(Loudness):
    """Its weights cannot be stored, and one of its settings has the name of the protocol's."""

    name = "unstorable"
    raters: int = 9

    def state(self):
        return None


def test_conditions_that_share_a_model_fit_it_once(tmp_path, traces, monkeypatch):
    fits = []
    monkeypatch.setattr(
        "lubench.models.fitting.fit", lambda *given, fit=fitting.fit: fits.append(fit(*given))
    )
    for filters, expected in (([0, 0.2], 2), ([0, 0.2], 2), ([0, 0.2, 0.4], 4)):
        grid = {"median_filter": filters, "raters": [4, 3]}
        scores = study(tmp_path / "out", traces, [Unstorable], seeds=1, grid=grid)
        assert (len(fits), len(scores.groupby(["median_filter", "raters"]))) == (expected, 2 * len(filters))


def test_a_study_is_not_lent_its_own_runs_back_and_a_dry_run_knows_of_the_loan(tmp_path, clips, monkeypatch):
    study(tmp_path / "a", clips, ["constant"], seeds=1)
    options = {"data": {"table": clips}, "methods": "constant", "seeds": 1, "out": tmp_path / "b"}
    assert list(lubench.run("ablation", dry_run=True, **options)["status"]) == ["finished"]
    study(tmp_path / "b", clips, ["constant"], "ablation", seeds=1)
    fits = []
    monkeypatch.setattr(
        "lubench.models.fitting.fit", lambda *given, fit=fitting.fit: fits.append(fit(*given))
    )
    study(tmp_path / "c", clips, ["constant"], seeds=1)
    assert len(fits) == 1
