"""The methods beyond the paper, on a feature that tells each clip's true mean and spread."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate, stats
from sklearn.linear_model import Ridge as Reference
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers import edit_table, predictions, run
from lubench import Declined, Feature, Gaussian, Method, Prediction, RunsFailed, Speech, UserError
from lubench.data.labels import Labels
from lubench.evaluation.scoring import score
from lubench.methods.controls import FixedSigma, SpreadFromMean
from lubench.methods.ensemble import Ensemble, averaged
from lubench.methods.evidential import Evidential
from lubench.methods.gaussian_nll import GaussianNll
from lubench.methods.mc_dropout import McDropout
from lubench.methods.neural import EgemapsFrontEnd, Output
from lubench.methods.panel import Panel
from lubench.methods.ridge import Ridge
from lubench.methods.shares import Shares
from lubench.models.method import Example, Setup, TrainingSet

SETUP = Setup(("arousal",), per_clip=True, spread_floor=0.01)


class Told(Feature):
    width, per_clip = 2, True

    def compute(self, speech):
        return self(speech)

    def __call__(self, speech, start=0, stop=None):
        return np.array([speech.key.split()], np.float32)


class Teller(EgemapsFrontEnd):
    feature = Told()


def corpus(seed, rows=640, spread=lambda mean, other: 0.2 + 0.12 * other):
    rng = np.random.default_rng(seed)
    mean, other = rng.uniform(-0.5, 0.5, rows), rng.uniform(-1, 1, rows)
    ratings = rng.normal(mean[:, None], spread(mean, other)[:, None], (rows, 8))
    labels = Labels.from_ratings(ratings[:, None], 0.01)
    return TrainingSet(
        [Example(Speech(f"{mean[n]} {other[n]}", 1), n % 10, labels[n : n + 1], n % 10) for n in range(rows)]
    )


def scored(method, **options):
    torch.manual_seed(0)
    method.use(SETUP)
    method.fit(corpus(0, **options))
    test = corpus(1, **options)
    found = Prediction.join([method.predict(example.speech) for example in test.examples])
    return {metric: value for (_, metric), value in score(test.labels, found, SETUP.targets).items()}, found


def told(cls):
    small = {"lstm_size": 16, "lstm_layers": 1, "head_sizes": (32, 32), "epochs": 12, "learning_rate": 0.01}
    return type("Told", (cls,), {"front_end": Teller(), "schedule": "cosine", "dropout": 0.0} | small)


@pytest.mark.parametrize(
    "cls", [told(GaussianNll), told(McDropout), told(Evidential), told(Shares), Panel.around(told(Shares))]
)
def test_it_learns_the_mean_the_spread_and_a_calibrated_interval(cls):
    scores, found = scored(cls(**{"members": 2} if issubclass(cls, Panel) else {}))
    assert (scores["ccc_mean"] > 0.93, scores["ccc_std"] > 0.6) == (True, True)
    # The evidential loss's penalty on errors widens its distribution.
    assert 0.87 < scores["coverage_90"] < (0.98 if issubclass(cls, Evidential) else 0.94)
    if issubclass(cls, McDropout | Evidential):
        assert (found.predictive.deviation() > found.spread).all()


def test_the_losses_are_the_likelihoods_of_the_single_ratings():
    ratings = np.array([[[0.1, -0.3, np.nan]], [[0.5, 0.2, 0.4]]])
    labels = Labels.from_ratings(ratings, 0.01).map(torch.tensor)
    mean, spread = torch.tensor([[0.0], [0.3]]), torch.tensor([[0.2], [0.5]])
    expected = -np.nanmean(stats.norm.logpdf(ratings, mean[..., None], spread[..., None]), -1).mean()
    assert GaussianNll().loss(Output(mean, spread), labels) + np.log(2 * np.pi) / 2 == pytest.approx(expected)

    method, raw = Evidential(head_sizes=(1, 1)), torch.tensor([0.1, 0.4, 0.7, 1.2])
    head = method.head.build(1, 1).requires_grad_(False)
    head.layers[1].weight.zero_(), head.layers[1].bias.copy_(raw)
    gamma, (nu, alpha, beta) = 0.1, np.log1p(np.exp([0.4, 1.7, -1.8])) + np.array([1e-3, 1.001, 0])

    def marginal(y):
        # Given the variance, the raters' mean integrates out to a Gaussian.
        return integrate.quad(
            lambda v: (
                stats.norm.pdf(y, gamma, np.sqrt(v + v / nu)) * stats.invgamma.pdf(v, alpha, scale=beta)
            ),
            0,
            np.inf,
        )[0]

    rows = [row[~np.isnan(row)] for row in ratings[:, 0]]
    errors = [abs(row.mean() - gamma) + abs(row.var(ddof=1) - beta / (alpha - 1)) for row in rows]
    expected = np.mean([-np.log(list(map(marginal, row))).mean() for row in rows])
    expected += 0.1 * np.mean(errors) * nu * (alpha - 1) / (beta * (1 + nu))
    assert method.loss(head(torch.zeros(2, 1)), labels).item() == pytest.approx(expected, rel=1e-4)


def test_ridge_is_scikit_learns():
    _, found = scored(type("Told", (Ridge,), {"functionals": Told()})(alpha=0.01))
    train, test = corpus(0), corpus(1)
    x, new = (np.concatenate([Told()(example.speech) for example in each.examples]) for each in (train, test))
    reference = make_pipeline(StandardScaler(), Reference(0.01 * len(x))).fit(
        x, np.c_[train.labels.mean, train.labels.spread]
    )
    np.testing.assert_allclose(np.c_[found.mean, found.spread], reference.predict(new), atol=1e-5)


class Memory(Method):
    """It is exact on the clips that it was trained on, and off by 0.3 on all others."""

    name = "memory"

    def fit(self, train):
        self.known = {example.speech for example in train.examples}

    def predict(self, speech):
        return Prediction(Told()(speech)[:, :1] + 0.3 * (speech not in self.known))


def test_the_controls_fit_their_widths_on_speakers_that_the_base_has_not_heard():
    scores, found = scored(FixedSigma.around(Memory)(), spread=lambda mean, _: 0.2 + 0 * mean)
    np.testing.assert_allclose(found.predictive.deviation(), np.hypot(0.2, 0.3), atol=0.015)
    assert scores["ccc_std"] == 0
    control = SpreadFromMean.around(Memory)
    assert scored(control(), spread=lambda mean, _: 0.1 + mean**2)[0]["ccc_std"] > 0.7
    assert abs(scored(control())[0]["ccc_std"]) < 0.1


def test_a_control_has_its_bases_mean_and_the_widened_loss_is_the_student_ts(tmp_path, traces):
    edit_table(
        traces,
        lambda t: t[(t["rater"] < "r2") | (t["rater"] == "r2") & (t["time"] < 0.7) | (t["time"] < 0.4)],
    )
    run(traces, tmp_path, ["stl", "fixed-sigma", "t-lu", "mu-lu", "mu-lu-wide"], widening="student", epochs=5)
    found = {method: arrays for (method, *_), arrays in predictions(tmp_path).items()}
    np.testing.assert_array_equal(found["stl"]["mean"], found["fixed-sigma"]["mean"])
    gaps = [np.abs(found[name]["spread"] - found["t-lu"]["spread"]).max() for name in ("mu-lu-wide", "mu-lu")]
    assert gaps[0] < 1e-5 < 1e-3 < gaps[1]


def test_an_ensemble_mixes_its_members():
    parts = [Prediction([[0.1]], [[0.2]]), Prediction([[0.5]], [[0.1]], Gaussian([[0.5]], [[0.4]]))]
    found = averaged(parts, SETUP)
    assert (found.mean.item(), found.spread.item()) == pytest.approx((0.3, 0.15))
    assert found.predictive.cdf(np.zeros((1, 1, 1))).item() == pytest.approx(
        stats.norm.cdf(0, [0.1, 0.5], [0.2, 0.4]).mean()
    )
    assert averaged(
        [replace(part, spread=None, distribution=None) for part in parts], SETUP
    ).spread == pytest.approx(0.08**0.5)
    with pytest.raises(UserError, match="needs a plain dimensional method"):
        Ensemble.around(FixedSigma)


INTERRUPTED = """
from helpers import Loudness

