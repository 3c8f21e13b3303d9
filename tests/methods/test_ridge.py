"""Ridge regression from blocks of rows, against scikit-learn's on the whole table."""

import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import Ridge as Reference

from lubench import Labels, Setup, Speech
from lubench.base import memo, regression
from lubench.methods import ridge
from lubench.models.method import Example, TrainingSet


def training_set(recordings, frames, width, per_clip=False, seed=0):
    """The features have long tails and a large offset, one is constant, and some rows have one rater."""
    examples, rng = [], np.random.default_rng(0)
    for number in range(recordings):
        x = rng.standard_t(2, (frames + number % 3, width)) + 100
        x[:, 1] = 7.3
        signal = np.tanh(x[:, :1] - 100)[:, :, None] / 2
        signal = signal.mean(0, keepdims=True) if per_clip else signal
        ratings = signal + np.random.default_rng([seed, number]).normal(0, 0.1, (len(signal), 2, 3))
        ratings[rng.random(len(ratings)) < 0.2, 1, 1:] = np.nan
        examples.append(Example(Speech.from_features(x, 25), number % 5, Labels.from_ratings(ratings, 0.01)))
    return TrainingSet(examples)


def fitted(train, alpha=0.1, per_clip=False, cls=ridge.Ridge, **settings):
    method = cls(alpha=alpha, **settings)
    method.use(Setup(("a", "v"), per_clip, supplied_width=train.examples[0].speech.supplied_width))
    method.fit(train)
    return method


@pytest.mark.parametrize("double_side", [0, 1000])
@pytest.mark.parametrize(("per_clip", "width"), [(False, 6), (False, 400), (True, 6), (True, 50)])
def test_ridge_is_scikit_learns_with_more_or_fewer_rows_than_inputs(
    monkeypatch, per_clip, width, double_side
):
    monkeypatch.setattr(ridge, "_BLOCK_VALUES", 4 * width)
    monkeypatch.setattr(regression, "_DOUBLE_SIDE", double_side)
    memo.forget_shared()
    train = training_set(30, 9, width, per_clip)
    method, speeches = fitted(train, 0.1, per_clip, clip_deviations=2), [e.speech for e in train.examples]
    x, labels = method.table(train)
    centre, deviation = x.mean(0, float), x.std(0, float) + 1e-3 * (np.arange(width) == 1)
    known, new = (
        ((each - centre) / deviation).clip(-2, 2)
        for each in (x, np.vstack(list(map(method.inputs, speeches))))
    )
    expected = Reference(0.1 * len(x)).fit(known, np.c_[labels.mean, labels.spread]).predict(new)
    found = method.predict_batch(speeches)
    np.testing.assert_allclose(found.mean, expected[:, :2], atol=1e-5)
    np.testing.assert_allclose(found.spread, expected[:, 2:].clip(min=0.01), atol=1e-5)


def test_ridges_memory_does_not_hold_the_features(monkeypatch):
    monkeypatch.setattr(ridge, "_BLOCK_VALUES", 10_000)
    fitted(training_set(5, 5, 200))
    train = training_set(10, 2000, 200)
    tracemalloc.start()
    fitted(train)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 2000 * 200 * 4 / 4


@pytest.mark.parametrize("width", [6, 400])
def test_another_alpha_shares_the_gram_matrix_and_other_data_does_not(monkeypatch, width):
    class Squared(ridge.Ridge):
        def inputs(self, speech, start=0, stop=None):
            return super().inputs(speech, start, stop) ** 2

    train, made = training_set(20, 9, width), []
    cases = [
        lambda: fitted(train, 10.0),
        lambda: fitted(train, clip_deviations=1),
        lambda: fitted(training_set(20, 9, width, seed=1)),
        lambda: fitted(TrainingSet(train.examples[1:])),
        lambda: fitted(train, cls=Squared),
    ]
    expected = [memo.forget_shared() or case().state() for case in cases]
    memo.forget_shared()
    fitted(train)
    set_up = regression.RidgeProblem.__init__
    monkeypatch.setattr(regression.RidgeProblem, "__init__", lambda *given: made.append(1) or set_up(*given))
    np.testing.assert_equal(cases[0]().state(), expected[0])
    assert not made
    np.testing.assert_equal([case().state() for case in cases], expected)
