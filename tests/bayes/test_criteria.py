"""A normal mean with unit variance and a flat prior, for which each criterion has a closed form."""

import numpy as np
import pytest
from scipy import stats

from glmmkit.bayes import criteria

N = 12
Y = np.random.default_rng(3).normal(size=N)
MEANS = np.random.default_rng(4).normal(Y.mean(), N**-0.5, size=(4, 10_000, 1))
LOG_LIKELIHOOD = stats.norm.logpdf(Y, MEANS)


def test_both_rules_count_one_parameter():
    at_mean = -2 * stats.norm.logpdf(Y, Y.mean()).sum()
    found = criteria.dic(-2 * LOG_LIKELIHOOD.sum(axis=2), at_mean)
    assert (found.pd, found.pv) == pytest.approx((1, 1), abs=0.06)
    assert (found.dic, found.dic_pv) == pytest.approx((at_mean + 2, at_mean + 2), abs=0.09)


def test_waic():
    fitted = stats.norm.logpdf(Y, Y.mean(), np.sqrt(1 + 1 / N))
    penalties = (Y - Y.mean()) ** 2 / N + 0.5 / N**2
    found = criteria.waic(LOG_LIKELIHOOD)
    np.testing.assert_allclose(found.pointwise, -2 * (fitted - penalties), rtol=0.005)
    assert found.penalty == pytest.approx(penalties.sum(), rel=0.03)


def test_loo_equals_refitting_without_each_observation():
    exact = -2 * stats.norm.logpdf(Y, (Y.sum() - Y) / (N - 1), np.sqrt(1 + 1 / (N - 1)))
    found = criteria.loo(np.concatenate([LOG_LIKELIHOOD, np.full_like(MEANS, -1.5)], axis=2))
    np.testing.assert_allclose(found.pointwise, [*exact, 3], rtol=0.005)
    assert found.unreliable == 0


def test_an_observation_that_dominates_the_posterior_is_flagged():
    assert criteria.loo(-(MEANS**2) * 100).unreliable == 1
