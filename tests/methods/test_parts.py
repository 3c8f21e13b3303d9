"""The trainer, parameter groups, the temporal model, and lengths in seconds."""

import copy
import json

import numpy as np
import pytest
import torch
from torch import nn

import lubench
from helpers import entries, predictions, run, tone
from lubench import Declined, Feature, Labels, Setup, Speech, UserError
from lubench.methods.e2e import EndToEnd
from lubench.methods.gaussian_nll import GaussianNll
from lubench.methods.mu import ModelUncertainty
from lubench.methods.neural import (
    EgemapsFrontEnd,
    MultiTaskHead,
    NoTemporalModel,
    ParameterGroup,
    TemporalModel,
    Trainer,
)
from lubench.models.method import Example, TrainingSet

PAIRS = list(torch.randn(6, 2, 3, generator=torch.Generator().manual_seed(0)))


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 3))


def error(module, batch):
    x, y = torch.stack(batch).unbind(1)
    return (module(x) - y).square().mean()


def train(module, steps=1, **options):
    groups = [ParameterGroup(module[0].parameters(), 0.1, weight_decay=0)]
    trainer = Trainer(module, groups, epochs=4, learning_rate=0.1, schedule="cosine", weight_decay=0.5)
    trainer.fit(PAIRS, lambda batch: error(module, batch), steps, **options)
    return module.state_dict()


def test_the_model_is_the_moving_average_of_the_weights_that_training_passes_through():
    module, seen = network(), []
    Trainer(module, epochs=6, learning_rate=0.1).fit(
        PAIRS,
        lambda batch: error(module, batch),
        1,
        lambda *_, **__: seen.append(module[0].bias.detach().clone()),
    )
    expected = sum(seen[:3]) / 3
    for bias in seen[3:]:
        expected = 2 / 3 * expected + bias / 3
    module = network()
    Trainer(module, epochs=6, learning_rate=0.1, average_epochs=3).fit(
        PAIRS, lambda batch: error(module, batch), 1
    )
    torch.testing.assert_close(module[0].bias.detach(), expected)


def test_the_complexity_term_has_its_weight_and_the_posteriors_width_no_weight_decay():
    from lubench.methods.neural import BayesHead

    head = BayesHead(head_sizes=(4, 4), complexity_weight=0.25)
    module = head.build(3, 2)
    torch.testing.assert_close(module(torch.ones(5, 3)).complexity, module.complexity() / 4)
    before = {name: each.detach().clone() for name, each in module.named_parameters()}
    trainer = Trainer(module, head.parameter_groups(module), epochs=1, learning_rate=0.1, weight_decay=1)
    trainer.fit([None], lambda _: 0 * sum(each.sum() for each in module.parameters()), steps=1)
    for name, each in module.named_parameters():
        torch.testing.assert_close(each.detach(), before[name] * (1 if name.endswith("rho") else 0.9))


def test_the_bayesian_heads_last_layer_can_start_as_the_identity():
    from lubench.methods.neural import BayesHead

    last = BayesHead(output_init="identity").build(3, 2).layers[-1]
    assert last.mu.tolist() == [[1, 0, 0], [0, 1, 0]]


def test_hes_initialisation_has_no_bias_and_a_variance_of_two_over_the_inputs():
    from lubench.methods.neural import WaveformFrontEnd

    torch.manual_seed(0)
    for layer in WaveformFrontEnd(conv_init="he").build(0)[0].layers:
        assert not layer.bias.any()
        assert 0.8 < layer.weight.var().item() * layer.weight[0].numel() / 2 < 1.2


def test_groups_train_as_in_torchs_own_optimiser_and_scheduler():
    plain = network()
    first = {"params": plain[0].parameters(), "lr": 0.01, "weight_decay": 0}
    optimiser = torch.optim.AdamW([first, {"params": plain[1].parameters()}], 0.1, weight_decay=0.5)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 4)
    for _ in range(4):
        optimiser.zero_grad()
        error(plain, PAIRS).backward()
        optimiser.step()
        scheduler.step()
    torch.testing.assert_close(train(network()), plain.state_dict())


