"""Whole runs on a GPU. With LUBENCH_TEST_DEVICE=cpu, the CPU stands in for it."""

import json
import signal

import numpy as np
import pytest
import torch

import lubench
from helpers import entries, predictions, run, start, until, write_held
from lubench.methods.joint.belief import pretrain
from lubench.models.registry import Registry
from lubench.storage.checkpoints import _StoredCheckpoint

pytestmark = pytest.mark.gpu
#: `ablation` stands for cells that have names of their own.
METHODS = [
    name
    for name, cls in Registry().methods.items()
    if name != "ablation" and cls.task == "dimensional" and cls.uses_gpu
]
#: Every source of randomness: dropout, also between two LSTM layers, and several batches to an epoch.
NOISY = {"dropout": 0.3, "lstm_layers": 2, "batch_size": 2}


def devices(out):
    """Where the runs of each method were trained."""
    found = {}
    for file in out.glob("runs/*/*/run.json"):
        record = json.loads(file.read_text())
        found.setdefault(record["method"], set()).add(record["setup"]["device"])
    return found


def assert_same_predictions(one, other):
    """To rounding, since a GPU may sum in another order each time."""
    expected, found = predictions(one), predictions(other)
    assert found.keys() == expected.keys()
    for key, arrays in expected.items():
        for name, values in arrays.items():
            np.testing.assert_allclose(
                found[key][name], values, rtol=1e-4, atol=1e-5, err_msg=f"{key} {name}"
            )


def test_jobs_that_share_a_card_give_what_one_job_does(tmp_path, traces, card):
    for count in (1, 3):
        out = tmp_path / str(count)
        run(traces, out, ["t-lu", "ridge"], seeds=3, device=card, jobs=count, **NOISY)
        assert devices(out) == {"t-lu": {card}, "ridge": {"cpu"}}
    assert_same_predictions(tmp_path / "1", tmp_path / "3")


@pytest.mark.parametrize("corpus", ["clips", "traces"])
@pytest.mark.parametrize("name", METHODS)
def test_a_method_trains_on_the_card_and_its_weights_predict_on_the_cpu(
    tmp_path, request, card, name, corpus
):
    table, out = request.getfixturevalue(corpus), tmp_path / "out"
    # The corpus has three training speakers.
    settings = {"members": 3} if name == "panel" else {}
    scores = run(table, out, [name], device=card, dropout=0.1, **settings)
    (entry,) = entries(out)
    assert (entry["status"], list(devices(out).values())) == ("finished", [{card}])
    assert np.isfinite(scores["value"]).all()
    predicted = lubench.predict(out / entry["run"], table.parent / "audio/11.wav", device="cpu")
    assert np.isfinite(predicted["arousal_mean"]).all()


@pytest.mark.parametrize("name", ["e2e", "mtl-pu", "t-lu", "shares"])
def test_the_cpu_predicts_the_cards_means_from_the_same_weights(tmp_path, traces, card, name):
    run(traces, out := tmp_path / "out", [name], device=card)
    on_card, on_cpu = (
        lubench.predict(out, traces.parent / "audio/11.wav", method=name, device=device)["arousal_mean"]
        for device in (card, "cpu")
    )
    assert on_card.nunique() > 1
    np.testing.assert_allclose(on_cpu, on_card, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "corpus", "precision"),
    [
        ("t-lu", "traces", "float32"),
        ("t-lu", "traces", "bfloat16"),
        ("t-lu", "clips", "bfloat16"),
        ("mtl-pu", "traces", "float32"),
        ("shares", "clips", "float32"),
    ],
)
def test_a_repeated_run_gives_the_same_predictions(tmp_path, request, card, name, corpus, precision):
    table = request.getfixturevalue(corpus)
    for out in ("first", "second"):
        run(table, tmp_path / out, [name], device=card, precision=precision, epochs=4, **NOISY)
    assert_same_predictions(tmp_path / "first", tmp_path / "second")


def test_the_belief_networks_methods_run_on_the_card(tmp_path, card):
    small = {"reported": 25, "unreported": 8, "hidden_size": 12, "top_sizes": [6], "epochs": 2}
    scores = lubench.run(
        "joint-demo",
        out=tmp_path,
        methods=["always", "dbn-svm", "dbn-mtfl"],
        grid={"modality": ["face"]},
        settings=small | {"gammas": [1], "epsilons": [1e-3], "passes": 50, "figures": False},
        device=card,
        jobs=1,
        quiet=True,
    )
    assert devices(tmp_path) == {"always": {"cpu"}, "dbn-svm": {card}, "dbn-mtfl": {card}}
    assert np.isfinite(scores["value"]).all()


def test_a_boltzmann_machine_learns_as_well_on_the_card(card):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(256, 3)) @ rng.normal(size=(3, 40))
    data = torch.tensor(np.c_[x / x.std(0), np.ones(len(x))], dtype=torch.float32)
    on_cpu, on_card, again = (
        pretrain(rows, 30, True, 0.004, 100, 32, seed).error(rows)
        for rows, seed in ((data, 0), (data.to(card), 1), (data.to(card), 1))
    )
    # An untrained machine's error is the data's variance of 1.
    assert on_cpu < 0.5
    assert on_card == pytest.approx(on_cpu, abs=0.05)
    assert again == pytest.approx(on_card, rel=1e-5)


def test_a_killed_and_resumed_run_equals_an_undisturbed_one(tmp_path, traces, card, monkeypatch):
    out, plugin, settings = tmp_path / "out", write_held(tmp_path), NOISY | {"epochs": 12}
    process = start(traces, out, "held", "--plugin", plugin, "--device", card, "--jobs", 1, **settings)
    try:
        until(lambda: list(out.glob("runs/*/*/checkpoint*.safetensors")) or process.poll() is not None)
        assert process.poll() is None, out.with_suffix(".log").read_text()
    finally:
        process.kill()
    assert process.wait() == -signal.SIGKILL
    assert not devices(out)
    (tmp_path / "hold").unlink()

    loaded, load = [], _StoredCheckpoint.load
    monkeypatch.setattr(_StoredCheckpoint, "load", lambda self: loaded.append(load(self)) or loaded[-1])
    for folder in (out, tmp_path / "calm"):
        run(traces, folder, ["held"], plugins=[plugin], device=card, **settings)
    assert [bool(state) for state in loaded] == [True, False]
    assert_same_predictions(tmp_path / "calm", out)
