"""Criteria for comparing Bayesian models, all on the scale of the deviance: less is better."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from glmmkit.arrays import Bools, Floats
from glmmkit.bayes.diagnostics import rhat_and_ess
from glmmkit.errors import InputError

_FEWEST_DRAWS = 100


class Dic(NamedTuple):
    """The deviance information criterion, Dbar + pD, under each rule for pD.

    `pd` is WinBUGS' plug-in rule, Dbar - Dhat (Spiegelhalter et al. 2002), and is NaN where the
    deviance at the posterior mean has no meaning. `pv` is half the variance of the deviance within
    chains (Gelman et al. 2004), which R2WinBUGS and R2jags use.
    """

    dbar: float
    dhat: float
    pd: float
    dic: float
    pv: float
    dic_pv: float


def dic(deviance: Floats, at_mean: float) -> Dic:
    """From the deviance of each draw, (chains, draws), and that at the posterior mean."""
    with np.errstate(invalid="ignore"):
        mean = float(deviance.mean())
        pv = float(deviance.var(axis=1, ddof=1).mean() / 2) if deviance.shape[1] > 1 else math.nan
    at_mean = at_mean if math.isfinite(at_mean) else math.nan
    return Dic(mean, at_mean, mean - at_mean, 2 * mean - at_mean, pv, mean + pv)


class Predictive(NamedTuple):
    """-2 times the expected log density of new data (Vehtari, Gelman and Gabry 2017)."""

    value: float
    se: float
    penalty: float  # the effective number of parameters
    unreliable: int  # observations for which the approximation fails its own check
    pointwise: Floats


def waic(log_likelihood: Floats) -> Predictive:
    """Watanabe's criterion, from (chains, draws, observations). Each penalty should be < 0.4."""
    pooled = _checked(log_likelihood).reshape(-1, log_likelihood.shape[2])
    penalties = pooled.var(axis=0, ddof=1)
    fitted = logsumexp(pooled, axis=0) - math.log(len(pooled))
    return _total(fitted - penalties, penalties, penalties > 0.4)


def loo(log_likelihood: Floats) -> Predictive:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling. k should be < 0.7."""
    from arviz_stats.base import array_stats

    draws = _checked(log_likelihood)
    count = draws.shape[0] * draws.shape[1]
    densities, shapes, penalties = draws[0, 0].copy(), *np.zeros((2, draws.shape[2]))
    efficiencies = rhat_and_ess(draws)[1] / count
    with warnings.catch_warnings(action="ignore"):  # what it would warn of is counted below
        for at in np.flatnonzero(
            np.isfinite(efficiencies)
        ):  # a constant term is its own prediction
            densities[at], shapes[at], penalties[at] = array_stats.loo(
                draws[:, :, at], r_eff=efficiencies[at]
            )
    return _total(densities, penalties, shapes > min(0.7, 1 - 1 / math.log10(count)))


def enough_draws(log_likelihood: Floats) -> bool:
    chains, draws, observations = log_likelihood.shape
    return chains * draws >= _FEWEST_DRAWS and draws >= 8 and observations > 0


def _checked(log_likelihood: Floats) -> Floats:
    if not enough_draws(log_likelihood):
        raise InputError(f"WAIC and LOO need observed nodes, and at least {_FEWEST_DRAWS} draws")
    return log_likelihood


def _total(densities: Floats, penalties: Floats, unreliable: Bools) -> Predictive:
    terms = -2 * densities
    se = math.sqrt(len(terms) * terms.var(ddof=1)) if len(terms) > 1 else math.nan
    return Predictive(float(terms.sum()), se, float(penalties.sum()), int(unreliable.sum()), terms)
