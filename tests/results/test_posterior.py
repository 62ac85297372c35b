import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmmkit as gk
from glmmkit import progress

MODEL = "model { for (i in 1:3) { y[i] ~ dnorm(mu[i], 1) mu[i] ~ dnorm(0, 1) S[2, i] <- -mu[i] } }"
Y = np.array([-1.0, 0.5, 3.0])


def run(**options):
    return gk.bugs(MODEL, {"y": Y}, monitor="mu, S[2,3]", **{"seed": 1, "chains": 2} | options)


@pytest.fixture(scope="module")
def posterior():
    return run(draws=20_000, pointwise=True)


def test_criteria_have_their_closed_forms(posterior):
    """Each mu is N(y / 2, 1 / 2), and without its own y it would be N(0, 1)."""
    assert posterior.deviance.dhat == pytest.approx(-2 * stats.norm.logpdf(Y / 2).sum(), abs=0.04)
    assert posterior.pd == pytest.approx(1.5, abs=0.04)
    assert posterior.deviance.pv == pytest.approx(np.sum(0.25 + Y**2 / 4), rel=0.04)
    assert posterior.waic().penalty == pytest.approx(np.sum(0.125 + Y**2 / 8), rel=0.04)
    alone = -2 * stats.norm.logpdf(Y, 0, np.sqrt(2))
    np.testing.assert_allclose(posterior.loo().pointwise, alone, rtol=0.03)


def test_draws_by_element_and_by_array(posterior):
    draws = posterior.draws
    np.testing.assert_array_equal(draws["S[2, 3]"], -draws["mu"][:, :, 2])
    assert draws["S"].shape == (2, 20_000, 2, 3)
    first_is_less = stats.norm.cdf((Y[1] - Y[0]) / 2)
    ranks = draws.only("mu[1]", "mu[2]").ranks()
    assert ranks["mu[2]"].mean() == pytest.approx(1 + first_is_less, abs=0.01)
    with pytest.raises(KeyError, match="did you mean 'mu'"):
        draws["Mu"]


def test_extending_and_streaming_give_the_draws_of_one_run(tmp_path):
    whole, extended = run(draws=300, thin=2), run(draws=100, thin=2, stream=tmp_path / "draws")
    assert len(extended.table) == 5
    pd.testing.assert_frame_equal(extended.extend(200).table, whole.table)
    assert extended.draws.iterations == range(1002, 1601, 2)


def test_an_interrupted_run_keeps_its_draws():
    def interrupt(stage, done, total):
        if stage == "sampling":
            raise KeyboardInterrupt

    with progress.listening(interrupt):
        posterior = run(draws=10_000_000)
    assert 0 < len(posterior.draws.iterations) < 10_000_000
    assert "Interrupted" in posterior.notes[-1]


def test_pickling(posterior):
    copy = pickle.loads(pickle.dumps(posterior))
    assert copy.to_dict() == posterior.to_dict()
    with pytest.raises(gk.InputError, match="pickled"):
        copy.extend(1)


def test_exported_files_hold_the_draws(tmp_path):
    draws = run(draws=50, thin=3).draws
    index, _, second = draws.write_coda(tmp_path / "CODA")
    name, first, last = index.read_text().splitlines()[3].split("\t")
    lines = np.loadtxt(second)[int(first) - 1 : int(last)]
    np.testing.assert_array_equal(lines, np.c_[1003:1151:3, draws[name][1]])
    for read, file in ((pd.read_csv, "d.csv"), (gk.read_table, "d.xlsx")):
        frame = read(draws.write(tmp_path / file))
        np.testing.assert_allclose(frame[frame[".chain"] == 2]["S[2,3]"], draws["S[2,3]"][1])
    with pytest.raises(gk.InputError, match="already exists"):
        draws.write_coda(tmp_path / "CODA")


def test_arviz_tree(posterior):
    tree = posterior.to_arviz()
    np.testing.assert_array_equal(tree["posterior"]["mu"].sel(mu_dim_0=3), posterior.draws["mu[3]"])
    assert tree["log_likelihood"]["observed"].shape == (2, 20_000, 3)
