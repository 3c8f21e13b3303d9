import numpy as np
import pytest
import scoringrules
from scipy import stats

from lubench import Gaussian, GaussianMixture, Prediction, StudentT

rng = np.random.default_rng(0)
Y = rng.normal(size=(7, 2, 5))
LOC, SCALE, DF = rng.normal(size=(7, 2, 3)), rng.uniform(0.1, 2, (7, 2, 3)), rng.uniform(2.1, 30, (7, 2, 1))
WEIGHTS = rng.dirichlet(np.ones(3), (7, 2))
ALL = [
    Gaussian(LOC[..., 0], SCALE[..., 0]),
    StudentT(LOC[..., 0], SCALE[..., 0], DF[..., 0]),
    GaussianMixture(LOC, SCALE, 2 * WEIGHTS),
]


def test_gaussian_and_t_match_scipy_and_scoringrules():
    loc, scale = LOC[..., :1], SCALE[..., :1]
    for ours, theirs, crps in (
        (ALL[0], stats.norm(loc, scale), scoringrules.crps_normal(Y, loc, scale)),
        (ALL[1], stats.t(DF, loc, scale), scoringrules.crps_t(Y, DF, loc, scale)),
    ):
        np.testing.assert_allclose(ours.log_density(Y), theirs.logpdf(Y))
        np.testing.assert_allclose(ours.cdf(Y), theirs.cdf(Y))
        np.testing.assert_allclose(ours.deviation(), theirs.std()[..., 0])
        np.testing.assert_allclose(ours.crps(Y), crps)


def test_mixture_matches_scipy_and_scoringrules():
    ours = ALL[2]
    for at in np.ndindex(7, 2):
        parts = [stats.Normal(mu=m, sigma=s) for m, s in zip(LOC[at], SCALE[at], strict=True)]
        theirs = stats.Mixture(parts, weights=WEIGHTS[at])
        np.testing.assert_allclose(ours.log_density(Y)[at], theirs.logpdf(Y[at]))
        np.testing.assert_allclose(ours.cdf(Y)[at], theirs.cdf(Y[at]))
        np.testing.assert_allclose(
            [ours.mean()[at], ours.deviation()[at]], [theirs.mean(), theirs.standard_deviation()]
        )
        crps = [scoringrules.crps_mixnorm(y, LOC[at], SCALE[at], WEIGHTS[at]) for y in Y[at]]
        np.testing.assert_allclose(ours.crps(Y)[at], crps)


@pytest.mark.parametrize("distribution", ALL)
def test_a_prediction_survives_its_stored_form(distribution):
    whole = Prediction(LOC[..., 0], SCALE[..., 1], distribution)
    joined = Prediction.join([whole[:3], whole[3:]])
    assert type(joined.distribution) is type(distribution)
    np.testing.assert_allclose(joined.predictive.crps(Y), distribution.crps(Y))
    np.testing.assert_array_equal(joined.spread, whole.spread)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Prediction([[np.nan]]), "not finite"),
        (lambda: Prediction([0.0]), "rows, targets"),
        (lambda: Prediction([[0.0]], [[0.0]]), "above 0"),
        (lambda: Prediction([[0.0]], [[-1.0]]), "negative"),
        (lambda: Prediction([[0.0]], [[1.0, 1.0]]), "but the mean is"),
        (lambda: StudentT(0, 1, 2), "more than 2"),
        (lambda: GaussianMixture([0, 0], 1, [1, -1]), "weights"),
    ],
)
def test_an_invalid_prediction_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
