"""A quick sample of `python -m validation.likelihood` and `python -m validation.integration`."""

import copy

import numpy as np
import pytest

from glmmkit.model.model import Model
from validation.agreement import check, report
from validation.cases import all_cases, read_json
from validation.integration import integrate
from validation.trapezoid import Marginal

REFERENCES = read_json("reference/likelihood.json") | read_json("reference/integration.json")
QUICK = """
    sleepstudy-reml sleepstudy-independent-ml Dyestuff2-reml Penicillin-reml Pastes-ml Early-ml
    Oxboys-reml Pixel-reml ChickWeight-weighted-reml Gcsemv-ml whiteside-reml
    cbpp-laplace cbpp-cloglog-laplace cbpp-probit-quadrature25 cbpp-zi-exact seeds-exact
    toenail-quadrature25 toenail-exact salamander-laplace UCBAdmissions-random-laplace
    Contraception-slope-exact guPrenat-exact epil-exact epil-slope-laplace grouseticks-laplace
    Salamanders-zinb-laplace Owls-zip-laplace hearts-negbin-exact Wafer-laplace
    bioChemists-zip-ml bioChemists-zinb-ml quine-ml ships-ml budworm-ml leuk-ml
""".split()  # noqa: SIM905


def test_every_case_has_its_figures():
    assert set(REFERENCES) == set(all_cases())


@pytest.mark.parametrize(
    ("name", "method"), [(name, method) for name in QUICK for method in all_cases()[name].methods]
)
def test_the_fit_agrees_with_its_reference(name, method):
    assert check(all_cases()[name], method, REFERENCES[name]).misses == []


def test_a_small_difference_is_a_miss(capsys):
    case = all_cases()["cbpp-laplace"]
    moved = copy.deepcopy(REFERENCES[case.name])
    moved["loglik"] += 2e-4
    moved["estimate"]["period2"] += 2e-3 * moved["se"]["period2"]
    moved["se"]["period3"] *= 1.002
    assert report([case], {case.name: moved}) == 1
    assert "MISS: log-likelihood, period2, SE of period3" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["cbpp", "cbpp-probit", "cbpp-cloglog", "epil"])
def test_the_trapezoid_rule_finds_what_glmer_does_where_25_nodes_suffice(name):
    found = integrate(all_cases()[f"{name}-exact"])
    for figures in (REFERENCES[f"{name}-quadrature25"], REFERENCES[f"{name}-exact"]):
        assert found["loglik"] == pytest.approx(figures["loglik"], abs=1e-7)
        assert found["estimate"] == pytest.approx(figures["estimate"], abs=1e-6)
        assert found["se"] == pytest.approx(figures["se"], rel=1e-5)


def test_a_nested_integral_with_one_variance_at_zero_is_the_other_factors():
    frame = all_cases()["Mmmec-laplace"].frame

    def loglik(terms, *sds):
        model = Model(f"deaths ~ offset(log(expected)) + {terms}", frame, "poisson")
        return Marginal(model.design, 0.2)(np.array([-0.1, *sds]))[0]

    both = "(1 | region) + (1 | nation)"
    assert loglik(both, 0.3, 0.0) == pytest.approx(loglik("(1 | region)", 0.3), abs=1e-8)
    assert loglik(both, 0.0, 0.3) == pytest.approx(loglik("(1 | nation)", 0.3), abs=1e-8)
