import numpy as np
import pytest
from scipy import special, stats

from glmmkit.numerics import dense
from glmmkit.numerics.anderson import Anderson
from glmmkit.numerics.elementary import exp, log, log1p
from glmmkit.numerics.jit import kernel
from glmmkit.numerics.special import digammas, log_normal_cdf


@kernel
def all_three(x, positive, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = exp(x[i]), log(positive[i]), log1p(positive[i])


def test_polynomials_are_as_accurate_as_the_library():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-700, 700, 5000), rng.normal(size=5000)])
    out = np.empty((3, len(x)))
    all_three(x, np.exp(x), out)
    np.testing.assert_allclose(out, [np.exp(x), np.log(np.exp(x)), np.log1p(np.exp(x))], rtol=1e-15)


@pytest.mark.parametrize("x", [1e-3, 0.7, 11.9, 12.1, 1e6])
def test_digammas(x):
    assert digammas(x) == pytest.approx((special.digamma(x), special.zeta(2, x)), rel=1e-12)


@pytest.mark.parametrize("x", [-200.0, -30.1, -29.9, -2.0, 0.0, 3.0, 20.0])
def test_log_normal_cdf(x):
    value = special.log_ndtr(x)
    assert log_normal_cdf(x) == pytest.approx(
        (value, np.exp(stats.norm.logpdf(x) - value)), rel=1e-10
    )


@pytest.mark.parametrize("order", [1, 2, 5])
def test_jacobi_diagonalises(order):
    matrix = np.random.default_rng(order).normal(size=(order, order))
    matrix += matrix.T
    values, vectors = matrix.copy(), np.empty_like(matrix)
    dense.diagonalise(values, vectors, order)
    np.testing.assert_allclose(vectors.T @ np.diag(values.diagonal()) @ vectors, matrix, atol=1e-13)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(order), atol=1e-13)


def test_anderson_solves_a_slow_linear_iteration():
    rates, x, mixing = np.array([0.999, 0.9, -0.8]), np.zeros(3), Anderson()
    for _ in range(7):
        x = mixing.extrapolate(rates * x + 1, rates * x + 1 - x)
    np.testing.assert_allclose(x, 1 / (1 - rates), rtol=1e-4)
