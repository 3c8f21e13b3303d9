import copy
import dataclasses
import itertools
import json

import numpy as np
import pytest

from helpers import curves, predictions, run, trained
from lubench import RunsFailed
from lubench.methods.neural import NeuralMethod
from lubench.methods.t_lu import StudentLabelUncertainty
from lubench.storage import checkpoints

SETTINGS = {"epochs": 3, "dropout": 0.3, "batch_size": 2}


class Annealed(StudentLabelUncertainty):
    """Its loss counts its own steps, which no checkpoint holds."""

    name = "annealed"
    count = 0

    def loss(self, output, labels):
        self.count += 1
        return super().loss(output, labels) + self.count * output.mean.square().mean()


class Twice(StudentLabelUncertainty):
    """Two training loops, and draws from NumPy's global generator."""

    name = "twice"

    def fit(self, train):
        super().fit(copy.deepcopy(train))
        super().fit(copy.deepcopy(train))

    def loss(self, output, labels):
        return super().loss(output, labels) + np.random.rand() * output.mean.mean()


class Averaged(StudentLabelUncertainty):
    """Averages a weight over the epochs in a local variable, which no checkpoint holds."""

    name = "averaged"

    def fit(self, train):
        seen = []

        def end_epoch(*arguments, **values):
            seen.append(self.network.lstm.bias_hh_l0.detach().clone())
            train.end_epoch(*arguments, **values)

        super().fit(dataclasses.replace(train, end_epoch=end_epoch))
        self.network.lstm.bias_hh_l0.data = sum(seen) / len(seen)


@pytest.fixture
def stop_at(monkeypatch):
    """Saves before every step. `stop_at(n)` interrupts step n + 1, and returns a counter of steps."""
    monkeypatch.setattr(checkpoints._StoredCheckpoint, "due", lambda self: True)
    batch_loss = NeuralMethod._batch_loss

    def arm(limit, error=KeyboardInterrupt):
        steps = itertools.count()

        def counted(*arguments):
            if next(steps) == limit:
                raise error
            return batch_loss(*arguments)

        monkeypatch.setattr(NeuralMethod, "_batch_loss", counted)
        return steps

    return arm


@pytest.mark.parametrize(
    ("method", "stop", "repeated"),
    [
        ("t-lu", 3, 6),
        ("t-lu", 4, 5),
        ("mtl-pu", 8, 1),
        (Annealed, 4, 9),
        (Averaged, 4, 9),
        (Twice, 13, 1 + 5),
    ],
)
def test_an_interrupted_run_goes_on_to_the_same_result(tmp_path, traces, stop_at, method, stop, repeated):
    run(traces, tmp_path / "a", [method], **SETTINGS)
    stop_at(stop)
    with pytest.raises(KeyboardInterrupt):
        run(traces, tmp_path / "b", [method], **SETTINGS)
    steps = stop_at(None)
    run(traces, tmp_path / "b", [method], **SETTINGS)
    assert next(steps) == repeated
    np.testing.assert_equal(predictions(tmp_path / "a"), predictions(tmp_path / "b"))
    assert curves(tmp_path / "a") == curves(tmp_path / "b")
    assert not list(tmp_path.glob("b/runs/*/*/checkpoint*"))


def test_early_stopping_and_the_weights_average_go_on_too(tmp_path, traces, stop_at):
    settings = SETTINGS | {"epochs": 60, "patience": 3, "average_epochs": 2, "learning_rate": 0.03}
    steps = stop_at(None)
    run(traces, tmp_path / "a", ["t-lu"], **settings)
    # Two epochs of three steps before the end, when the best epoch lies behind.
    stop_at(next(steps) - 6)
    with pytest.raises(KeyboardInterrupt):
        run(traces, tmp_path / "b", ["t-lu"], **settings)
    steps = stop_at(None)
    run(traces, tmp_path / "b", ["t-lu"], **settings)
    assert next(steps) == 6
    np.testing.assert_equal(predictions(tmp_path / "a"), predictions(tmp_path / "b"))
    assert curves(tmp_path / "a") == curves(tmp_path / "b")


def test_a_failed_run_keeps_its_checkpoint_and_its_time(tmp_path, traces, stop_at):
    stop_at(7, MemoryError)
    with pytest.raises(RunsFailed, match="MemoryError"):
        run(traces, tmp_path, ["mu"], **SETTINGS)
    (file,) = tmp_path.glob("runs/*/*/checkpoint*")
    store = checkpoints.Store(file.parent)
    arrays, about = store.read_arrays(file.name)
    store.write_arrays(file.name, arrays, **about | {"seconds": 1000})
    steps = stop_at(None)
    run(traces, tmp_path, ["mu"], **SETTINGS)
    assert next(steps) == 2
    assert json.loads(file.with_name("run.json").read_text())["training_seconds"] >= 1000


@pytest.mark.parametrize("file", ["runs/*/*/predictions/*", "runs/*/*/run.json", "labels/*"])
def test_a_truncated_result_is_named_and_made_again(tmp_path, clips, caplog, file):
    out = tmp_path / "out"
    scores, times = run(clips, out, ["mu"]), trained(out)
    (path,) = out.glob(file)
    path.write_bytes(path.read_bytes()[:-9])
    assert run(clips, out, ["mu"]).equals(scores)
    assert caplog.text.count(f"{path} is damaged") == 1
    assert (trained(out) == times) == (path.name != "run.json")


def test_a_truncated_checkpoint_starts_the_run_again(tmp_path, traces, stop_at):
    expected = run(traces, tmp_path / "a", ["mu"], **SETTINGS)
    stop_at(4)
    with pytest.raises(KeyboardInterrupt):
        run(traces, tmp_path / "b", ["mu"], **SETTINGS)
    (path,) = tmp_path.glob("b/runs/*/*/checkpoint*")
    path.write_bytes(path.read_bytes()[:-9])
    assert run(traces, tmp_path / "b", ["mu"], **SETTINGS).equals(expected)
