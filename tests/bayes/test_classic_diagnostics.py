"""Against coda: validation/reference/coda.R makes coda.json from the same chains."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import signal, special

from glmmkit.bayes import classic_diagnostics as classic

CODA = json.loads(Path(__file__).with_name("coda.json").read_text())


@pytest.fixture(scope="module")
def draws():
    modulus = 2147483647
    uniforms = [pow(16807, step, modulus) / modulus for step in range(1, 45001)]
    noise = special.ndtri(uniforms).reshape(3, 3, 5000)
    nodes = [signal.lfilter([1], [1, -rho], noise[:, k]) for k, rho in enumerate([0, 0.9, 0.5])]
    nodes[2] += np.arange(1, 4)[:, None] / 2
    return np.stack(nodes, axis=-1)


def test_gelman_rubin(draws):
    np.testing.assert_allclose(np.transpose(classic.gelman_rubin(draws)), CODA["gelman"], rtol=1e-8)


def test_gelman_rubin_by_iteration_ends_on_the_later_half(draws):
    lengths, factor, _ = classic.gelman_rubin_by_iteration(draws)
    assert lengths[-1] == 5000
    np.testing.assert_allclose(factor[-1], classic.gelman_rubin(draws[:, 2500:])[0])


def test_geweke(draws):
    np.testing.assert_allclose(classic.geweke(draws), CODA["geweke"], rtol=1e-7)


def test_raftery_lewis(draws):
    run = classic.raftery_lewis(draws)
    assert run.burnin.tolist() == CODA["burnin"]
    assert run.total.tolist() == CODA["total"]
    assert run.independent == CODA["independent"]


@pytest.mark.parametrize("shape", [(2, 4000, 1), (1, 3, 2)])
def test_constant_or_short_chains_give_nan(shape):
    flat = np.full(shape, 0.1)
    assert np.isnan(classic.gelman_rubin(flat)).all()
    assert np.isnan(classic.geweke(flat)).all()
    assert np.isnan(classic.raftery_lewis(flat).total).all()
