"""Marks, bold type and notes, as the reports show them."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lubench
from helpers import Loudness, study
from lubench import Declined, Prediction

pytestmark = pytest.mark.usefixtures("no_figures")
NOISE = np.array([-0.01, 0.0, 0.01])


def compared(folder, metric="ccc_mean", **methods):
    """The tests by pair, the Markdown and the LaTeX. The page must agree on what is bold."""
    rows = [(m, seed, metric, value) for m, own in methods.items() for seed, value in enumerate(own)]
    files = [folder / f"out.{suffix}" for suffix in ("md", "tex", "html")]
    table = pd.DataFrame(rows, columns=["method", "seed", "metric", "value"])
    tests = lubench.compare(table, out=files, quiet=True).set_index(["method_a", "method_b"])
    markdown, latex, page = (file.read_text() for file in files)
    assert page.count('"><b>') == len(re.findall(r"\\textbf\{[\d$]", latex))
    return tests, markdown, latex


@pytest.mark.parametrize("baseline", [[0.5] * 3, [0.5]])
def test_a_method_behind_a_baseline_without_a_test_is_not_bold(tmp_path, baseline):
    _, markdown, latex = compared(tmp_path, constant=baseline, steady=[0.4] * 3, noisy=0.1 + 20 * NOISE)
    assert "Best, or not shown" not in markdown
    assert r"\textbf{0.4" not in latex
    assert r"\underline{" not in latex


def test_methods_that_only_rounding_parts_are_best_together(tmp_path):
    markdown = compared(tmp_path, constant=[0] * 3, a=[0.4] * 3, b=[0.4 + 1e-7] * 3, c=0.1 + NOISE)[1]
    assert "Best, or not shown to differ from it: a, b (" in markdown


def test_the_note_on_a_baseline_speaks_only_of_tested_methods(tmp_path):
    markdown = compared(tmp_path, constant=[0] * 3, steady=[0.8] * 3, noisy=NOISE)[1]
    assert "No method is significantly better" not in markdown
    assert "only noisy could be tested against constant, with no significant gain" in markdown
    assert "constant, steady have no test" in markdown
    assert (
        "No method is significantly better than constant" in compared(tmp_path, constant=[0] * 3, a=NOISE)[1]
    )


def test_coverage_is_ranked_and_tested_by_the_mean_that_is_shown(tmp_path):
    wide, low = 0.901 + 6 * NOISE, 0.88 + NOISE / 10
    tests, _, latex = compared(tmp_path, "coverage_90", wide=wide, low=low)
    assert r"\textbf{0.901" in latex
    assert r"\textbf{0.880" not in latex
    expected = stats.ttest_ind(wide - 0.9, 0.9 - low, equal_var=False, alternative="less")
    assert tests.loc[("wide", "low"), ["difference", "p"]].tolist() == pytest.approx(
        [-0.019, expected.pvalue]
    )


@pytest.mark.parametrize(("size", "step"), [(1e-12, 1e-14), (0.5, 1e-4), (1e6, 100)])
def test_small_real_variation_is_tested(tmp_path, size, step):
    a, b = size + step * np.array([0, 1, 2]), size + step * np.array([9, 10, 12])
    expected = stats.ttest_ind(a, b, equal_var=False, alternative="less").pvalue
    assert compared(tmp_path, "mse", a=a, b=b)[0].loc[("a", "b"), "p"] == pytest.approx(expected)


class Rounded(Loudness):
    """Its seeds differ in float32's last digits. A small `slope` brings its CCC near 0."""

    name = "rounded"
    noise: float = 0.0
    slope: float = 1.0

    def fit(self, train):
        super().fit(train)
        self.weights[0] *= self.slope

    def predict(self, speech):
        exact = super().predict(speech)
        jitter = 1 + 3e-7 * np.random.normal(size=(2, *exact.mean.shape))
        return Prediction(exact.mean * jitter[0], exact.spread * jitter[1])


def test_float32_rounding_between_seeds_earns_no_mark(tmp_path, clips):
    scores = study(tmp_path / "out", clips, [Rounded], seeds=3, grid={"slope": [1.0, 1.001]})
    assert scores.query("metric == 'ccc_std'")["value"].abs().max() < 1e-3
    assert scores.query("metric == 'ccc_std'").groupby("method")["value"].nunique().min() > 1
    summary = pd.read_csv(tmp_path / "out/summary.csv")
    assert not summary["mark"].notna().any()
    assert not summary["ties_with_best"].any()
    assert pd.read_csv(tmp_path / "out/significance.csv")["p"].isna().all()


def test_float32_rounding_between_speakers_earns_no_mark():
    truth = np.linspace(0.2, 0.8, 8)
    scores = {"a": truth, "b": truth + np.linspace(1e-7, 2e-7, 8)}
    rows = [(m, 0, f"s{at}", "ccc_mean", value) for m, own in scores.items() for at, value in enumerate(own)]
    table = pd.DataFrame(rows, columns=["method", "seed", "speaker", "metric", "value"])
    assert lubench.compare(table, over="speakers", quiet=True)["p"].isna().all()


class Picky(Loudness):
    name = "picky"
    refused: int = 1

    def fit(self, train):
        if self.setup.seed < self.refused:
            raise Declined("it dislikes the seed")
        super().fit(train)


class Backwards(Loudness):
    name = "backwards"

    def fit(self, train):
        super().fit(train)
        self.weights *= -1


def test_a_method_that_declines_some_seeds_gets_no_marks(tmp_path, clips):
    study(tmp_path / "out", clips, [Picky, Backwards], seeds=4)
    own = pd.read_csv(tmp_path / "out/summary.csv").query("method == 'picky'")
    assert (set(own["n"]), own["mark"].notna().any(), own["ties_with_best"].any()) == ({3}, False, False)
    for name in ("leaderboard.md", "leaderboard.tex"):
        assert "failed or declined run gets no marks" in (tmp_path / "out" / name).read_text()


def test_a_method_that_declines_the_corpus_denies_nobody_two_stars(tmp_path, clips):
    study(tmp_path / "out", clips, [Picky, Loudness, Backwards], seeds=3, refused=3)
    assert "**" in set(pd.read_csv(tmp_path / "out/summary.csv")["mark"])
