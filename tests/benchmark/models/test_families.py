"""A predictive distribution is scored as what it is, whoever wrote it and however it is parametrised."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate, stats

import lubench
from helpers import Loudness, edit_table, entries, run, study
from lubench import Gaussian, GaussianMixture, Prediction
from lubench.methods.neural import EgemapsFrontEnd, Head, NeuralMethod, Output

PLUGIN = """
import numpy as np
from lubench import Distribution, Gaussian, Method, Prediction

class Laplace({base}):
    def deviation(self):
        return self.scale * np.sqrt(2)
    def log_density(self, ratings):
        return -np.abs(self._standardise(ratings)) - np.log(2 * self.scale[..., None])
    def cdf(self, ratings):
        z = self._standardise(ratings)
        return 0.5 + np.sign(z) * (1 - np.exp(-np.abs(z))) / 2
    def crps(self, ratings):
        z = np.abs(self._standardise(ratings))
        return self.scale[..., None] * (z + np.exp(-z) - 0.75)

class Peaked(Method):
    name = "peaked"
    def fit(self, train):
        self.loc = np.array([0.1, -0.1]) + (self.setup.seed > 9)
    def predict(self, speech):
        mean = np.tile(self.loc, (self.rows(speech), 1))
        return Prediction(mean, np.full_like(mean, 0.01), Laplace(mean, 0.3))
