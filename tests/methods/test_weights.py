"""Ridge regression on long-tailed features, and the stored weights of the classifiers."""

import numpy as np
import pytest
from safetensors.numpy import load, save

from lubench import Feature, Labels, Setup, Speech, Utterances
from lubench.base.regression import ridge_weights
from lubench.methods.ridge import Ridge
from lubench.models.method import Example, TrainingSet
from lubench.models.registry import Registry
from lubench.storage.migrations.methods import method_settings


@pytest.mark.parametrize("shape", [(30, 4), (5, 9)])
@pytest.mark.parametrize("penalty", [[0.5], [0.1, 30.0]])
def test_ridge_weights_solve_the_augmented_least_squares_problem(shape, penalty):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=shape), rng.normal(size=(shape[0], len(penalty)))
    expected = [
        np.linalg.lstsq(np.r_[x, np.sqrt(own) * np.eye(shape[1])], np.r_[column, np.zeros(shape[1])])[0]
        for own, column in zip(penalty, y.T, strict=True)
    ]
    np.testing.assert_allclose(ridge_weights(x, y, np.array(penalty)), np.transpose(expected))
    np.testing.assert_allclose(ridge_weights(x, y[:, 0], penalty[0]), expected[0])


class Key(Feature):
    """The number in the recording's key, and a constant."""

    width, per_clip = 2, True

    def compute(self, speech):
        return self(speech)

    def __call__(self, speech, start=0, stop=None):
        return np.array([[float(speech.key), 1]], np.float32)


class OnKey(Ridge):
    functionals = Key()


def ridge_predictions(values, **settings):
    x = np.linspace(-1, 1, 100)
    labels = Labels.from_ratings(x[:, None, None] / 10 + [-0.1, 0.1], 0.01)
    method = OnKey(alpha=1e-6, **settings)
    method.use(Setup(("arousal",), per_clip=True))
    method.fit(TrainingSet([Example(Speech(str(x[n]), 1), n % 5, labels[n : n + 1]) for n in range(100)]))
    return [method.predict(Speech(str(value), 1)).mean.item() for value in values]


def test_ridge_clips_a_feature_at_six_deviations():
    limit = 6 * np.linspace(-1, 1, 100).std() / 10
    assert ridge_predictions([-1000, 2, 1000]) == pytest.approx([-limit, 0.2, limit], rel=1e-4)


def test_a_ridge_run_from_before_the_setting_does_not_clip():
    settings = method_settings({}, OnKey().settings())
    assert ridge_predictions([1000], **settings) == pytest.approx([100], rel=1e-4)


@pytest.mark.parametrize("name", ["always", "svm", "mtfl", "dbn-svm", "dbn-mtfl"])
def test_a_restored_classifier_predicts_the_same(name):
    cls, rng = Registry().methods[name], np.random.default_rng(0)
    small = {"gammas": (1.0,), "epsilons": (0.01,), "hidden_size": 8, "top_sizes": (3, 5), "epochs": 2}
    first, second = (cls(**{k: v for k, v in small.items() if k in cls.setting_types()}) for _ in range(2))
    for method in (first, second):
        method.use(Setup(("a", "b", "c"), per_clip=True))
    x = rng.normal(size=(60, 6))
    first.fit(
        Utterances(x, x.reshape(60, 2, 3) > 0, np.arange(60) % 3, x, "audio", ("s", "p"), ("a", "b", "c"))
    )
    second.restore(load(save(first.state())))
    assert first.predict(x[:7]).shape == (7, 2, 3)
    np.testing.assert_array_equal(second.predict(x[:7]), first.predict(x[:7]))
