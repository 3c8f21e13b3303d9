import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import Normal, kl_divergence
from torch.nn import functional

from lubench.methods.neural import BayesHead, bayes, noise, passes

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


@pytest.mark.parametrize("loop_elements", [0, 10**9], ids=["in turn", "together"])
@pytest.mark.parametrize(("sampler", "rows"), [("fast", 4), ("fast", 100), ("windows", 60)])
@torch.no_grad()
def test_each_frames_output_is_distributed_as_in_a_plain_weight_sampling_loop(
    monkeypatch, sampler, rows, loop_elements
):
    monkeypatch.setattr(passes, "_LOOP_ELEMENTS", loop_elements)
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
    drawn = build(sampler="windows", draw_frames=5).sample(torch.ones(10, 16))
    assert torch.allclose(drawn[:, 0], drawn[:, 4], atol=1e-5)
    assert not torch.allclose(drawn[:, 4], drawn[:, 5], atol=1e-2)


def test_training_uses_the_passes_and_prediction_the_mean_weights():
    head, x = build(), torch.randn(5, 16)
    torch.manual_seed(1)
    drawn = head.sample(x)
    torch.manual_seed(1)
    output = head(x)
    torch.testing.assert_close((output.mean, output.spread), (drawn.mean(0), drawn.std(0)))
    np.testing.assert_allclose(head.eval()(x).mean.detach(), plain_pass(head, x.numpy(), noise=0), atol=1e-5)


def test_the_complexity_term_matches_torch():
    head = build()
    posteriors = [Normal(layer.mu, functional.softplus(layer.rho)) for layer in head.layers]
    expected = sum(kl_divergence(p, Normal(0, 1)).sum() for p in posteriors)
    torch.testing.assert_close([head.complexity(), head(torch.ones(1, 16)).complexity], [expected] * 2)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])
def test_the_compiled_posterior_has_autograds_values_and_gradients(dtype, tolerance):
    (mu,) = leaves((4, 101))
    rho = torch.linspace(-60, 30, 404).double().view(4, 101).requires_grad_()
    sigma = torch.logaddexp(rho, torch.zeros_like(rho))
    plain = sigma, kl_divergence(Normal(mu, sigma), Normal(0, 1)).sum()
    ours = bayes._Posterior.apply(mu.to(dtype), rho.to(dtype))
    torch.testing.assert_close(ours, plain, check_dtype=False, rtol=tolerance, atol=0)
    grad = torch.randn_like(sigma)
    found = [torch.autograd.grad((a * grad).sum() + 0.3 * b, [mu, rho]) for a, b in (ours, plain)]
    torch.testing.assert_close(*found, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("sizes", "rows", "rounded"), [((256, 128), 256, True), ((256, 128), 255, False), ((128, 64), 300, False)]
)
def test_bfloat16_rounds_only_large_products(sizes, rows, rounded):
    found = []
    for dtype in (None, torch.bfloat16):
        torch.manual_seed(0)
        head = BayesHead(head_sizes=sizes, passes=3).build(16, 2)
        head.training_dtype = dtype
        output = head(torch.randn(rows, 16))
        found.append(torch.autograd.grad((output.mean + output.spread).sum(), list(head.parameters())))
    assert all(map(torch.equal, *found, strict=True)) != rounded
    for exact, grad in zip(*found, strict=True):
        assert torch.cosine_similarity(exact.flatten(), grad.flatten(), dim=0) > 0.98


def plain_layer(x, slopes, weights):
    return torch.where(x > 0, x, x * slopes) @ weights[..., :-1].mT + weights[:, None, :, -1]


def leaves(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def assert_same_gradients(ours, plain, inputs):
    torch.testing.assert_close(ours, plain)
    grad = torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(each, inputs, grad) for each in (ours, plain)))


@pytest.mark.parametrize("path", ["in turn", "together", "gpu"])
def test_two_layers_have_autograds_values_and_gradients(monkeypatch, path):
    monkeypatch.setattr(passes, "_LOOP_ELEMENTS", 0 if path == "in turn" else 10**9)
    monkeypatch.setattr(torch.Tensor, "is_cpu", path != "gpu")
    inputs = leaves((7, 19), (7, 19), (19,), (11, 20), (11, 20), (11,), (3, 2, 12))
    mean, deviation, slopes, mu, sigma, next_slopes, last = inputs
    own, weights_noise = torch.randn(9, 19).double().unfold(0, 7, 1).mT, torch.randn(3, 11, 20).double()
    x, weights = passes.Gaussian(mean, deviation), passes.Gaussian(mu, sigma)
    ours = passes.two_layers(x, own, slopes, weights, weights_noise, next_slopes, last, torch.float64)
    hidden = plain_layer(mean + deviation * own, slopes, mu + sigma * weights_noise)
    assert_same_gradients(ours, plain_layer(hidden, next_slopes, last), inputs)


@pytest.mark.parametrize("shape", [(7, 19), (3, 7, 19)])
def test_a_layer_that_keeps_only_its_seeds_has_autograds_values_and_gradients(monkeypatch, shape):
    monkeypatch.setattr(passes, "_LOOP_ELEMENTS", 0)
    x, mu, sigma = inputs = leaves(shape, (11, 20), (11, 20))
    torch.manual_seed(1)
    ours = passes.drawn_layer(x, passes.Gaussian(mu, sigma), 3, training=True)
    torch.manual_seed(1)
    drawn = mu + sigma * noise.seeded_normal(noise.seeds(3), torch.empty(3, 11, 20, dtype=torch.float64))
    assert_same_gradients(ours, plain_layer(x, 1, drawn), inputs)