def test_groups_resume_exactly_from_any_step():
    class Kept:
        def __init__(self, start=None):
            self.saved = []
            self.load, self.due = lambda: start, lambda: True

        def save(self, state):
            self.saved.append(copy.deepcopy(state))

    kept = Kept()
    expected = train(network(), steps=2, checkpoint=kept)
    assert len(kept.saved) == 8
    for state in kept.saved:
        torch.testing.assert_close(train(network(), 2, checkpoint=Kept(state)), expected, rtol=0, atol=0)


def fitted(method, speech=None):
    torch.manual_seed(0)
    speech = speech or Speech.from_samples(tone(2))
    method.use(Setup(("arousal",), False, frame_rate=speech.frame_rate, supplied_width=speech.supplied_width))
    labels = Labels.from_ratings(np.random.default_rng(0).normal(0, 0.2, (speech.frames, 1, 3)), 0.01)
    method.fit(TrainingSet([Example(speech, 0, labels)]))
    return method.state()


def test_a_parts_group_has_its_own_learning_rate():
    class FrozenHead(MultiTaskHead):
        def parameter_groups(self, module):
            return [ParameterGroup(module.hidden.parameters(), learning_rate_factor=0)]

    cls = type("Frozen", (GaussianNll,), {"head": FrozenHead()})
    one, two = (fitted(cls(lstm_size=4, head_sizes=(4, 4), epochs=epochs)) for epochs in (1, 2))
    unchanged = {name for name in one if np.array_equal(one[name], two[name])}
    assert unchanged == {"centre", "deviation", *(name for name in one if name.startswith("head.hidden"))}


class Pooled(Feature):
    width, per_clip = 2, True

    def compute(self, speech):
        return np.array([[np.log(speech.samples().std()), speech.length]])


class PooledFrontEnd(EgemapsFrontEnd):
    feature = Pooled()


class OnPooled(GaussianNll):
    name = "on-pooled"
    front_end = PooledFrontEnd()


def has_lstm(out):
    weights = (out / entries(out)[0]["run"] / "weights.safetensors").read_bytes()
    return b"lstm.weight_ih_l0" in weights


@pytest.mark.parametrize(
    ("method", "settings", "expected"),
    [
        (OnPooled, {}, False),
        (OnPooled, {"use_temporal": True}, True),
        ("gaussian-nll", {}, True),
        ("stl", {"use_temporal": False}, False),
        (type("Paper", (ModelUncertainty,), {"name": "paper", "front_end": PooledFrontEnd()}), {}, True),
    ],
)
def test_a_pooled_clip_skips_the_lstm_unless_asked(tmp_path, clips, method, settings, expected):
    options = {"data": {"table": clips}, "methods": [method], "seeds": 1, "jobs": 1, "quiet": True}
    lubench.run("demo", out=tmp_path / "out", settings={"epochs": 1, "figures": False} | settings, **options)
    assert has_lstm(tmp_path / "out") == expected


def test_a_run_from_before_the_setting_keeps_its_lstm(tmp_path, clips):
    options = {"data": {"table": clips}, "methods": [OnPooled], "seeds": 1, "jobs": 1, "quiet": True}
    settings = {"epochs": 1, "figures": False, "use_temporal": True}
    lubench.run("demo", out=tmp_path / "out", settings=settings, **options)
    folder = tmp_path / "out" / entries(tmp_path / "out")[0]["run"]
    record = json.loads((folder / "run.json").read_text())
    del record["settings"]["use_temporal"]
    (folder / "run.json").write_text(json.dumps(record))
    found = lubench.predict(folder, clips.parent / "audio/10.wav", plugins=[OnPooled])
    expected = predictions(tmp_path / "out")["on-pooled", 0, "test"]["mean"][0, 1]
    assert found["valence_mean"][0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("corpus", "method", "axis", "cells", "settings"),
    [
        ("clips", OnPooled, "lstm_size", [4, 8], {}),
        ("clips", OnPooled, "use_temporal", ["auto", False], {}),
        ("traces", "stl", "use_temporal", ["auto", True], {}),
        ("traces", "stl", "dropout", [0.1, 0.2], {"use_temporal": False}),
        ("traces", "stl", "sequence_frames", [10, 20], {"sequence_seconds": 1}),
        ("clips", "stl", "sequence_seconds", [1, 2], {}),
        ("traces", "mu", "draw_seconds", [1, 2], {}),
        ("traces", "mu", "draw_seconds", [1, 2], {"sampler": "windows", "draw_frames": 5}),
    ],
)
def test_an_axis_without_effect_is_refused(tmp_path, request, corpus, method, axis, cells, settings):
    options = {"data": {"table": request.getfixturevalue(corpus)}, "out": tmp_path / "out", "quiet": True}
    with pytest.raises(UserError, match=f"{axis}: has no effect"):
        lubench.run("demo", methods=[method], grid={axis: cells}, settings=settings, **options)


