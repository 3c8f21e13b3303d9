import doctest

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from lubench import losses, metrics
from lubench.losses import gaussian_kl, student_t_kl

means, spreads = st.floats(-1, 1), st.floats(0.05, 1.5)


def integrated_kl(p, q):
    def integrand(z):
        x = p.median() + p.std() * z
        return p.std() * p.pdf(x) * (p.logpdf(x) - q.logpdf(x))

    return integrate.quad(integrand, -np.inf, np.inf)[0]


@pytest.mark.parametrize("seed", range(8))
def test_both_divergences_match_numerical_integration(seed):
    rng = np.random.default_rng(seed)
    (m, mu), (s, sigma), nu = rng.uniform(-1, 1, 2), rng.uniform(0.05, 1, 2), [3, 4, 6, 12][seed % 4]
    predicted = stats.norm(mu, sigma)
    assert gaussian_kl(m, s, mu, sigma) == pytest.approx(integrated_kl(stats.norm(m, s), predicted), rel=1e-6)
    expected = integrated_kl(stats.t(nu, m, s), predicted)
    assert student_t_kl(m, s, nu, mu, sigma) == pytest.approx(expected, rel=1e-6)


@given(means, spreads, st.integers(3, 40), means, spreads)
def test_tensors_give_what_arrays_give_and_nothing_is_negative(m, s, nu, mu, sigma):
    tensors = torch.tensor([mu, sigma], dtype=torch.float64)
    for kl, truth in ((gaussian_kl, (m, s)), (student_t_kl, (m, s, nu))):
        assert kl(*truth, mu, sigma) >= -1e-12
        assert kl(*truth, *tensors).item() == pytest.approx(kl(*truth, mu, sigma), abs=1e-9)


def test_the_t_loss_is_least_at_the_widened_spread():
    sigma = torch.tensor(0.5 * 1.5**0.5, requires_grad=True)
    student_t_kl(0.0, 0.5, 6, 0.0, sigma).backward()
    assert sigma.grad.item() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("module", [losses, metrics])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
