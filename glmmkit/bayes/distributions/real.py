"""Distributions on the whole line, or on an interval that their parameters set."""

import math

from glmmkit.bayes.distributions.distribution import (
    RATE,
    Distribution,
    Tails,
    Term,
    from_survival,
    log_beta,
    log_complement,
    xlog,
)
from glmmkit.bayes.operations import EVERYTHING, LOCATION, Form
from glmmkit.numerics import random
from glmmkit.numerics.elementary import LOG_2PI
from glmmkit.numerics.incomplete import beta_lower
from glmmkit.numerics.jit import inline
from glmmkit.numerics.special import log_normal_cdf


@inline
def normal_kernel(x: float, mean: float, precision: float) -> float:
    return -0.5 * precision * (x - mean) ** 2


@inline
def normal_constant(precision: float) -> float:
    return 0.5 * (math.log(precision) - LOG_2PI)


@inline
def normal_draw(rng: int, mean: float, precision: float) -> float:
    return mean + random.normal(rng) / math.sqrt(precision)


@inline
def normal_tails(x: float, mean: float, precision: float) -> Tails:
    z = (x - mean) * math.sqrt(precision)
    return log_normal_cdf(z)[0], log_normal_cdf(-z)[0]


NORMAL_CONSTANT = Term(normal_constant, precision=RATE)
NORMAL = Distribution(
    "dnorm",
    "mean precision",
    (Term(normal_kernel, x=LOCATION, mean=LOCATION, precision=RATE), NORMAL_CONSTANT),
    normal_draw,
    normal_tails,
    centre="mean",
    scale_power=0.5,
    normal=True,
)


@inline
def t_kernel(x: float, mean: float, precision: float, df: float) -> float:
    return -0.5 * (df + 1.0) * math.log(1.0 + precision * (x - mean) ** 2 / df)


@inline
def t_constant(precision: float, df: float) -> float:
    return 0.5 * math.log(precision / df) - log_beta(0.5, 0.5 * df)


@inline
def t_draw(rng: int, mean: float, precision: float, df: float) -> float:
    return normal_draw(rng, mean, precision * random.gamma(rng, 0.5 * df) * 2.0 / df)


@inline
def _symmetric(log_tail: float, below: bool) -> Tails:
    other = log_complement(log_tail)
    return (log_tail, other) if below else (other, log_tail)


@inline
def t_tails(x: float, mean: float, precision: float, df: float) -> Tails:
    both = beta_lower(0.5 * df, 0.5, df / (df + precision * (x - mean) ** 2))
    return _symmetric(math.log(0.5 * both), x < mean)


T = Distribution(
    "dt",
    "mean precision df",
    (Term(t_kernel), Term(t_constant)),
    t_draw,
    t_tails,
    centre="mean",
    scale_power=0.5,
)


@inline
def laplace_kernel(x: float, mean: float, rate: float) -> float:
    return -rate * abs(x - mean) - math.log(2.0)


@inline
def log_rate(rate: float) -> float:
    return math.log(rate)


@inline
def laplace_draw(rng: int, mean: float, rate: float) -> float:
    return mean + (random.exponential(rng) - random.exponential(rng)) / rate


@inline
def laplace_tails(x: float, mean: float, rate: float) -> Tails:
    return _symmetric(laplace_kernel(x, mean, rate), x < mean)


LOG_RATE = Term(log_rate, rate=RATE)
LAPLACE = Distribution(
    "ddexp",
    "mean rate",
    (Term(laplace_kernel, x=Form.CONCAVE, mean=Form.CONCAVE, rate=RATE), LOG_RATE),
    laplace_draw,
    laplace_tails,
    centre="mean",
    scale_power=1.0,
)


@inline
def logistic_kernel(x: float, mean: float, rate: float) -> float:
    z = rate * abs(x - mean)
    return -z - 2.0 * math.log1p(math.exp(-z))


@inline
def logistic_draw(rng: int, mean: float, rate: float) -> float:
    return mean + math.log(random.exponential(rng) / random.exponential(rng)) / rate


@inline
def logistic_tails(x: float, mean: float, rate: float) -> Tails:
    z = rate * abs(x - mean)
    return _symmetric(-z - math.log1p(math.exp(-z)), x < mean)


LOGISTIC = Distribution(
    "dlogis",
    "mean rate",
    (Term(logistic_kernel, x=Form.CONCAVE, mean=Form.CONCAVE, rate=Form.CONCAVE), LOG_RATE),
    logistic_draw,
    logistic_tails,
    centre="mean",
    scale_power=1.0,
)


