import numpy as np
import pytest
from scipy import stats

import glmmkit as gk


def test_reml_fits_are_refitted_and_variances_get_the_mixture(trial):
    formulas = ["y ~ x", "y ~ x + (1 | id)", "y ~ x + (x | id)", "y ~ x + arm + (x | id)"]
    table = gk.anova(*(gk.fit(formula, trial) for formula in formulas))
    assert table.loglik.tolist() == pytest.approx(
        [gk.fit(f, trial, reml=False).loglik for f in formulas]
    )
    assert table.test.tolist()[1:] == ["mixture", "mixture", "chi-square"]
    assert table.p["3"] == pytest.approx(stats.chi2.sf(table.chi2["3"], [1, 2]).mean(), rel=1e-4)
    assert "Refitted by maximum likelihood" in repr(table)


def test_models_that_are_not_nested_get_no_test(trial):
    for small, large in [
        ("y ~ w + (1 | id)", "y ~ x + arm + (1 | id)"),
        ("y ~ (1 | rater)", "y ~ x + (1 | id)"),
    ]:
        assert gk.anova(gk.fit(small, trial), gk.fit(large, trial)).p.isna().all()


def test_different_rows_or_responses_are_refused(trial):
    frame = trial.assign(x=trial.x.mask(trial.index == 3), w=trial.w.mask(trial.index == 5))
    with pytest.raises(gk.InputError, match="different rows"):
        gk.anova(gk.fit("y ~ x", frame), gk.fit("y ~ w", frame))
    with pytest.raises(gk.InputError, match="different responses"):
        gk.anova(gk.fit("w ~ x", trial), gk.fit("log(w) ~ x", trial))


def test_count_models_are_ranked_on_the_same_rows(trial):
    frame = trial.assign(id=trial.id.mask(trial.index < 4))
    table = gk.rank_counts("inflated ~ x + (1 | id)", frame)
    assert (len(table), table.index[0]) == (8, "ZIP mixed")
    alone = gk.fit("inflated ~ x", frame.dropna(), family="negbin", zi="~ 1")
    assert table.loglik["ZINB"] == pytest.approx(alone.loglik)


def test_checks_find_excess_zeros_and_pass_a_true_model(trial):
    wrong = gk.fit("inflated ~ x + (1 | id)", trial, family="poisson").check()
    assert (wrong.p[["dispersion", "zeros"]] < 0.01).all()
    right = gk.fit("inflated ~ x + (1 | id)", trial, family="poisson", zi="~ 1").check()
    assert (right.p > 0.05).all()
    assert right.expected["dispersion"] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("group", ["id", "row"])
def test_the_planted_group_is_the_most_influential(trial, group):
    frame = trial.assign(row=range(len(trial)))
    level = frame[group][frame.x.idxmax()]
    frame["y"] += 9 * frame.x * (frame[group] == level)
    first = gk.fit("y ~ x + (1 | id)", frame).influence(group).iloc[0]
    assert (first.name, first.most_moved) == (str(level), "x")
    assert first.without == pytest.approx(
        gk.fit("y ~ x + (1 | id)", frame[frame[group] != level]).params["x"]
    )


def test_a_variance_that_fixed_effects_absorb_is_called_undetermined(trial):
    fit = gk.fit("y ~ id + (1 | id)", trial)
    notes = " ".join(fit.notes)
    assert fit.intervals(names="sd").upper.item() == np.inf
    assert "do not determine sd((Intercept)|id)" in notes
    assert "no such variation" not in notes


def test_a_gibbs_fit_agrees_with_the_likelihood(trial):
    formula, options = "y ~ arm + x + (1 | id)", {"method": "gibbs", "draws": 500, "seed": 1}
    sampled, fitted = gk.fit(formula, trial, **options), gk.fit(formula, trial)
    for ask in (
        lambda f: f.means("arm"),
        lambda f: f.predictions(trial[:9], interval="prediction"),
    ):
        ours, theirs = ask(sampled), ask(fitted)
        assert np.abs((ours.upper - theirs.upper) / theirs.se).max() < 0.3
    table = gk.anova(sampled, gk.fit("y ~ arm + x", trial, **options))
    assert table.delta["2"] > 2 * table.delta_se["2"]
    # With no random effects and weak priors, DIC and WAIC are close to AIC.
    aic = gk.fit("y ~ arm + x", trial, reml=False).aic
    assert table.loc["2", ["dic", "waic", "loo"]].tolist() == pytest.approx([aic] * 3, abs=1.5)
