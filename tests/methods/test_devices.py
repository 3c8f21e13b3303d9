"""Reduced precision and the GPU path. The `meta` device runs that path's Python, and refuses to be read."""

import numpy as np
import pytest
import torch

from helpers import PAPER_METHODS, run, tone
from lubench import Speech
from lubench.data.labels import Labels
from lubench.features.feature import Samples
from lubench.methods.neural import batches
from lubench.models.method import Setup
from lubench.models.registry import Registry

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SMALL = {"lstm_size": 16, "dropout": 0.0}


def step(name, device, precision="float32", per_clip=False, **settings):
    """A method and a function that takes one forward and backward pass on a ragged batch."""
    torch.manual_seed(0)
    method = Registry().methods[name](**SMALL, **settings)
    method.setup = Setup(("arousal", "valence"), per_clip, device=device, precision=precision)
    method._build()
    rng, items = np.random.default_rng(0), []
    speeches = [Speech.from_samples(rng.normal(0, 0.3, 640 * frames)) for frames in (50, 31)]
    for speech in speeches:
        labels = Labels.from_ratings(rng.normal(0, 0.3, (method.rows(speech), 2, 4)), 0.01)
        items.append((batches.Segment(speech, 0, speech.frames), labels))
    reader = batches.Reader(method.feature, device, keep=speeches)

    def take():
        segments, labels = zip(*items, strict=True)
        (loss := method._batch_loss(segments, Labels.join(labels), reader, 10**6)).backward()
        return loss

    return method, take


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(("name", "per_clip"), [("t-lu", False), ("t-lu", True), ("mtl-pu", False)])
def test_a_step_off_the_cpu_reads_nothing_back(monkeypatch, name, per_clip, precision):
    monkeypatch.setattr(batches, "memory_budget", lambda device: 10**9 * per_clip)
    method, take = step(name, "meta", precision, per_clip)
    assert (take().device.type, take().dtype) == ("meta", torch.float32)
    assert {p.grad.dtype for p in method.network.parameters()} == {torch.float32}


def test_batches_from_the_device_are_those_from_the_cache(monkeypatch):
    speeches = [Speech.from_samples(tone(seconds, pitch=100 * seconds)) for seconds in (1.03, 2.5, 0.1)]
    segments = [segment for speech in speeches for segment in batches.cut(Samples(), speech, 20)][::-1]
    expected = batches.Reader(Samples(), "cpu", keep=speeches)(segments)
    monkeypatch.setattr(batches, "memory_budget", lambda device: 10**9)
    reader = batches.Reader(Samples(), "cpu", keep=speeches)
    assert reader.kept is not None
    torch.testing.assert_close(reader(segments), expected, rtol=0, atol=0)


def test_bfloat16_rounds_the_gradients_and_leaves_prediction_alone():
    found = []
    for precision in ("float32", "bfloat16"):
        method, take = step("t-lu", "cpu", precision, passes=4, complexity_per="training-set")
        found.append([take(), *(p.grad.flatten() for p in method.network.parameters())])
        torch.manual_seed(0)
        found[-1].append(method.predict(Speech.from_samples(tone(3))).arrays())
    (loss, *grads, predicted), (rounded_loss, *rounded, same) = found
    assert loss != rounded_loss
    torch.testing.assert_close(loss, rounded_loss, rtol=0.01, atol=0)
    assert (
        min(torch.cosine_similarity(a, b, dim=0, eps=0) for a, b in zip(grads, rounded, strict=True)) > 0.98
    )
    np.testing.assert_equal(predicted, same)


def test_the_precision_is_in_the_key_and_under_the_table(tmp_path, clips):
    for precision in ("float32", "bfloat16"):
        run(clips, tmp_path, ["e2e", "stl"], precision=precision)
        assert ("in bfloat16: e2e." in (tmp_path / "leaderboard.md").read_text()) == (precision == "bfloat16")
    assert len(list(tmp_path.glob("runs/*/*/run.json"))) == 3


@gpu
@pytest.mark.parametrize("corpus", ["clips", "traces"])
def test_every_method_runs_on_a_gpu(tmp_path, request, corpus):
    table = request.getfixturevalue(corpus)
    scores = run(table, tmp_path / "out", PAPER_METHODS, device="cuda", jobs=2, precision="bfloat16")
    assert set(scores["method"]) == set(PAPER_METHODS)
    assert np.isfinite(scores["value"]).all()


@gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_step_never_waits_for_the_gpu(precision):
    _, take = step("t-lu", "cuda:0", precision)
    take()
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = take()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@gpu
def test_a_gpu_gives_the_cpus_loss_and_gradients():
    found = []
    for device in ("cpu", "cuda:0"):
        method, take = step("e2e", device)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            found.append([take(), *(p.grad for p in method.network.parameters())])
    torch.testing.assert_close(*found, check_device=False, rtol=1e-3, atol=1e-4)
