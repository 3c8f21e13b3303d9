from itertools import product

import numpy as np
import pytest
import torch

from lubench.methods.joint.belief import Rbm, pretrain


def states(units):
    return torch.tensor([[*bits, 1.0] for bits in product([0.0, 1.0], repeat=units)], dtype=torch.float64)


def small(gaussian):
    generator = torch.Generator().manual_seed(0)
    weights = 0.6 * torch.randn(4, 3, generator=generator, dtype=torch.float64)
    data = states(3)[[1, 2, 6, 7]]
    data[:, :3] += gaussian * torch.randn(4, 3, generator=generator)
    return weights, data, generator


def mean_update(weights, data, gaussian, generator, steps):
    machine = Rbm(weights.clone(), gaussian)
    machine.update(data.repeat(25_000, 1), 1.0, generator, steps)
    return machine.weights - weights


@pytest.mark.parametrize("gaussian", [False, True])
def test_with_a_long_chain_the_update_is_the_gradient_of_the_enumerated_likelihood(gaussian):
    weights, data, generator = small(gaussian)
    w, hidden = weights.clone().requires_grad_(), states(2)
    fields = hidden @ w.T
    # Gaussian visible units integrate out in closed form.
    total = fields[:, 3] + fields[:, :3].square().sum(1) / 2 if gaussian else (states(3) @ fields.T).flatten()
    (torch.logsumexp(data @ fields.T, 1).mean() - torch.logsumexp(total, 0)).backward()
    assert w.grad.abs().max() > 0.2
    np.testing.assert_allclose(mean_update(weights, data, gaussian, generator, 15), w.grad, atol=0.015)


def test_with_one_step_it_is_the_enumerated_contrastive_divergence():
    weights, data, generator = small(False)
    visible, hidden = states(3), states(2)
    joint = (visible @ weights @ hidden.T).exp()
    up, down = joint / joint.sum(1, keepdim=True), (joint / joint.sum(0)).T
    start = (visible[:, None] == data).all(2).double().mean(1)
    expected = visible.T @ ((start - start @ up @ down)[:, None] * (up @ hidden))
    np.testing.assert_allclose(mean_update(weights, data, False, generator, 1), expected, atol=0.006)


def test_pretraining_learns_structure_and_refuses_to_diverge():
    rng = np.random.default_rng(0)
    data = torch.tensor(np.c_[rng.choice([-1, 1], (320, 2)).repeat(10, 1), np.ones(320)], dtype=torch.float32)
    assert pretrain(data, 30, True, 0.004, 60, 32, 0).error(data) < 0.2
    with pytest.raises(FloatingPointError, match="Lower gaussian_rate"):
        pretrain(data, 30, True, 30.0, 5, 32, 0)
