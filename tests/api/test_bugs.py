import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmmkit as gk
from glmmkit.bayes.examples import example_files

MYELOMA = Path(__file__).parents[3] / "shared" / "data" / "myeloma.csv"
MEAN = "model {\n for (i in 1:N) {\n y[i] ~ dnorm(mu, 1) }\n mu ~ dnorm(0, 1.0E-6) }"
DATA = {"y": [1.0, 2.0, 4.5], "N": 3}


def test_declarations_and_text_are_one_model():
    m = gk.Declarations()
    with m.plate("i", m.N) as i:
        m.y[i] = m.dnorm(m.mu, 1)
    m.mu = m.dnorm(0, 1e-6)
    declared, written = (gk.bugs(model, DATA, seed=3).draws["mu"] for model in (m, MEAN))
    np.testing.assert_array_equal(declared, written)
    assert stats.kstest(declared.ravel(), stats.norm(2.5, 3**-0.5).cdf).pvalue > 0.001


def test_a_users_distribution_works_in_text_and_in_declarations():
    @gk.distribution(lower=0)
    def drayleigh(x, rate):
        return math.log(2 * rate * x) - rate * x * x

    m = gk.Declarations([drayleigh])
    with m.plate("i", m.N) as i:
        m.y[i] = m.drayleigh(m.rate)
    m.rate = m.dgamma(2, 1)
    exact = stats.gamma(2 + 3, scale=1 / (1 + np.square(DATA["y"]).sum()))
    for model, own in ((m, []), (str(m), [drayleigh])):
        rates = gk.bugs(model, DATA, distributions=own, thin=5, seed=1).draws["rate"]
        assert stats.kstest(rates.ravel(), exact.cdf).pvalue > 0.001


@pytest.mark.skipif(not MYELOMA.exists(), reason="the myeloma data are not bundled")
def test_breslows_likelihood_written_by_the_user():
    """Under a flat prior, importance sampling gives LogBUN mean 1.765 and SD 0.658."""

    @gk.distribution(ranks={"died": 1, "eta": 1, "time": 1})
    def breslow(died, eta, time):
        total, at_risk, entered = 0.0, 0.0, 0  # the longest times come first
        for i in range(len(time)):
            while entered < len(time) and time[entered] >= time[i]:
                at_risk += math.exp(eta[entered])
                entered += 1
            total += died[i] * (eta[i] - math.log(at_risk))
        return total

    frame = pd.read_csv(MYELOMA).sort_values("Time", ascending=False)
    x = frame.drop(columns=["Time", "VStatus"])
    model = """model {
        for (k in 1:9) { beta[k] ~ dflat() }
        for (i in 1:65) { eta[i] <- inprod(x[i, ], beta[]) }
        died[1:65] ~ breslow(eta[], time[])
    }"""
    data = {"x": x - x.mean(), "died": frame.VStatus, "time": frame.Time}
    table = gk.bugs(model, data, distributions=[breslow], draws=3000, seed=1).table[:9]
    assert table.estimate["beta[1]"] == pytest.approx(1.765, abs=3.5 * table.mc_error["beta[1]"])
    assert table.se["beta[1]"] == pytest.approx(0.658, rel=0.04)
    assert table.index[table.hpd_lower * table.hpd_upper > 0].tolist() == ["beta[1]"]


def test_a_vague_gamma_prior_is_run_as_written_and_noted_only_if_it_matters():
    model, data = example_files("schools")
    text = model.read_text().replace("tau ~ dunif(0, 100)", "tau <- 1 / sqrt(precision)")
    text = text.replace("precision <- pow(tau, -2)", "precision ~ dgamma(0.001, 0.001)")
    posterior = gk.bugs(text, data, monitor="tau", draws=10_000, seed=1)
    assert posterior.table.index.tolist() == ["tau", "deviance"]
    assert posterior.table.q50["tau"] == pytest.approx(0.59, rel=0.15)
    assert "line 10: the dgamma(0.001, 0.001) prior drives the result" in posterior.notes[0]
    informed = MEAN.replace("(mu, 1) }", "(mu, tau) } tau ~ dgamma(0.001, 0.001)")
    y = np.random.default_rng(0).normal(size=50)
    assert gk.bugs(informed, {"y": y, "N": 50}, seed=1).notes == []


@pytest.mark.parametrize(
    ("inits", "chains"),
    [
        (None, 4),
        ({"mu": 9}, 4),
        (["list(mu=1)", {"mu": 2}], 2),
        (lambda chain, _: {"mu": chain}, 4),
    ],
)
def test_forms_of_initial_values(inits, chains):
    assert gk.bugs(MEAN, DATA, inits, draws=10).draws["mu"].shape == (chains, 10)


def test_an_unused_initial_value_is_noted():
    assert "did you mean 'mu'" in gk.bugs(MEAN, DATA, {"Mu": 1}, draws=10).notes[0]


def test_a_data_block_simulates_the_data_once():
    model = "data { for (i in 1:N) { y[i] ~ dnorm(truth, 1) } }" + MEAN
    first, again, other = (
        gk.bugs(model, {"N": 400, "truth": 7}, monitor="mu, y", draws=500, seed=seed)
        for seed in (1, 1, 2)
    )
    y = first.draws["y"][0, 0]
    assert stats.kstest(y, stats.norm(7).cdf).pvalue > 0.001
    assert first.table.estimate["mu"] == pytest.approx(y.mean(), abs=0.005)
    assert again.table.estimate["y[1]"] == y[0] != other.table.estimate["y[1]"]


def test_default_monitors_are_the_unknowns_and_what_is_derived_from_them():
    model = """model { for (i in 1:99) { b[i] ~ dnorm(m, 1) } m <- 2 * a a ~ dnorm(0, 1)
        y ~ dnorm(a, 1) odds <- exp(a) fixed <- 3 }"""
    posterior = gk.bugs(model, {"y": 1}, draws=10)
    assert list(posterior.draws) == ["a", "odds", "deviance"]
    assert "only when named: b" in posterior.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": {"Y": [1, 2, 3], "N": 3}}, "line 3: .*'Y'.*'y'"),
        ({"data": {"response": [1, 2, 3], "N": 3}}, "does not use response.*none .* is observed"),
        ({"data": {"y": [1, 2], "N": 3}}, "line 3: the index of y is 3"),
        ({"data": {"y": [1, 2, 3]}}, "line 3.*'N'"),
        ({"data": DATA, "monitor": "nu"}, "'nu'"),
        ({"data": DATA, "inits": {"mu": [1, 2]}}, "initial values of mu have size 2"),
        ({"data": DATA, "chains": 0}, "chains"),
        ({"data": DATA, "dialect": "stan"}, "dialect"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(gk.InputError, match=message):
        gk.bugs(MEAN, **arguments)