class Interrupted(Loudness):
    name = "interrupted"
    log: str = ""

    def fit(self, train):
        with open(self.log, "a") as file:
            file.write("x")
            assert file.tell() != 3
        super().fit(train)
"""


def test_an_ensemble_of_a_users_method_goes_on_at_its_member_also_in_workers(tmp_path, clips):
    (plugin := tmp_path / "plugin.py").write_text(INTERRUPTED)
    options = {"plugins": [plugin], "log": str(tmp_path / "log")}
    with pytest.raises(RunsFailed):
        run(clips, tmp_path / "a/out", ["ensemble:interrupted", "stl"], **options)
    run(clips, tmp_path / "a/out", ["ensemble:interrupted", "stl"], **options)
    assert (tmp_path / "log").read_text() == "x" * 6
    run(clips, tmp_path / "b/out", ["ensemble:interrupted", "stl"], jobs=2, **options)
    np.testing.assert_equal(predictions(tmp_path / "a/out"), predictions(tmp_path / "b/out"))
    assert (
        len(
            set(
                predictions(tmp_path / "a/out")["ensemble:interrupted", 0, "test"]["gaussian-mixture.loc"][
                    0, 0
                ]
            )
        )
        == 5
    )


class Meddler(Method):
    """It writes into its labels, and has a setting whose name the controls use."""

    name, min_raters = "meddler", 3
    spread: float = 0.5

    def fit(self, train):
        self.mean = train.labels.mean.mean(0) + self.spread
        for example in train.examples:
            example.labels.mean[:] = 9

    def predict(self, speech):
        return Prediction(self.mean[None])


def test_a_wrapper_and_its_base_keep_out_of_each_others_way():
    for wrapper in (Ensemble, FixedSigma, SpreadFromMean):
        np.testing.assert_allclose(scored(wrapper.around(Meddler)())[1].mean, 0.5, atol=0.03)
        assert wrapper.around(Meddler).min_raters == 3
    with pytest.raises(Declined, match="must predict a spread"):
        scored(Panel.around(Meddler)())


def test_the_histogram_baseline_shows_what_few_values_are_worth(tmp_path, clips):
    edit_table(clips, lambda t: t.assign(arousal=np.sign(t["arousal"]) / 2))
    scores = run(clips, tmp_path, ["constant", "histogram"]).query("target == 'arousal' and metric == 'nll'")
    table = pd.read_csv(clips)
    counts = table.query("partition == 'train'")["arousal"].value_counts() + 1
    shares = table.query("partition == 'test'")["arousal"].map(counts) / (24 + 21)
    assert scores["value"].iloc[1] == pytest.approx(
        -np.log(shares * stats.norm.pdf(0, 0, 0.05)).mean(), abs=0.05
    )
    assert scores["value"].iloc[1] < scores["value"].iloc[0] - 0.5


def test_a_method_keeps_its_own_setting_called_pretrained():
    cls = type("Own", (GaussianNll,), {"__annotations__": {"pretrained": bool}, "pretrained": True})
    assert (cls.setting_types()["pretrained"], cls().feature.width) == (bool, 88)
