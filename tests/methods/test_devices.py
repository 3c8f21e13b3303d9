"""Reduced precision and the GPU path. The `meta` device runs that path's Python, and refuses to be read."""

import copy

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from helpers import run, tone
from lubench import Speech
from lubench.base import randomness
from lubench.base.hardware import computing_with
from lubench.data.labels import Labels
from lubench.features.feature import Samples
from lubench.methods.neural import batches
from lubench.methods.neural.method import NeuralMethod
from lubench.models import fitting
from lubench.models.method import Checkpoint, Example, Setup
from lubench.models.registry import Registry

NETWORKS = [name for name, cls in Registry().methods.items() if issubclass(cls, NeuralMethod)]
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


class BlockingCopies(TorchFunctionMode):
    """Lists the calls that copy from the host and wait for the device, which `meta` itself allows."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result, name = function(*args, **(kwargs or {})), function.__name__
        if name in ("__getitem__", "__setitem__") and args[0].is_meta:
            index = args[1] if isinstance(args[1], tuple) else args[1:2]
            copied = any(isinstance(at, list | np.ndarray) or getattr(at, "is_cpu", False) for at in index)
        elif name in ("tensor", "as_tensor", "asarray", "new_tensor", "to") and result.is_meta:
            source = args[name == "new_tensor"]
            copied = not getattr(source, "is_meta", False) and not (kwargs or {}).get("non_blocking")
        else:
            copied = False
        if copied:
            self.found.append(name)
        return result


@pytest.mark.parametrize(
    ("name", "settings"),
    [*((name, {}) for name in NETWORKS), ("t-lu", {"sampler": "windows", "bidirectional": True})],
)
def test_no_networks_step_waits_for_the_device(name, settings):
    _, take = step(name, "meta", **settings)
    with BlockingCopies() as copies:
        assert take().is_meta
        assert copies.found == []
        torch.as_tensor(1.0, device="meta")
    assert copies.found == ["as_tensor"]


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


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "precision"), [*((name, "float32") for name in NETWORKS), ("t-lu", "bfloat16")]
)
def test_a_step_never_waits_for_the_gpu(card, name, precision):
    if card == "cpu":
        pytest.skip("only CUDA reports its waits")
    with computing_with(1, card):
        _, take = step(name, card, precision)
        take()
        torch.cuda.set_sync_debug_mode("error")
        try:
            loss = take()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert loss.isfinite()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["e2e", "evidential", "shares"])
def test_a_gpu_gives_the_cpus_loss_and_gradients(card, name):
    found = []
    for device in ("cpu", card):
        with computing_with(1, device):
            method, take = step(name, device)
            found.append([take(), *(p.grad for p in method.network.parameters())])
    torch.testing.assert_close(*found, check_device=False, rtol=1e-3, atol=1e-4)


@pytest.mark.gpu
def test_float32_products_keep_all_bits_on_a_gpu_whose_caller_allows_tf32(card):
    # TF32 has 10 bits after the point, so it would take these for 1.
    x = torch.full((256, 256), 1 + 2**-12)
    torch.set_float32_matmul_precision("high")
    try:
        with computing_with(1, card):
            x, identity = x.to(card), torch.eye(256, device=card)
            found = [x @ identity, torch.conv1d(x[None], identity[..., None])[0]]
    finally:
        torch.set_float32_matmul_precision("highest")
    torch.testing.assert_close(found, [x, x], rtol=1e-5, atol=0)


class ThirdStep(Checkpoint):
    """Saves once, ahead of the third step, and keeps the generators as the harness does."""

    def __init__(self, device):
        self.device, self.steps, self.saved = device, 0, None

    def load(self):
        if self.saved is None:
            return None
        randomness.restore(self.generators, self.device)
        return self.saved

    def due(self):
        self.steps += 1
        return self.steps == 3

    def save(self, state):
        self.saved, self.generators = copy.deepcopy(state), randomness.state(self.device)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["mtl-pu", "t-lu"])
def test_a_resumed_run_on_a_gpu_keeps_its_dropout_masks(card, name):
    rng = np.random.default_rng(0)
    examples = [
        Example(
            Speech.from_samples(rng.normal(0, 0.3, 640 * 50)),
            speaker,
            Labels.from_ratings(rng.normal(0, 0.3, (50, 2, 4)), 0.01),
        )
        for speaker in range(2)
    ]

    def losses(checkpoint):
        found = []
        method = Registry().methods[name](lstm_size=16, dropout=0.5, epochs=5, learning_rate=1e-5)
        method.use(Setup(("arousal", "valence"), per_clip=False, device=card))
        with computing_with(1, card):
            fitting.fit(method, examples, lambda *_, loss: found.append(loss), lambda: checkpoint)
        return found

    checkpoint = ThirdStep(card)
    undisturbed, resumed = losses(checkpoint), losses(checkpoint)
    # A GPU may sum in another order each time.
    np.testing.assert_allclose(resumed, undisturbed[2:], rtol=2e-5)
    # Other masks move the loss by more than that.
    checkpoint.generators = randomness.state(card)
    assert not np.allclose(losses(checkpoint), undisturbed[2:], rtol=2e-5)
