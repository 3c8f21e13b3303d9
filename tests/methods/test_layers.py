"""The layers that replace torch's, against torch's in float64. `gpu` takes a GPU's branches on the CPU."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.nn.utils import rnn

from lubench import Labels
from lubench.base.fingerprint import source_files
from lubench.methods.neural import layers, noise
from lubench.methods.neural.lstm import PaddedLstm
from lubench.methods.neural.pretrained import _Mix
from lubench.methods.shares import Shares
from lubench.models.registry import Registry


@pytest.fixture(params=["cpu", "gpu"])
def branch(request, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(torch.Tensor, "is_cpu", request.param == "cpu")


def assert_same_gradients(ours, plain, inputs, plain_inputs=None, **tolerances):
    grad = torch.randn_like(plain)
    found = [ours, *torch.autograd.grad(ours, inputs, grad.to(ours.dtype), materialize_grads=True)]
    expected = [plain, *torch.autograd.grad(plain, plain_inputs or inputs, grad)]
    torch.testing.assert_close(found, expected, check_dtype=False, **tolerances)


@pytest.mark.usefixtures("branch")
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 2e-5)])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("lengths", [[1, 1], [6, 6], [9, 2, 5, 9, 1, 7, 3], [4, 3] * 33])
def test_the_lstm_is_torchs_on_packed_sequences(lengths, bidirectional, dtype, tolerance):
    options = {"batch_first": True, "bidirectional": bidirectional}
    ours, plain = PaddedLstm(5, 19, 2, **options).to(dtype), nn.LSTM(5, 19, 2, **options).double()
    plain.load_state_dict(ours.state_dict())
    x = torch.randn(len(lengths), max(lengths), 5, dtype=torch.float64).mul(3).requires_grad_()
    lengths = torch.tensor(lengths)
    packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    expected = rnn.pad_packed_sequence(plain(packed)[0], batch_first=True)[0]
    real = torch.arange(x.shape[1]) < lengths[:, None]
    inputs = [x, *ours.parameters()], [x, *plain.parameters()]
    found = ours(x.to(dtype), lengths)
    assert_same_gradients(found[real], expected[real], *inputs, atol=tolerance, rtol=tolerance)


@pytest.mark.usefixtures("branch")
def test_the_lstm_goes_on_from_its_state():
    lstm, x = PaddedLstm(5, 8, 2).double(), torch.randn(2, 9, 5, dtype=torch.float64)
    first, state = lstm.advance(x[:, :4], torch.tensor([4, 4]))
    second, _ = lstm.advance(x[:, 4:], torch.tensor([5, 5]), state)
    assert_same_gradients(torch.cat([first, second], 1), lstm(x, torch.tensor([9, 9])), [*lstm.parameters()])


@pytest.mark.usefixtures("branch")
def test_prelu_has_autograds_gradients():
    x, slopes = (torch.randn(shape).double().requires_grad_() for shape in [(3, 100, 130), (130,)])
    assert_same_gradients(layers.prelu(x, slopes), torch.where(x > 0, x, x * slopes), [x, slopes])


@pytest.mark.usefixtures("branch")
def test_the_mix_of_layers_is_their_weighted_mean():
    mix, x = _Mix(3, 7, rate=0).double(), torch.randn(4, 2, 21).double().requires_grad_()
    mix.weights.data.normal_()
    plain = (x.view(4, 2, 3, 7) * mix.weights).mean(2)
    assert_same_gradients(mix(x, torch.tensor([2] * 4)), plain, [x, mix.weights])


def test_the_loss_of_shares_is_the_mixtures_log_likelihood():
    torch.manual_seed(0)
    method = Shares(concordance_weight=0, head_sizes=(8, 8))
    head = method.head.build(5, 2).double()
    ratings = np.random.default_rng(0).uniform(-1, 1, (9, 2, 4))
    output, labels = (
        head(torch.randn(9, 5).double()),
        Labels.from_ratings(ratings, 0.01).map(torch.from_numpy),
    )
    loss = method.loss(output, labels)
    loc, scale, weights = (output.parameters[name][:, :, None] for name in ("loc", "scale", "weights"))
    plain = -(weights.log() - ((labels.ratings[..., None] - loc) / scale) ** 2 / 2).logsumexp(-1).mean()
    torch.testing.assert_close(loss, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, output.parameters["weights"]) for each in (loss, plain))
    )


def test_training_noise_is_standard_normal_and_independent():
    torch.manual_seed(0)
    values = noise.normal(torch.empty(0), (4, 250_001), training=True).double().numpy()
    assert stats.kstest(values.ravel(), "norm").pvalue > 0.001
    assert stats.binomtest(int((abs(values) > 3.5).sum()), values.size, 2 * stats.norm.sf(3.5)).pvalue > 0.001
    # Rows, neighbours, and the two values from one random word.
    parts = np.concatenate([values[:, :125_000], values[:, 1:125_001], values[:, 125_000:-1]])
    for power in (1, 2):
        assert abs(np.corrcoef(parts**power) - np.eye(12)).max() < 4.5 / 125_000**0.5


@pytest.mark.usefixtures("branch")
def test_dropout_keeps_the_mean_and_follows_torchs_generator():
    x, state = torch.ones(50_001, requires_grad=True), torch.get_rng_state()
    first, second = noise.dropout(x, 0.3, training=True), noise.dropout(x, 0.3, training=True)
    assert stats.binomtest(int((first == 0).sum()), len(x), 0.3).pvalue > 0.001
    assert first.max().item() == pytest.approx(1 / 0.7, rel=1e-4)
    assert not torch.equal(first, second)
    torch.set_rng_state(state)
    assert torch.equal(noise.dropout(x, 0.3, training=True), first)


def test_the_kernels_are_in_a_methods_fingerprint():
    found = source_files(Registry().methods["t-lu"])
    names = ("common", "draws", "elementary", "posterior", "normal", "pooling", "recurrence", "vectors")
    assert {f"lubench.methods.neural.kernels.{name}" for name in names} <= found.keys()


def test_only_the_cpus_branches_import_numba():
    code = """if True:
        import sys, torch
        from lubench import Setup
        from lubench.models.registry import Registry

        torch.Tensor.is_cpu = False
        for sampler in ("fast", "windows"):
            method = Registry().method("t-lu", "a test")(sampler=sampler, passes=2, bidirectional=True)
            method.setup = Setup(("arousal",), per_clip=False)
            method._build()
            method.network(torch.randn(2, 50, 640), torch.tensor([50, 31])).spread.sum().backward()
        assert "numba" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)
