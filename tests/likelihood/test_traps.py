"""Situations in which other software misleads."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import glmmkit as gk

LIKELIHOOD_METHODS = ["fisher", "em", "mcem"]


@pytest.mark.parametrize("method", LIKELIHOOD_METHODS)
def test_a_zero_variance_is_exactly_zero_with_least_squares_coefficients(method):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(12), 5)
    x, noise = rng.normal(size=(2, 60))
    y = 1 + x + noise - 0.9 * (np.bincount(g, noise) / 5)[g]
    fit = gk.fit("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, method=method, seed=1)
    assert (fit.status, fit.table.estimate["sd((Intercept)|g)"]) == ("boundary", 0)
    np.testing.assert_allclose(fit.params, np.polyfit(x, y, 1)[::-1], rtol=1e-5)
    assert not fit.random_effects.estimate.any()


@pytest.mark.parametrize(("scale", "origin"), [(1e-6, 0), (1e9, 0), (1, 1e8), (86400, 1.7e9)])
@pytest.mark.parametrize(("response", "family"), [("normal", "gaussian"), ("count", "poisson")])
def test_units_never_matter(unbalanced, response, family, scale, origin):
    formula = f"{response} ~ x + (x | g)"
    plain = gk.fit(formula, unbalanced, family=family, reml=False)
    moved = gk.fit(
        formula, unbalanced.assign(x=unbalanced.x * scale + origin), family=family, reml=False
    )
    assert (moved.status, moved.loglik) == (plain.status, pytest.approx(plain.loglik, abs=1e-6))
    slopes = ["x", "sd(x|g)"], ["estimate", "se"]
    np.testing.assert_allclose(moved.table.loc[slopes] * scale, plain.table.loc[slopes], rtol=1e-4)


def test_binary_pairs_give_the_conditional_estimate():
    pairs = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [42, 8, 18, 32], axis=0)
    data = {"y": pairs.ravel(), "after": np.tile([0, 1], 100), "pair": np.repeat(np.arange(100), 2)}
    fit = gk.fit("y ~ after + (1 | pair)", data, family="binomial")
    assert fit.params["after"] == pytest.approx(np.log(8 / 18), abs=1e-4)
    assert fit.bse["after"] == pytest.approx(np.sqrt(1 / 8 + 1 / 18), rel=1e-3)


@pytest.mark.parametrize("method", ["fisher", "mcem"])
@pytest.mark.parametrize("terms", ["", "+ (1 | g)"])
def test_an_arm_of_zeros_is_separated(terms, method):
    counts = np.tile([1, 2, 2, 3], 5)
    data = {
        "y": np.append(counts, np.zeros(20)),
        "arm": np.repeat(["a", "b"], 20),
        "g": np.arange(40) // 4,
    }
    fit = gk.fit(f"y ~ arm {terms}", data, family="poisson", method=method, seed=1)
    row = fit.table.loc["arm[b]"]
    assert (fit.status, row.estimate, row.lower) == ("separated", -np.inf, -np.inf)
    assert "arm[b] (20 rows, all zero)" in " ".join(fit.notes)
    assert fit.bse["(Intercept)"] == pytest.approx(40**-0.5, rel=1e-3)
    if not terms:  # the profile deviance is 2 · 40 · log(1 + rate ratio)
        assert row.p == pytest.approx(stats.chi2.sf(80 * np.log(2), 1), rel=1e-4)
        assert row.upper == pytest.approx(np.log(np.expm1(stats.chi2.ppf(0.95, 1) / 80)), abs=1e-4)


def test_a_variance_that_grows_without_limit_is_separated():
    g = np.repeat(np.arange(12), 4)
    fit = gk.fit("y ~ 1 + (1 | g)", {"y": g % 2, "g": g}, family="binomial")
    assert fit.status == "separated"
    assert fit.bse.isna().all()


@pytest.mark.parametrize("method", ["fisher", "mcem"])
@pytest.mark.parametrize("extra", [{"family": "negbin"}, {"family": "poisson", "zi": "~ 1"}])
def test_underdispersed_counts_fall_back_to_poisson(extra, method):
    rng, g = np.random.default_rng(4), np.repeat(np.arange(15), 8)
    data = {
        "y": rng.binomial(8, stats.logistic.cdf(rng.normal(size=15)))[g] + np.arange(120) % 2,
        "g": g,
    }
    fit = gk.fit("y ~ 1 + (1 | g)", data, method=method, seed=1, **extra)
    poisson = gk.fit("y ~ 1 + (1 | g)", data, family="poisson")
    assert fit.status == "boundary"
    assert np.isinf(fit.table.estimate.get("theta", fit.table.estimate.get("zi~(Intercept)")))
    assert fit.loglik == pytest.approx(poisson.loglik, abs=1e-4 + 4 * fit.estimates.loglik_error)
    np.testing.assert_allclose(
        fit.table.se[poisson.table.index], poisson.table.se, rtol=0.02 if method == "mcem" else 1e-3
    )


def test_zero_inflated_em_agrees_with_newton_and_with_a_general_optimiser():
    data = gk.load_example("biochemists")
    model = gk.Model("art ~ ment", data, "poisson", zi="~ ment")
    y, x = data.art.to_numpy(), data.ment.to_numpy()

    def loss(b):
        chance, count = (
            stats.logistic.cdf(b[2] + b[3] * x),
            stats.poisson.pmf(y, np.exp(b[0] + b[1] * x)),
        )
        return -np.log(chance * (y == 0) + (1 - chance) * count).sum()

    best = optimize.minimize(
        loss,
        np.zeros(4),
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-10, "maxfev": 5000},
    )
    for options in ({}, {"method": "em"}, {"method": "em", "accelerate": False}):
        fit = gk.fit(model, **options)
        assert (fit.status, fit.loglik) == ("converged", pytest.approx(-best.fun, abs=1e-7))
        np.testing.assert_allclose(fit.params, best.x, atol=1e-4)


def test_accelerated_em_reaches_a_singular_covariance_that_textbook_em_does_not(unbalanced):
    model = gk.Model("normal ~ x + (x + w | g)", unbalanced)
    scoring, em = gk.fit(model), gk.fit(model, method="em")
    textbook = gk.fit(model, method="em", accelerate=False, max_iterations=2000)
    assert (scoring.status, em.status, textbook.status) == ("boundary", "boundary", "not_converged")
    assert em.loglik == pytest.approx(scoring.loglik, abs=1e-7)
    assert em.iterations < 300


@pytest.mark.parametrize(("response", "family"), [("normal", "gaussian"), ("count", "negbin")])
def test_frequencies_are_repeated_rows(unbalanced, response, family):
    formula = f"{response} ~ x + (1 | g)"
    weighted = gk.fit(formula, unbalanced, family=family, frequencies="copies")
    repeated = gk.fit(
        formula, unbalanced.loc[unbalanced.index.repeat(unbalanced.copies)], family=family
    )
    assert (weighted.loglik, weighted.bic) == pytest.approx(
        (repeated.loglik, repeated.bic), abs=1e-6
    )
    pd.testing.assert_frame_equal(weighted.table, repeated.table, rtol=1e-4, atol=1e-6)


def test_a_covariance_that_the_data_cannot_tell_has_no_standard_error(unbalanced):
    fit = gk.fit("normal ~ x + (arm | g)", unbalanced.assign(arm=unbalanced.g % 2))
    assert fit.table.se.isna()["sd(arm|g)"]
    assert fit.bse.notna().all()
    assert "do not determine" in " ".join(fit.notes)


@pytest.mark.parametrize("seed", range(12))
def test_a_grouping_that_the_fixed_effects_absorb_does_not_upset_the_rest(seed):
    data = gk.load_example("sleepstudy").sample(frac=0.8, random_state=seed)
    plain = gk.fit("Reaction ~ factor(Subject) + (1 | Days)", data)
    fit = gk.fit("Reaction ~ factor(Subject) + (1 | Subject) + (1 | Days)", data)
    assert (fit.status, fit.loglik) == ("boundary", pytest.approx(plain.loglik, abs=1e-6))
