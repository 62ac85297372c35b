import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal, stats

from glmmkit.bayes.diagnostics import rhat_and_ess, summarise


def varied_chains(chains, length):
    """Independent, slow, antithetic, heavy-tailed, discrete, shifted and rescaled nodes."""
    noise = np.random.default_rng(length).normal(size=(7, chains, length))
    slow, antithetic = (signal.lfilter([1], [1, -rho], noise[1]) for rho in (0.95, -0.5))
    offset = np.arange(chains)[:, None]
    nodes = [noise[0], slow, antithetic, noise[2] / noise[3], np.round(slow)]
    return np.stack([*nodes, noise[5] + 0.3 * offset, noise[6] * (1 + offset)], axis=-1)


@pytest.mark.parametrize(("chains", "length"), [(4, 1000), (2, 200), (3, 5000)])
def test_diagnostics_equal_arviz(chains, length):
    draws = varied_chains(chains, length)
    table, axes = summarise(draws), {"chain_axis": 0, "draw_axis": 1}
    expected = {
        "rhat": array_stats.rhat(draws, **axes),
        "ess": array_stats.ess(draws, **axes),
        "ess_tail": array_stats.ess(draws, method="tail", prob=0.05, **axes),
        "mc_error": array_stats.mcse(draws, **axes),
    }
    for column, values in expected.items():
        np.testing.assert_allclose(table[column], values, rtol=1e-4, err_msg=column)


def test_moments_quantiles_and_hpd():
    draws = varied_chains(4, 501)
    table, pooled = summarise(draws), draws.reshape(-1, 7)
    np.testing.assert_allclose(table["estimate"], pooled.mean(axis=0))
    np.testing.assert_allclose(table["se"], pooled.std(axis=0, ddof=1))
    np.testing.assert_allclose(table["skewness"], stats.skew(pooled))
    np.testing.assert_allclose(table["kurtosis"], stats.kurtosis(pooled))
    np.testing.assert_allclose(table["q97.5"], np.quantile(pooled, 0.975, axis=0))
    hpd = array_stats.hdi(pooled, 0.95, axis=0)
    np.testing.assert_allclose(np.c_[table["hpd_lower"], table["hpd_upper"]], hpd)


def test_constant_and_broken_nodes_leave_the_others_alone():
    draws = varied_chains(1, 400)
    draws[..., 1], draws[0, 5, 2], draws[0, 9, 3] = 0.1, np.nan, np.inf
    table = summarise(draws)
    assert (table["estimate"][1], table["se"][1], table["mc_error"][1]) == (0.1, 0, 0)
    assert np.isnan([table["rhat"][1:3], table["ess"][1:3]]).all()
    assert table["rhat"][0] == pytest.approx(1, abs=0.01)


def test_chains_stuck_at_different_values_fail():
    assert rhat_and_ess(np.repeat([[[0.0]], [[1.0]]], 100, axis=1))[0] > 2


@pytest.mark.parametrize("length", [0, 1, 2, 7])
def test_too_few_draws_give_nan(length):
    assert np.isnan(summarise(varied_chains(1, 10)[:, :length])["ess"]).all()
