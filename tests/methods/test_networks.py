import audmetric
import numpy as np
import pytest
import torch
from scipy import stats
from torch.nn import functional

from helpers import tone
from lubench import Speech, metrics
from lubench.data.labels import Labels
from lubench.methods import neural
from lubench.methods.neural import Output, WaveformFrontEnd, convolution
from lubench.models.method import Example, Setup, TrainingSet
from lubench.models.registry import Registry
from plain_networks import PlainNetwork

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
TERMS = [neural.ccc_mean_loss, neural.ccc_std_loss, neural.gaussian_kl_loss, neural.student_t_kl_loss]


def built(name, per_clip=False, **settings):
    torch.manual_seed(0)
    method = Registry().methods[name](**settings)
    method.setup = Setup(("arousal", "valence"), per_clip)
    method._build()
    return method


@pytest.mark.parametrize(("inputs", "filters", "kernel", "pool"), [(1, 5, 8, 10), (3, 8, 6, 5), (4, 9, 3, 8)])
def test_the_fused_convolution_has_torchs_values_and_gradients(monkeypatch, inputs, filters, kernel, pool):
    monkeypatch.setattr(convolution, "_CACHE_ELEMENTS", 700)
    torch.manual_seed(0)
    layer = convolution.ConvPool(inputs, filters, kernel, pool, dropout=0.25).double()
    x = torch.randn(2, 403, inputs, dtype=torch.float64, requires_grad=True)
    ours = layer(x)
    plain = functional.max_pool1d(
        functional.conv1d(x.mT, layer.weight, layer.bias, padding="same").relu(), pool
    ).mT
    torch.testing.assert_close(layer.eval()(x), plain)
    torch.testing.assert_close(layer.stock(x), plain)
    plain = plain * (ours > 0) / 0.75
    torch.testing.assert_close(ours, plain)
    wanted, grad = [x, layer.weight, layer.bias], torch.randn_like(plain)
    torch.testing.assert_close(
        torch.autograd.grad(ours, wanted, grad), torch.autograd.grad(plain, wanted, grad)
    )


def test_the_fused_convolution_rounds_to_bfloat16_as_torchs_does():
    torch.manual_seed(0)
    layer, x = convolution.ConvPool(50, 125, 6, 5, dropout=0), torch.randn(2, 300, 50)
    exact = layer(x)
    layer.training_dtype = torch.bfloat16
    assert (layer(x) - layer.stock(x)).abs().mean() < (layer(x) - exact).abs().mean() / 100


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_at_its_rate_in_every_channel(rate):
    torch.manual_seed(0)
    layer = convolution.ConvPool(1, 8, 2, 2, rate)
    layer.bias.data.fill_(1)
    dropped = (layer(torch.zeros(1, 40_000, 1)) == 0).sum(1)[0]
    assert min(stats.binomtest(int(count), 20_000, rate).pvalue for count in dropped) > 0.001


def test_the_published_network_matches_the_plain_one():
    network, plain = built("t-lu", dropout_passes=0).network.eval(), PlainNetwork().eval()
    # The number of parameters that the authors' code builds.
    assert [sum(p.numel() for p in each.parameters()) for each in (network, plain)] == [1_777_792] * 2
    for ours, theirs in zip(network.encoder.layers, plain.convolutions[::4], strict=True):
        theirs.load_state_dict(ours.state_dict())
    x = torch.randn(2, 50, 640)
    expected = plain.convolutions(x.view(2, 1, -1)).mT.reshape(2, 50, 320)
    torch.testing.assert_close(network.encoder(x, torch.tensor([50, 50])), expected)


@pytest.mark.parametrize("stack", ["published", "aligned"])
def test_a_burst_lands_on_its_frame_in_a_ragged_batch(stack):
    encoder, _ = WaveformFrontEnd(stack=stack, filters=(4, 4, 7)).build(0)
    silence, lengths = torch.zeros(2, 63, 640), torch.tensor([20, 63])
    burst = silence.clone()
    burst[1, 41, 200:440] = 20 * torch.randn(240)
    change = (encoder(burst, lengths) - encoder(silence, lengths)).abs().sum(-1)
    assert divmod(change.argmax().item(), 63) == (1, 41)