@inline
def within(x: float, lower: float, upper: float) -> float:
    return 0.0 if lower <= x <= upper else -math.inf


@inline
def uniform_constant(lower: float, upper: float) -> float:
    return -math.log(upper - lower) if lower < upper else -math.inf


@inline
def uniform_draw(rng: int, lower: float, upper: float) -> float:
    return lower + (upper - lower) * random.uniform(rng)


@inline
def uniform_tails(x: float, lower: float, upper: float) -> Tails:
    return math.log((x - lower) / (upper - lower)), math.log((upper - x) / (upper - lower))


# In the value this is constant where samplers look, which is inside the node's own limits.
WITHIN = Term(within, x=EVERYTHING)
UNIFORM = Distribution(
    "dunif",
    "lower upper",
    (WITHIN, Term(uniform_constant)),
    uniform_draw,
    uniform_tails,
    lower="lower",
    upper="upper",
)
FLAT = Distribution("dflat", "", (), normal=True)


@inline
def given_loglik(loglik: float) -> float:
    return loglik


LOGLIK = Distribution("dloglik", "loglik", (Term(given_loglik, loglik=Form.QUADRATIC),))


@inline
def beta_kernel(x: float, a: float, b: float) -> float:
    return xlog(a - 1.0, x) + xlog(b - 1.0, 1.0 - x) if 0.0 <= x <= 1.0 else -math.inf


@inline
def beta_constant(a: float, b: float) -> float:
    return -log_beta(a, b)


@inline
def beta_draw(rng: int, a: float, b: float) -> float:
    return random.beta(rng, a, b)


@inline
def beta_tails(x: float, a: float, b: float) -> Tails:
    return math.log(beta_lower(a, b, x)), math.log(beta_lower(b, a, 1.0 - x))


BETA = Distribution(
    "dbeta",
    "a b",
    (
        Term(
            beta_kernel,
            concave_from=("a", "b"),
            x=Form.BETA | Form.CONCAVE,
            a=Form.CONCAVE,
            b=Form.CONCAVE,
        ),
        Term(beta_constant, a=Form.CONCAVE, b=Form.CONCAVE),
    ),
    beta_draw,
    beta_tails,
    lower=0.0,
    upper=1.0,
)


@inline
def _reduced(x: float, location: float, scale: float, shape: float) -> float:
    """log(1 + shape z) / shape: Gumbel for the extreme value, exponential for the Pareto."""
    z = (x - location) / scale
    if shape * z <= -1.0:
        return math.copysign(math.inf, z)
    return z if shape == 0.0 else math.log1p(shape * z) / shape


@inline
def _expanded(reduced: float, location: float, scale: float, shape: float) -> float:
    return location + scale * (reduced if shape == 0.0 else math.expm1(shape * reduced) / shape)


@inline
def extreme_density(x: float, location: float, scale: float, shape: float) -> float:
    y = _reduced(x, location, scale, shape)
    return -math.log(scale) - (1.0 + shape) * y - math.exp(-y) if abs(y) < math.inf else -math.inf


@inline
def extreme_draw(rng: int, location: float, scale: float, shape: float) -> float:
    return _expanded(-math.log(random.exponential(rng)), location, scale, shape)


@inline
def extreme_tails(x: float, location: float, scale: float, shape: float) -> Tails:
    below = -math.exp(-_reduced(x, location, scale, shape))
    return below, log_complement(below)


EXTREME_VALUE = Distribution(
    "dgev",
    "location scale shape",
    (Term(extreme_density),),
    extreme_draw,
    extreme_tails,
    centre="location",
)


@inline
def excess_density(x: float, location: float, scale: float, shape: float) -> float:
    y = _reduced(x, location, scale, shape)
    return -math.log(scale) - (1.0 + shape) * y if 0.0 <= y < math.inf else -math.inf


@inline
def excess_draw(rng: int, location: float, scale: float, shape: float) -> float:
    return _expanded(random.exponential(rng), location, scale, shape)


@inline
def excess_tails(x: float, location: float, scale: float, shape: float) -> Tails:
    return from_survival(-_reduced(x, location, scale, shape))


GENERALISED_PARETO = Distribution(
    "dgpar",
    "location scale shape",
    (Term(excess_density),),
    excess_draw,
    excess_tails,
    lower="location",
)
