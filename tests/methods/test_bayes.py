import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import Normal, kl_divergence
from torch.nn import functional

from lubench.methods.neural import BayesHead
from lubench.methods.neural.passes import _PassByPass, affine, prelu

DRAWS = 6000


def build(**settings):
    torch.manual_seed(0)
    head = BayesHead(head_sizes=(24, 12), mu_init=(-0.6, 0.6), rho_init=(-2.5, -0.5), **settings).build(16, 2)
    for slopes in head.slopes:
        slopes.data.uniform_(0, 0.5)
    return head


def plain_pass(head, x, noise=1.0):
    """One draw of every weight, in NumPy."""
    for index, layer in enumerate(head.layers):
        mu, sigma = layer.mu.detach().numpy(), np.log1p(np.exp(layer.rho.detach().numpy()))
        weights = mu + noise * sigma * np.random.normal(size=mu.shape)
        x = x @ weights[:, :-1].T + weights[:, -1]
        if index < 3:
            x = np.where(x > 0, x, x * head.slopes[index].detach().numpy())
    return x


@pytest.mark.parametrize(("sampler", "rows"), [("fast", 4), ("fast", 100), ("fast", 2800), ("windows", 100)])
@torch.no_grad()
def test_each_frames_output_is_distributed_as_in_a_plain_weight_sampling_loop(monkeypatch, sampler, rows):
    monkeypatch.setattr("lubench.methods.neural.bayes._GROUP_ELEMENTS", 500_000)
    head, x = build(sampler=sampler), torch.randn(rows, 16)
    chosen = [0, 1, rows - 1]
    np.random.seed(0)
    plain = np.stack([plain_pass(head, x[chosen].numpy()) for _ in range(DRAWS)])
    calls = torch.stack([head.sample(x)[:, chosen] for _ in range(DRAWS // 30)]).numpy()
    assert stats.ks_2samp(calls.reshape(plain.shape), plain).pvalue.min() > 0.001
    # The spread is the deviation within one call, so that call's passes must be independent too.
    spreads = plain.reshape(calls.shape).std(1), calls.std(1)
    assert stats.ks_2samp(*spreads).pvalue.min() > 0.001


def test_the_windows_sampler_shares_weights_within_a_window_only():
    passes = build(sampler="windows", draw_frames=5).sample(torch.ones(10, 16))
    assert torch.allclose(passes[:, 0], passes[:, 4], atol=1e-5)
    assert not torch.allclose(passes[:, 4], passes[:, 5], atol=1e-2)


def test_training_uses_the_passes_and_prediction_the_mean_weights():
    head, x = build(), torch.randn(5, 16)
    torch.manual_seed(1)
    passes = head.sample(x)
    torch.manual_seed(1)
    output = head(x)
    torch.testing.assert_close((output.mean, output.spread), (passes.mean(0), passes.std(0)))
    np.testing.assert_allclose(head.eval()(x).mean.detach(), plain_pass(head, x.numpy(), noise=0), atol=1e-5)


def test_the_complexity_term_matches_torch():
    head = build()
    posteriors = [Normal(layer.mu, functional.softplus(layer.rho)) for layer in head.layers]
    torch.testing.assert_close(
        head.complexity(), sum(kl_divergence(p, Normal(0, 1)).sum() for p in posteriors)
    )


@pytest.mark.parametrize("noisy", [False, True])
def test_the_pass_by_pass_layer_has_autograds_values_and_gradients(noisy):
    torch.manual_seed(0)
    shapes = [(5,), (3, 4, 6), (7, 5), (7, 5)] if noisy else [(5,), (3, 4, 6), (3, 7, 5)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    noise, grad = torch.randn(3, 7, 5).double(), torch.randn(3, 7, 4).double()
    ours = _PassByPass.apply(*inputs, *([noise] if noisy else [None, None]), torch.clone)
    plain = affine(prelu(inputs[2] + inputs[3] * noise if noisy else inputs[2], inputs[0]), inputs[1])
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs, grad), torch.autograd.grad(plain, inputs, grad)
    )
