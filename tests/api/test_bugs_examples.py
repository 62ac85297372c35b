"""The bundled models, against numerical integration and under plain single-site ARS."""

import numpy as np
import pytest
from scipy import integrate, stats

import glmmkit as gk
from glmmkit.bayes.examples import BUGS_EXAMPLES, example_files
from glmmkit.bayes.language.values import read_data


def schools_by_quadrature():
    """On a grid of tau: its distribution function, and the posterior means of mu and theta."""
    data = read_data(example_files("schools")[1]).values
    y, se, tau = data["estimate"], data["se"], np.linspace(0, 100, 20_001)
    weights = 1 / (se**2 + tau[:, None] ** 2)
    precision = weights.sum(axis=1) + 1e-6
    mu = weights @ y / precision
    density = np.sqrt(weights.prod(axis=1) / precision)
    density *= np.exp((precision * mu**2 - weights @ y**2) / 2)
    density /= integrate.trapezoid(density, tau)
    theta = y + se**2 * weights * (mu[:, None] - y)
    means = integrate.trapezoid(density[:, None] * np.c_[mu, tau, theta], tau, axis=0)
    return tau, integrate.cumulative_trapezoid(density, tau, initial=0), means


def test_eight_schools_equals_quadrature():
    tau, cdf, means = schools_by_quadrature()
    posterior = gk.bugs("example:schools", draws=20_000, seed=1)
    table = posterior.table.drop("deviance")
    assert np.abs((table.estimate - means) / table.mc_error).max() < 3.5
    thinned = posterior.draws["tau"][:, ::5].ravel()
    assert stats.kstest(thinned, lambda x: np.interp(x, tau, cdf)).pvalue > 0.001


def test_regression_equals_least_squares():
    """Flat priors on the coefficients and on sigma give t distributions on n - 3 degrees."""
    data = read_data(example_files("regression")[1]).values
    line, n = stats.linregress(data["body"], data["heart"]), data["cats"]
    exact = stats.t(n - 3, line.slope, line.stderr * np.sqrt((n - 2) / (n - 3)))
    slopes = gk.bugs("example:regression", draws=5000, seed=1).draws["slope"]
    assert stats.kstest(slopes.ravel(), exact.cdf).pvalue > 0.001


@pytest.mark.parametrize("name", BUGS_EXAMPLES)
def test_single_site_ars_gives_the_same_posterior(name):
    fast = gk.bugs(f"example:{name}", seed=1)
    plain = gk.bugs(f"example:{name}", sampler="ars", draws=4000, thin=10, seed=2)
    assert (fast.status, plain.status) == ("converged", "converged")
    assert plain.samplers.sampler.str.contains("ARS|rejection").any()
    assert not plain.samplers.sampler.str.contains("block|collapsed").any()
    a, b = fast.table, plain.table
    assert (np.abs(a.estimate - b.estimate) / np.hypot(a.mc_error, b.mc_error)).max() < 4
    np.testing.assert_allclose(a.q75 - a.q25, b.q75 - b.q25, rtol=0.15)