"""


def write_plugin(folder, base="Distribution"):
    (folder / "peaked.py").write_text(PLUGIN.format(base=base))
    return folder / "peaked.py"


def values(scores, target="arousal"):
    return scores.query("target == @target").set_index("metric")["value"]


def expected(table, density, cdf):
    ratings = pd.read_csv(table).query("partition == 'test'")["arousal"].to_numpy()

    def crps(y):
        below, above = (lambda x: cdf(x) ** 2), (lambda x: (1 - cdf(x)) ** 2)
        return integrate.quad(below, -9, y)[0] + integrate.quad(above, y, 9)[0]

    return {
        "nll": -np.log(density(ratings)).mean(),
        "crps": np.mean([crps(y) for y in ratings]),
        "coverage_90": (np.abs(cdf(ratings) - 0.5) <= 0.45).mean(),
    }


@pytest.mark.parametrize("base", ["Distribution", "Gaussian"])
def test_a_plugins_family_is_scored_stored_and_predicted(tmp_path, clips, monkeypatch, base):
    plugin, out, oracle = write_plugin(tmp_path, base), tmp_path / "out", stats.laplace(0.1, 0.3)
    scores = run(clips, out, ["peaked"], plugins=[plugin])
    wanted = expected(clips, oracle.pdf, oracle.cdf)
    assert values(scores)[list(wanted)].to_dict() == pytest.approx(wanted, abs=1e-5)
    found = lubench.predict(out, clips.parent / "audio/8.wav", method="peaked", plugins=[plugin])
    assert found[["arousal_low", "arousal_high"]].iloc[0].tolist() == pytest.approx(
        oracle.interval(0.9), 1e-5
    )

    edit_table(clips, lambda t: t.assign(arousal=t["arousal"] + 0.2 * (t["partition"] == "test")))
    scores = run(clips, out, ["peaked"], plugins=[plugin])
    assert values(scores)["nll"] == pytest.approx(expected(clips, oracle.pdf, oracle.cdf)["nll"], abs=1e-5)

    plugin.unlink()
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "empty"))
    pd.testing.assert_frame_equal(lubench.report(shutil.move(out, tmp_path / "moved"), quiet=True), scores)


def test_an_ensemble_mixes_a_plugins_family_as_it_is(tmp_path, clips):
    scores = run(clips, tmp_path / "out", ["ensemble:peaked"], plugins=[write_plugin(tmp_path)], members=2)
    a, b = stats.laplace(0.1, 0.3), stats.laplace(1.1, 0.3)
    wanted = expected(clips, lambda x: (a.pdf(x) + b.pdf(x)) / 2, lambda x: (a.cdf(x) + b.cdf(x)) / 2)
    assert values(scores)[list(wanted)].to_dict() == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [("", "", None), ("- 0.75", "", "crps"), ("2 * self.scale", "self.scale", "log_density")],
)
def test_check_compares_a_familys_formulas(tmp_path, right, wrong, named):
    plugin = write_plugin(tmp_path)
    plugin.write_text(plugin.read_text().replace(right, wrong))
    failed = lubench.check("peaked", plugins=[plugin]).query("result == 'failed'")
    assert [f"`{named}`" in reason for reason in failed["reason"]] == ([True, True] if named else [])


class Uniform(lubench.Distribution):
    """From `loc` to `scale`, which therefore neither shift nor stretch it."""

    def mean(self):
        return (self.loc + self.scale) / 2

    def deviation(self):
        return (self.scale - self.loc) / np.sqrt(12)

    def _oracle(self):
        return stats.uniform(self.loc[..., None], (self.scale - self.loc)[..., None])

    def log_density(self, ratings):
        return self._oracle().logpdf(ratings)

    def cdf(self, ratings):
        return self._oracle().cdf(ratings)

    def crps(self, ratings):
        z, width = self.cdf(ratings), (self.scale - self.loc)[..., None]
        return width * (z**2 - z + 1 / 3)


class Flat(torch.nn.Linear):
    def forward(self, x):
        zero = 0 * super().forward(x)
        return Output(zero, family=Uniform, parameters={"loc": zero - 1.2, "scale": zero + 1.2})


class FlatHead(Head):
    def build(self, inputs, targets):
        return Flat(inputs, targets)


class Anything(NeuralMethod):
    name = "anything"
    front_end, head = EgemapsFrontEnd(), FlatHead()

    def loss(self, output, labels):
        return output.mean.sum()


def test_a_heads_family_is_mapped_to_each_targets_scale_and_absent_ratings_do_not_count(tmp_path, clips):
    edit_table(clips, lambda t: t.assign(arousal=(50 + 10 * t["arousal"]).mask(t.index % 7 == 0)))
    train = pd.read_csv(clips).query("partition != 'test'")["arousal"]
    edit_table(clips, lambda t: t.assign(arousal=t["arousal"].clip(train.quantile(0.2), train.quantile(0.8))))
    width = np.ptp(pd.read_csv(clips).query("partition == 'train'")["arousal"].dropna())
    scores = run(clips, tmp_path / "out", [Anything])
    assert values(scores)["nll"] == pytest.approx(np.log(1.2 * width), abs=1e-4)
    assert values(scores, "valence")["nll"] == pytest.approx(np.log(2.4), abs=1e-4)


class Jittery(Loudness):
    """A Gaussian whose mean jumps from frame to frame."""

    name = "gaussian"

    def predict(self, speech):
        found = super().predict(speech)
        mean = found.mean + np.random.default_rng(0).normal(0, 0.3, found.mean.shape)
        return Prediction(mean, found.spread, self.distribution(mean, np.full_like(mean, 0.2)))

    def distribution(self, mean, deviation):
        return Gaussian(mean, deviation)


class Binned(Jittery):
    name = "binned"

    def distribution(self, mean, deviation):
        levels, blur = np.linspace(-4, 4, 161), 0.05
        weights = stats.norm.pdf(levels, mean[..., None], np.sqrt(deviation**2 - blur**2)[..., None])
        return GaussianMixture(levels, blur, weights)


def test_the_median_filter_treats_one_distribution_alike_in_two_forms(tmp_path, traces):
    scores = study(tmp_path / "out", traces, [Jittery, Binned], seeds=1, median_filter=0.5)
    table = scores.pivot_table("value", ["target", "metric"], "method")
    np.testing.assert_allclose(table["binned"], table["gaussian"], atol=1e-4)


def test_a_control_is_calibrated_on_the_filtered_means(tmp_path, traces):
    options = {"plugins": [Jittery], "noise": 0}
    deviations = []
    for seconds in (0, 1):
        run(traces, out := tmp_path / "out", ["fixed-sigma:gaussian"], median_filter=seconds, **options)
        found = lubench.predict(
            out / entries(out)[0]["run"], traces.parent / "audio/8.wav", plugins=[Jittery]
        )
        deviations.append((found["arousal_high"] - found["arousal_low"]).mean() / 3.29)
    # The filter removes most of the jitter of 0.3, and leaves the raters' 0.1.
    assert deviations[0] > 0.28
    assert deviations[1] < 0.2


class Bounded(Jittery):
    name = "bounded"

    def distribution(self, mean, deviation):
        return Uniform(np.full_like(mean, -1), 1 + 3 * np.abs(mean))


def test_the_median_filter_keeps_a_bounded_distribution_on_its_support(tmp_path, traces):
    edit_table(traces, lambda table: table.assign(arousal=table["arousal"].mask(table["rater"] == "r0", -1)))
    raw, filtered = (study(tmp_path / "out", traces, [Bounded], seeds=1, median_filter=s) for s in (0, 0.5))
    assert values(filtered)["nll"] == pytest.approx(values(raw)["nll"], abs=0.1)
    assert values(filtered)["kl_gaussian"] < values(raw)["kl_gaussian"]