def test_a_grid_compares_a_method_with_and_without_its_lstm(tmp_path, clips):
    options = {"data": {"table": clips}, "methods": ["stl"], "seeds": 1, "jobs": 1, "quiet": True}
    grid, settings = {"use_temporal": [True, False]}, {"epochs": 1, "figures": False}
    scores = lubench.run("demo", out=tmp_path / "out", grid=grid, settings=settings, **options)
    assert scores["method"].nunique() == 2


def test_a_plugin_chooses_or_writes_its_temporal_model():
    class Scaled(nn.Linear):
        def forward(self, x, lengths):
            return super().forward(x)

    class Projection(TemporalModel):
        size: int = 3

        def build(self, inputs, dropout):
            return Scaled(inputs, self.size), self.size

    widths = []
    for part, settings in ((NoTemporalModel(), {}), (Projection(), {"size": 5})):
        cls = type("Own", (GaussianNll,), {"temporal_model": part})
        widths.append(fitted(cls(epochs=1, **settings))["head.hidden.0.weight"].shape[1])
        assert "lstm_size" not in cls.setting_types()
    assert widths == [88, 5]


def test_a_plugin_may_repeat_the_type_of_an_lstm_setting():
    class Narrow(GaussianNll):
        lstm_size: int = 3

    assert fitted(Narrow(epochs=1))["lstm.weight_hh_l0"].shape == (12, 3)
    assert (Narrow().lstm_size, Narrow(lstm_size=5).lstm_size) == (3, 5)


def test_seconds_and_frames_give_the_same_run(tmp_path, traces):
    lengths = {
        "seconds": {"sequence_seconds": 0.4, "draw_seconds": 0.2},
        "frames": {"sequence_frames": 10, "draw_frames": 5},
        "other": {"sequence_seconds": 0.4},
    }
    for name, settings in lengths.items():
        run(traces, tmp_path / name, ["mu"], sampler="windows", **settings)
    seconds, frames, other = (predictions(tmp_path / name)["mu", 0, "test"]["mean"] for name in lengths)
    assert (np.array_equal(seconds, frames), np.array_equal(seconds, other)) == (True, False)


def test_the_default_lengths_follow_the_frame_rate_of_supplied_features():
    speech = Speech.from_features(np.random.default_rng(0).normal(size=(60, 5)), rate=2)
    cls = type("OnFeatures", (ModelUncertainty,), {"front_end": EgemapsFrontEnd()})
    small = {"epochs": 1, "lstm_size": 4, "head_sizes": (4, 4), "sampler": "windows"}
    state = fitted(cls(**small), speech)
    assert state["centre"].shape == (5,)
    np.testing.assert_equal(state, fitted(cls(**small, sequence_frames=24, draw_frames=4), speech))


def test_a_waveform_method_declines_what_it_cannot_encode():
    with pytest.raises(Declined, match="needs audio"):
        fitted(EndToEnd(), Speech.from_features(np.zeros((9, 3)), rate=2))
    with pytest.raises(Declined, match="frame_rate"):
        fitted(EndToEnd(), Speech.from_samples(tone(2)).at_frame_rate(2))
