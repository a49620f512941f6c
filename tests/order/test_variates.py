import numpy as np
import pytest
from scipy import stats

from feedline.order import variates
from feedline.order.streams import stream

pytestmark = pytest.mark.kernels


def test_logarithms_and_powers_agree_with_numpy():
    values = np.geomspace(1e-300, 1e300, 5001)
    np.testing.assert_allclose(variates.logs(values), np.log(values), rtol=1e-15, atol=1e-15)
    powers = np.linspace(-500, 0, 5001)
    shares = np.exp(powers) / np.exp(powers).sum()
    np.testing.assert_allclose(variates.shares_from_logs(powers), shares, rtol=1e-12)


def test_normals_are_normal():
    assert stats.kstest(variates.normals(stream(0), 100_000), "norm").pvalue > 0.001


@pytest.mark.parametrize("shape", [0.01, 0.5, 1, 2.5, 1000])
def test_gammas_are_gamma(shape):
    draws = variates.log_gammas(stream(1), np.full(100_000, float(shape)))
    assert stats.kstest(draws, stats.loggamma(shape).cdf).pvalue > 0.001


def test_a_tiny_shape_does_not_underflow():
    draws = variates.log_gammas(stream(2), np.full(10_000, 1e-9))
    assert stats.kstest(-1e-9 * draws, "expon").pvalue > 0.001


def test_every_permutation_is_equally_likely():
    orders = [variates.permutation(stream(trial), 4) for trial in range(4800)]
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 24 and stats.chisquare(counts).pvalue > 0.001


def test_draws_are_pinned_to_the_last_bit():
    assert variates.normals(stream(0), 2).tolist() == [-0.8476866091804715, 1.2671686708846819]
    assert variates.log_gammas(stream(0), np.array([0.01, 3.0])).tolist() == [
        -17.09391695516981,
        -0.06553396209449895,
    ]
