import audmetric
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lubench.metrics import ccc


@given(st.integers(0, 10_000), st.integers(2, 300))
def test_ccc_matches_audmetric(seed, size):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=size)
    prediction = rng.normal() * truth + rng.normal(rng.normal(), 0.5, size)
    assert ccc(truth, prediction) == pytest.approx(audmetric.concordance_cc(truth, prediction), abs=1e-9)
    assert ccc(truth, prediction) == pytest.approx(ccc(prediction, truth))
    assert ccc(truth, truth) == pytest.approx(1)


def test_ccc_of_degenerate_input():
    assert ccc([0.1, 0.2, 0.7], [0.3, 0.3, 0.3]) == 0
    assert np.isnan([ccc([], []), ccc([1, 1], [1, 1]), ccc([1, np.nan], [2, 2])]).all()
    with pytest.raises(ValueError, match="one length"):
        ccc(np.zeros(3), np.zeros((3, 1)))
