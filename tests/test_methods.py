"""Every family by every method that applies: the methods must agree."""

import pickle

import numpy as np
import pytest

import glmmkit as gk
from glmmkit.methods import methods_for
from glmmkit.model.families import FAMILIES

CASES = [(family, None) for family in FAMILIES]
CASES += [(family, "~ 1") for family in FAMILIES if family.discrete and not family.size_means]


def simulated(family, zi, terms):
    rng, g = np.random.default_rng(7), np.repeat(np.arange(50), 10)
    x, offset = rng.normal(size=500), rng.uniform(-0.3, 0.3, 500)
    eta = 0.2 + bool(zi) + 0.4 * x + offset + 0.6 * rng.normal(size=50)[g] * bool(terms)
    y = family.draw(rng, eta, np.ones(500), 0.4) * (rng.random(500) > 0.3 * bool(zi))
    data = {"y": y, "x": x, "o": offset, "g": g}
    return gk.Model(f"y ~ x + offset(o) {terms}", data, family.name, family.link, zi=zi)


@pytest.mark.parametrize("terms", ["", "+ (1 | g)"], ids=["fixed", "mixed"])
@pytest.mark.parametrize(
    ("family", "zi"), CASES, ids=[f"{f.name}-{f.link}-{zi}" for f, zi in CASES]
)
def test_the_methods_agree(family, zi, terms):
    model = simulated(family, zi, terms)
    reference = gk.fit(model, reml=False).table
    assert abs(reference.estimate["x"] - 0.4) < 3.5 * reference.se["x"]
    for method in methods_for(model.design)[1:]:
        fit = gk.fit(model, method=method, reml=False, seed=1)
        table = fit.table
        assert (fit.status, list(table.index)) == ("converged", list(reference.index))
        allowed = {"em": 1e-4 * table.se, "gibbs": 0.5 * table.se}.get(method)
        allowed = 4 * table.mc_error + 2e-4 * table.se if allowed is None else allowed
        assert (abs(table.estimate - reference.estimate) < allowed).all(), method
        np.testing.assert_allclose(table.se, reference.se, rtol=0.25 if method == "gibbs" else 0.02)


@pytest.mark.parametrize("method", ["fisher", "em", "mcem", "gibbs"])
def test_a_seed_repeats_and_a_fit_pickles(method):
    first, again = (
        gk.fit("Yield ~ (1 | Batch)", "example:dyestuff", method=method, seed=3) for _ in "ab"
    )
    restored = pickle.loads(pickle.dumps(again))
    assert restored.to_dict() == first.to_dict()
    assert restored.random_effects.equals(first.random_effects)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "fischer"}, "did you mean 'fisher'"),
        ({"method": "em"}, "use fisher, mcem, gibbs"),
        ({"reml": True}, "REML is for Gaussian"),
        ({"prior": ["sd=half_normal(1)"]}, "uses no prior"),
        ({"quadrature": 0}, "auto or a number"),
        ({"quadrature": 1000}, "past the limit"),
        ({"drws": 10}, "did you mean 'draws'"),
        ({"seed": -1}, "whole number"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gk.InputError, match=message):
        gk.fit("y ~ trt + (1 | subject)", "example:epil", family="poisson", **options)
