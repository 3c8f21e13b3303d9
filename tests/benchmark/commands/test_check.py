import numpy as np
import pytest
import torch
from torch import nn

import lubench
from helpers import ROOT, Loudness, command
from lubench import Prediction
from lubench.models.family import Family
from lubench.models.registry import Registry

SMALL = {
    "lstm_size": 8,
    "head_sizes": [8, 8],
    "filters": [4, 4, 8],
    "hidden_size": 8,
    "top_sizes": [4],
    "window": 0.2,
    # It would take seconds to learn enough for the check of the training mode, which has its own test.
    "dropout": 0,
}


@pytest.mark.parametrize(
    "name", [name for name, cls in Registry().methods.items() if not issubclass(cls, Family)]
)
def test_every_built_in_method_passes(name):
    known = Registry().method(name, "").setting_types()
    table = lubench.check(name, settings={key: value for key, value in SMALL.items() if key in known})
    table = table[(table["check"] != "predicts as it trains") | (table["result"] == "failed")]
    assert table.query("result != 'passed'").to_numpy().tolist() == []


class OneRow(Loudness):
    def predict(self, speech):
        return super().predict(speech)[:1]


class Infinite(Loudness):
    def predict(self, speech):
        return Prediction(super().predict(speech).mean * np.inf)


class Unseeded(Loudness):
    def fit(self, train):
        super().fit(train)
        self.weights += np.random.default_rng().normal(0, 1e-7, self.weights.shape) * 10


class CountsTheAbsent(Loudness):
    def fit(self, train):
        super().fit(train)
        self.spread = train.labels.ratings.std(-1).mean(0)


class NeedsTwoFrames(Loudness):
    def predict(self, speech):
        assert speech.frames > 1
        return super().predict(speech)


class Forgets(Loudness):
    def restore(self, state):
        super().restore(state | {"spread": state["spread"] * 2})


class CentresTheBatch(Loudness):
    def predict_batch(self, speeches):
        mean = super().predict_batch(speeches).mean
        return Prediction(mean - mean.mean(0))


FAULTS = {
    OneRow: "shapes",
    Infinite: "finite output",
    Unseeded: "determinism",
    CentresTheBatch: "batches",
    CountsTheAbsent: "absent raters",
    NeedsTwoFrames: "very short audio",
    Forgets: "save and load",
}


@pytest.mark.parametrize("cls", FAULTS)
def test_each_fault_fails_the_check_of_its_name_and_no_other(cls):
    table = lubench.check(type("Faulty", (cls,), {"name": "faulty"}))
    assert set(table.query("result == 'failed'")["check"]) == {FAULTS[cls]}


def test_the_command_names_the_plugins_line_and_exits_with_1(tmp_path, capsys):
    assert command(capsys, "check", "ensemble:linear", "--plugin", ROOT / "examples/linear.py")[0] == 0
    (plugin := tmp_path / "bad.py").write_text(
        (ROOT / "examples/linear.py").read_text().replace(".T +", " +")
    )
    status, text, errors = command(capsys, "check", "linear", "--plugin", plugin)
    assert (status, "bad.py, line 19" in text, errors) == (1, True, "Error: linear fails: shapes\n")
    assert command(capsys, "check", "ablation")[0] == 2


@pytest.mark.parametrize(("passes", "result"), [(0, "failed"), (1, "passed")])
def test_dropout_ahead_of_a_pool_is_caught_even_behind_a_slow_head(passes, result):
    table = lubench.check("mu", settings={"dropout_passes": passes, "filters": [16, 32, 32], "lstm_size": 64})
    assert set(table.query("check == 'predicts as it trains'")["result"]) == {result}


class StockLayers(Loudness):
    """No part of it is lubench's."""

    def fit(self, train):
        layers = (nn.Conv1d(1, 8, 9), nn.ReLU(), nn.Dropout(0.7), nn.MaxPool1d(50), nn.AdaptiveAvgPool1d(1))
        self.network = nn.Sequential(*layers)
        self.network[0].bias.data.zero_()
        super().fit(train)
        self.network.eval()

    def design(self, speech):
        with torch.no_grad():
            samples = torch.tensor(np.pad(speech.samples(), (0, 640)))[None, None]
            level = self.network(samples).mean().log().item()
        return np.tile([level, 1], (self.rows(speech), 1))


def test_the_gap_is_caught_in_any_method():
    table = lubench.check(type("Stock", (StockLayers,), {"name": "stock"}))
    assert set(table.query("result == 'failed'")["check"]) == {"predicts as it trains"}


def test_the_classifier_in_the_docs_passes():
    assert set(lubench.check("logistic", plugins=[ROOT / "examples/logistic.py"])["result"]) == {"passed"}