@pytest.mark.parametrize("per_clip", [False, True])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_padding_changes_no_output(per_clip, bidirectional):
    network = built("stl", per_clip, bidirectional=bidirectional, lstm_size=8).network.eval()
    x, lengths = torch.randn(2, 9, 88), torch.tensor([4, 9])
    alone = [network(x[i : i + 1, :n], lengths[i : i + 1]).mean for i, n in enumerate(lengths)]
    torch.testing.assert_close(network(x, lengths).mean, torch.cat(alone))


@pytest.mark.parametrize("term", TERMS)
def test_rows_with_too_few_raters_reach_no_loss(term):
    rng = np.random.default_rng(0)
    ratings = rng.normal(size=(12, 2, 4))
    ratings[8:, :, [0, 1, 1, 2][TERMS.index(term)] :] = np.nan
    labels = Labels.from_ratings(ratings, 0.01).map(torch.from_numpy)
    mean, spread = (torch.rand(12, 2).add(0.1).requires_grad_() for _ in range(2))
    loss = term(Output(mean, spread), labels)
    torch.testing.assert_close(loss, term(Output(mean[:8], spread[:8]), labels[:8]))
    for grad in torch.autograd.grad(loss, [mean, spread], materialize_grads=True):
        assert grad.isfinite().all()
        assert not grad[8:].any()


def test_each_methods_loss_is_the_papers():
    rng = np.random.default_rng(0)
    ratings = rng.normal(0, 0.3, (40, 2, 6))
    ratings[0], ratings[10:20, :, 3:], ratings[20:30, 0, 5] = 0.25, np.nan, np.nan
    m, s, nu = np.nanmean(ratings, -1), np.nanstd(ratings, -1, ddof=1), np.isfinite(ratings).sum(-1)
    mu, sigma = m + rng.normal(0, 0.1, m.shape), s + rng.uniform(0.1, 0.3, s.shape)

    def discord(truth, prediction):
        return 1 - np.mean([audmetric.concordance_cc(truth[:, i], prediction[:, i]) for i in range(2)])

    def kl(p):
        return np.mean(p.var() / (2 * sigma**2) - stats.norm(mu, sigma).logpdf(m) - p.entropy())

    extra = {
        "e2e": 0,
        "stl": 0,
        "mtl-pu": discord(s, sigma),
        "mu": 7,
        "mu-lu": 7 + kl(stats.norm(m, s.clip(min=0.01))),
        "t-lu": 7 + kl(stats.t(nu, m, s.clip(min=0.01))),
    }
    output = Output(torch.tensor(mu), torch.tensor(sigma), complexity=7)
    labels = Labels.from_ratings(ratings, 0.01).map(torch.from_numpy)
    losses = {name: Registry().methods[name]().loss(output, labels).item() for name in extra}
    assert losses == pytest.approx({name: discord(m, mu) + term for name, term in extra.items()}, abs=1e-5)


def test_the_ccc_loss_is_one_minus_the_metric():
    labels = Labels.from_ratings(np.random.default_rng(0).normal(size=(30, 2, 4)), 0.01).map(torch.from_numpy)
    mean = labels.mean + torch.rand(30, 2)
    expected = 1 - np.mean([metrics.ccc(labels.mean[:, i], mean[:, i]) for i in range(2)])
    assert neural.ccc_mean_loss(Output(mean), labels).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("per_clip", "per", "divisor"), [(False, "batch", 25), (False, "training-set", 50), (True, "batch", 50)]
)
def test_what_the_complexity_term_is_divided_by(per_clip, per, divisor):
    method = built("mu", per_clip, complexity_per=per, epochs=1, batch_size=1, lstm_size=8, head_sizes=(8, 8))
    seen = []
    method.loss = lambda output, labels: (
        seen.append(method.network.head.complexity() / output.complexity) or output.mean.sum()
    )
    labels = Labels.from_ratings(np.ones((1 if per_clip else 25, 2, 3)), 0.01)
    method.fit(TrainingSet([Example(Speech.from_samples(tone(1)), 0, labels)] * 2))
    assert seen[0].item() == pytest.approx(divisor)
