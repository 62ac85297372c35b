"""Formula models: against long JAGS runs, closed forms, and the invariances that priors promise."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from glmmkit.bayes.formula.covariance import COVARIANCE, beta_shape
from glmmkit.bayes.gibbs import fit_gibbs
from glmmkit.data.examples import load_example
from glmmkit.errors import InputError
from glmmkit.model.model import Model
from tests.bayes.engine.support import assert_follows
from validation.suites import JAGS_MODELS as MODELS

JAGS = json.loads((Path(__file__).parents[3] / "validation/jags/formulas.json").read_text())


def fitted(formula, frame, draws=3000, prior=None, sampler="auto", **options):
    design = Model(formula, frame, **options).design
    return fit_gibbs(design, draws=draws, seed=1, prior=prior, sampler=sampler)


def assert_agree(one, other, scale=1.0, rows=slice(None)):
    error = np.hypot(one.columns["mc_error"], other.columns["mc_error"] / scale)
    assert (np.abs(one.values() - other.values() / scale) < 4.5 * error)[rows].all()


@pytest.mark.parametrize("name", MODELS)
def test_matches_jags(name):
    formula, options = MODELS[name]
    fit = fitted(formula, load_example(name), 10_000, **options)
    jags = {column: np.array(values) for column, values in JAGS[name].items()}
    both = np.sqrt(1 / jags["ess"] + 1 / np.minimum(fit.columns["ess"], fit.columns["ess_tail"]))
    assert fit.status == "converged"
    assert (np.abs(fit.values() - jags["mean"]) < 4 * jags["sd"] * both).all()
    for column, level in [("q10", 0.1), ("q90", 0.9)]:
        assert (np.abs((fit.draws < jags[column]).mean(axis=(0, 1)) - level) < 4 * 0.3 * both).all()


def test_plain_ars_gives_the_same_posterior():
    (formula, options), frame = MODELS["seeds"], load_example("seeds")
    plain = fitted(formula, frame, sampler="ars", **options)
    assert {name for _, name, _ in plain.samplers} == {"adaptive rejection", "slice"}
    assert_agree(plain, fitted(formula, frame, **options))


def test_heavily_crossed_effects_move_by_plates(monkeypatch):
    formula, frame = MODELS["penicillin"][0], load_example("penicillin")
    exact = fitted(formula, frame)
    monkeypatch.setattr("glmmkit.bayes.samplers.blocks.block.BlockSampler._affordable", 280.0)
    by_plates = fitted(formula, frame)
    assert by_plates.samplers[0][1] == "Gaussian block, by plates"
    assert_agree(exact, by_plates)


def test_weighted_regression_has_its_closed_form():
    rng = np.random.default_rng(1)
    frame = {
        "x": rng.normal(size=8),
        "y": rng.normal(size=8),
        "w": rng.uniform(1, 9, 8),
        "f": [1, 2] * 4,
    }
    prior = ["fixed=flat", "sigma=precision_gamma(2, 3)"]
    fit = fitted("y ~ x", frame, 10_000, prior, weights="w", frequencies="f")
    root = np.sqrt(frame["w"] * frame["f"])
    columns = np.column_stack([root, root * frame["x"]])
    beta, (squares,), *_ = np.linalg.lstsq(columns, root * frame["y"])
    shape, rate = 2 + (12 - 2) / 2, 3 + squares / 2
    scale = np.sqrt(rate / shape * np.linalg.inv(columns.T @ columns)[1, 1])
    assert_follows(fit.draws[..., 1], stats.t(2 * shape, beta[1], scale).cdf)
    assert_follows(fit.draws[..., 2] ** -2, stats.gamma(shape, scale=1 / rate).cdf)


def test_units_and_location_do_not_matter():
    frame, formula = load_example("sleepstudy"), MODELS["sleepstudy"][0]
    moved = frame.assign(Reaction=frame.Reaction * 1e-6 + 5, Days=frame.Days * 1e3 + 1e7)
    scale = np.array([1, 1e-9, 1, 1e-9, 1, 1e-6])
    assert_agree(fitted(formula, frame), fitted(formula, moved), scale, rows=[1, 3, 5])


def test_priors_by_name_are_on_the_tables_parameters():
    prior = {"Days": "normal(3, 0.01)", "sd(Days|Subject)": "uniform(20, 21)", "cor": "lkj(5000)"}
    fit = fitted(MODELS["sleepstudy"][0], load_example("sleepstudy"), prior=prior)
    assert_follows(fit.draws[..., 1], stats.norm(3, 0.01).cdf)
    assert 20 < fit.values()[3] < 21 and abs(fit.values()[4]) < 0.01
    assert fit.priors["Days"] == "normal(3, 0.01)"


def test_effects_are_on_the_scale_of_the_data():
    frame = load_example("sleepstudy")
    fit = fitted(MODELS["sleepstudy"][0], frame)
    own = [
        np.polyfit(g.Days, g.Reaction, 1)[::-1] for _, g in frame.groupby("Subject", observed=True)
    ]
    middle = (fit.effects()[0].estimate + fit.coefficients) @ [1, 4.5]
    assert np.polyfit(np.array(own) @ [1, 4.5], middle, 1)[0] == pytest.approx(0.955, abs=0.03)


def test_partial_correlations_give_lkj():
    """Under LKJ(η) every correlation of k effects is beta(η - 1 + k/2, same) on (-1, 1)."""
    rng, out, last = np.random.default_rng(1), np.empty((4, 4)), []
    shapes = [beta_shape(1.5, 4, j) for i in range(4) for j in range(i)]
    for partial in 2 * rng.beta(shapes, shapes, (4000, 6)) - 1:
        COVARIANCE.compute(out, np.array([1.0, 2, 3, 4]), partial)
        last.append(out[2, 3] / 12)
    assert stats.kstest(last, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("fixed=flat", r"posterior of arm\[b\] is improper"),
        ("sd=flat", "improper"),
        ("fixd=normal(0, 1)", "did you mean 'fixed'"),
        ("fixed=normal(0)", r"as in normal\(mean, sd\)"),
        ("fixed=normal(0, -1)", "sd must be positive"),
        ("sd=lkj(2)", "lkj is for correlations"),
        ("normal(0, 1)", "say what the prior"),
    ],
)
def test_bad_priors(prior, message):
    frame = {"y": [0, 1, 1, 0, 0, 0, 0, 0], "arm": list("aaaabbbb"), "g": [1, 2, 3, 4] * 2}
    with pytest.raises(InputError, match=message):
        fitted("y ~ arm + (1 | g)", frame, prior=[prior], family="binomial")
