"""Recordings that are predicted together get the values that they get alone."""

import random

import numpy as np
import pytest
import torch
from torch import nn

from helpers import tone
from lubench import Labels, Prediction, Speech
from lubench.base import memo, randomness
from lubench.methods import neural
from lubench.methods.neural import batches, inference
from lubench.methods.shares import Shares
from lubench.models import fitting
from lubench.models.method import Example, Setup
from lubench.models.registry import Registry
from lubench.tasks.dimensional.postprocessing import Postprocessing, _Adapted

SMALL = {"lstm_size": 8, "head_sizes": (8, 8), "epochs": 1, "filters": (8, 8, 8), "passes": 4, "members": 2}
SMALL |= {"sequence_frames": 10, "batch_size": 3, "bidirectional": True}


class Module(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def noise(like):
    return torch.randn_like(like) + random.random() + np.random.random()


class NoisyFrontEnd(neural.EgemapsFrontEnd):
    """It ignores the lengths, mixes the batch, writes into its input and draws from every generator."""

    def build(self, dropout):
        return Module(lambda x, lengths: x.add_(x.mean() + x.flip(1) + noise(x))), self.feature.width


class Centred(neural.Lstm):
    def build(self, inputs, dropout):
        return Module(lambda x, lengths: x - x.mean(1, keepdim=True) + noise(x)), inputs


class NoisyHead(neural.MultiTaskHead):
    def build(self, inputs, targets):
        return nn.Sequential(Module(lambda x: x + x.mean(0) + noise(x)), super().build(inputs, targets))


class Plain(neural.NeuralMethod):
    front_end = neural.EgemapsFrontEnd()
    head = neural.MultiTaskHead()

    def loss(self, output, labels):
        return neural.gaussian_nll_loss(output, labels)


class OwnEnds(Plain):
    front_end = NoisyFrontEnd()
    head = NoisyHead()


class OwnMiddle(Plain):
    temporal_model = Centred()


class OwnPredict(Shares):
    def predict(self, speech):
        return Prediction(super().predict(speech).mean + speech.frames)


class OwnOutputs(Plain):
    def network_outputs(self, speech):
        for output in super().network_outputs(speech):
            yield neural.Output(output.mean + speech.frames)


def recordings():
    """Some have more sequences than a batch, and some are equally long."""
    rng, found = np.random.default_rng(0), []
    for frames in (12, 45, 1, 27, 12, 7, 33, 9):
        speech = Speech.from_samples(tone(frames / 25, pitch=rng.uniform(100, 300)))
        found.append(speech.with_features(rng.normal(3, 2, (speech.frames, 5)), 25))
    return found


def fitted(cls, per_clip, speeches, seed=0):
    cls = Registry().method(cls, "test") if isinstance(cls, str) else cls
    method = cls(**{name: value for name, value in SMALL.items() if name in cls.setting_types()})
    median = 1 if per_clip else 5
    method.use(Setup(("arousal", "valence"), per_clip, seed=seed, median_frames=median, supplied_width=5))
    rng = np.random.default_rng(1)
    labels = [Labels.from_ratings(rng.normal(0, 0.3, (method.rows(each), 2, 4)), 0.01) for each in speeches]
    fitting.fit(method, [Example(each, at, labels[at]) for at, each in enumerate(speeches)])
    return method


def assert_close(found, expected):
    assert found.arrays().keys() == expected.arrays().keys()
    for name, values in expected.arrays().items():
        np.testing.assert_allclose(found.arrays()[name], values, rtol=1e-4, atol=1e-5, err_msg=name)


def one_at_a_time(method, speeches):
    parts = []
    for speech in speeches:
        randomness.seed(randomness.derived(method.setup.seed, speech.key), "cpu")
        parts.append(method.predict(speech))
    return Prediction.join(parts)


@pytest.mark.parametrize("per_clip", [True, False])
@pytest.mark.parametrize(
    "cls",
    [
        *("shares", "evidential", "mc-dropout", "t-lu", "e2e", "ridge", "panel", "spread-from-mean"),
        *(OwnEnds, OwnMiddle, OwnPredict, OwnOutputs),
    ],
)
def test_a_batch_gives_what_predict_gives_from_each_recordings_seed(monkeypatch, cls, per_clip):
    monkeypatch.setattr(inference, "_MOST_FRAMES", 60)
    monkeypatch.setattr(inference, "_SAMPLED_CLIPS", 3)
    speeches = recordings()
    method = fitted(cls, per_clip, speeches)
    for chosen in (speeches, speeches[::-1], speeches[3:4]):
        assert_close(method.predict_batch(chosen), one_at_a_time(method, chosen))


@pytest.mark.parametrize("name", ["ensemble:mc-dropout", "fixed-sigma:mu"])
def test_a_wrapper_of_a_random_method_does_not_depend_on_the_batch(name):
    speeches = recordings()
    method = fitted(name, True, speeches)
    assert_close(
        method.predict_batch(speeches), Prediction.join([method.predict_batch([s]) for s in speeches])
    )


def test_recordings_with_equal_features_do_not_share_their_noise():
    method = fitted("mc-dropout", True, recordings())
    twins = [
        Speech.from_samples(tone(0.4, pitch=pitch)).with_features(np.ones((10, 5)), 25) for pitch in (90, 200)
    ]
    first, second = method.predict_batch(twins).mean
    assert (first != second).all()


def test_a_batchable_part_sees_all_recordings_at_once_and_the_generators_are_left_alone():
    calls = []

    class Counted(neural.TemporalModel):
        batchable = True

        def build(self, inputs, dropout):
            return Module(lambda x, lengths: calls.append(len(x)) or x), inputs

    speeches = recordings()
    method = fitted(type("Counting", (OwnEnds,), {"temporal_model": Counted()}), True, speeches)
    calls.clear()
    before = randomness.state("cpu")
    method.predict_batch(speeches)
    assert (calls, randomness.state("cpu")) == ([len(speeches)], before)


def test_the_delay_and_the_median_filter_stay_within_each_recording():
    speeches = recordings()
    method = fitted("shares", False, speeches)
    examples, rows = [Example(each, 0, None) for each in speeches], [each.frames for each in speeches]
    found = fitting.predict_examples(_Adapted(method, Postprocessing(delay=3)), examples, rows, 2, 5)
    moved = (method.predict(each)[(np.arange(each.frames) - 3).clip(min=0)] for each in speeches)
    assert_close(found, Prediction.join([each.median_filtered(5) for each in moved]))


def test_results_depend_on_neither_earlier_runs_nor_the_room_for_sharing(monkeypatch):
    speeches = recordings()

    def predicted():
        return fitted("shares", False, speeches, seed=1).predict_batch(speeches).arrays()

    memo.forget_shared()
    expected = predicted()
    memo.forget_shared()
    for cls, training in ((OwnEnds, speeches), ("shares", speeches[2:]), ("e2e", speeches)):
        fitted(cls, False, training).predict_batch(speeches)
    np.testing.assert_equal(predicted(), expected)
    monkeypatch.setattr(batches, "_KEPT_BYTES", 0)
    np.testing.assert_equal(predicted(), expected)


def test_a_later_run_reads_no_features(monkeypatch):
    speeches = recordings()
    fitted("stl", True, speeches).predict_batch(speeches)
    monkeypatch.setattr(Speech, "features", None)
    assert len(fitted("shares", True, speeches, seed=1).predict_batch(speeches).mean) == len(speeches)


def test_what_was_used_longest_ago_makes_room(monkeypatch):
    monkeypatch.setattr(memo, "SHARED_BYTES", 10)
    memo.forget_shared()
    computed = []
    for key, size in zip("abacabdda", [4, 4, 4, 4, 4, 4, 11, 11, 4], strict=True):
        assert memo.shared(key, size, lambda key=key: computed.append(key) or key) == key
    assert "".join(computed) == "abcbda"


@pytest.mark.parametrize("frames", [7, 23, 60])
def test_carrying_the_state_gives_what_one_long_sequence_does(frames):
    speech = Speech.from_features(np.random.default_rng(0).normal(size=(frames, 3)), 25, None)

    def predicted(**settings):
        torch.manual_seed(0)
        method = Registry().methods["mtl-pu"](lstm_size=8, batch_size=2, **settings)
        method.use(Setup(("arousal",), per_clip=False, supplied_width=3))
        method._build()
        return method.predict_batch([speech]).mean

    whole = predicted(sequence_frames=frames)
    np.testing.assert_allclose(predicted(sequence_frames=5), whole, atol=1e-6)
    assert np.abs(predicted(sequence_frames=5, carry_state=False) - whole).max() > 1e-3
