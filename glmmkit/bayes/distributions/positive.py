"""Distributions on a half-line. BUGS gives them rates, never scales."""

import math

from glmmkit.bayes.distributions.distribution import (
    RATE,
    Distribution,
    Tails,
    Term,
    from_survival,
    log_beta,
    xlog,
)
from glmmkit.bayes.distributions.real import (
    LOG_RATE,
    NORMAL_CONSTANT,
    beta_tails,
    normal_draw,
    normal_kernel,
    normal_tails,
)
from glmmkit.bayes.operations import Form
from glmmkit.numerics import random
from glmmkit.numerics.incomplete import gamma_lower, gamma_upper
from glmmkit.numerics.jit import inline


@inline
def gamma_kernel(x: float, shape: float, rate: float) -> float:
    return xlog(shape - 1.0, x) - rate * x if x >= 0.0 else -math.inf


@inline
def gamma_constant(shape: float, rate: float) -> float:
    return shape * math.log(rate) - math.lgamma(shape) if shape > 0.0 else -math.inf


@inline
def gamma_draw(rng: int, shape: float, rate: float) -> float:
    return random.gamma(rng, shape) / rate


@inline
def gamma_tails(x: float, shape: float, rate: float) -> Tails:
    return math.log(gamma_lower(shape, rate * x)), math.log(gamma_upper(shape, rate * x))


_GAMMA_VALUE = Form.GAMMA | Form.CONCAVE
GAMMA = Distribution(
    "dgamma",
    "shape rate",
    (
        Term(gamma_kernel, concave_from=("shape",), x=_GAMMA_VALUE, shape=Form.CONCAVE, rate=RATE),
        Term(gamma_constant, shape=Form.CONCAVE, rate=RATE),
    ),
    gamma_draw,
    gamma_tails,
    lower=0.0,
)


@inline
def exponential_kernel(x: float, rate: float) -> float:
    return -rate * x if x >= 0.0 else -math.inf


@inline
def exponential_draw(rng: int, rate: float) -> float:
    return random.exponential(rng) / rate


@inline
def exponential_tails(x: float, rate: float) -> Tails:
    return from_survival(-rate * x)


EXPONENTIAL = Distribution(
    "dexp",
    "rate",
    (Term(exponential_kernel, x=_GAMMA_VALUE, rate=RATE), LOG_RATE),
    exponential_draw,
    exponential_tails,
    lower=0.0,
)


@inline
def chi_square_density(x: float, df: float) -> float:
    return gamma_kernel(x, 0.5 * df, 0.5) + gamma_constant(0.5 * df, 0.5)


@inline
def chi_square_draw(rng: int, df: float) -> float:
    return gamma_draw(rng, 0.5 * df, 0.5)


@inline
def chi_square_tails(x: float, df: float) -> Tails:
    return gamma_tails(x, 0.5 * df, 0.5)


CHI_SQUARE = Distribution(
    "dchisqr",
    "df",
    (Term(chi_square_density, x=Form.GAMMA, df=Form.CONCAVE),),
    chi_square_draw,
    chi_square_tails,
    lower=0.0,
)


@inline
def lognormal_kernel(x: float, mean: float, precision: float) -> float:
    return normal_kernel(math.log(x), mean, precision) - math.log(x) if x > 0.0 else -math.inf


@inline
def lognormal_draw(rng: int, mean: float, precision: float) -> float:
    return math.exp(normal_draw(rng, mean, precision))


@inline
def lognormal_tails(x: float, mean: float, precision: float) -> Tails:
    return normal_tails(math.log(x), mean, precision)


LOGNORMAL = Distribution(
    "dlnorm",
    "mean precision",
    (Term(lognormal_kernel, mean=Form.QUADRATIC, precision=RATE), NORMAL_CONSTANT),
    lognormal_draw,
    lognormal_tails,
    lower=0.0,
)


@inline
def weibull_density(x: float, shape: float, rate: float) -> float:
    if not (x > 0.0 and shape > 0.0):
        return math.log(rate) if x == 0.0 and shape == 1.0 else -math.inf
    log_x = math.log(x)
    return math.log(shape * rate) + (shape - 1.0) * log_x - rate * math.exp(shape * log_x)


@inline
def weibull_draw(rng: int, shape: float, rate: float) -> float:
    return (random.exponential(rng) / rate) ** (1.0 / shape)


@inline
def weibull_tails(x: float, shape: float, rate: float) -> Tails:
    return from_survival(-rate * x**shape)


WEIBULL = Distribution(
    "dweib",
    "shape rate",
    (Term(weibull_density, shape=Form.CONCAVE, rate=RATE),),
    weibull_draw,
    weibull_tails,
    lower=0.0,
)


@inline
def generalised_gamma_density(x: float, shape: float, rate: float, power: float) -> float:
    if not (x > 0.0 and shape > 0.0):
        return -math.inf
    log_gamma_variate = power * math.log(rate * x)
    density = shape * log_gamma_variate - math.exp(log_gamma_variate) - math.lgamma(shape)
    return density + math.log(power / x)


@inline
def generalised_gamma_draw(rng: int, shape: float, rate: float, power: float) -> float:
    return random.gamma(rng, shape) ** (1.0 / power) / rate


@inline
def generalised_gamma_tails(x: float, shape: float, rate: float, power: float) -> Tails:
    return gamma_tails((rate * x) ** power, shape, 1.0)


GENERALISED_GAMMA = Distribution(
    "dggamma",
    "shape rate power",
    (Term(generalised_gamma_density),),
    generalised_gamma_draw,
    generalised_gamma_tails,
    lower=0.0,
)


@inline
def pareto_density(x: float, shape: float, least: float) -> float:
    return math.log(shape / x) + shape * math.log(least / x) if x >= least > 0.0 else -math.inf


@inline
def pareto_draw(rng: int, shape: float, least: float) -> float:
    return least * math.exp(random.exponential(rng) / shape)


@inline
def pareto_tails(x: float, shape: float, least: float) -> Tails:
    return from_survival(shape * math.log(least / x))


PARETO = Distribution(
    "dpar",
    "shape least",
    (Term(pareto_density, shape=RATE),),
    pareto_draw,
    pareto_tails,
    lower="least",
)


@inline
def f_density(x: float, n: float, m: float, location: float, precision: float) -> float:
    scale = math.sqrt(precision) * n / m
    odds = scale * (x - location)
    if odds < 0.0:
        return -math.inf
    kernel = xlog(0.5 * n - 1.0, odds) - 0.5 * (n + m) * math.log1p(odds)
    return kernel + math.log(scale) - log_beta(0.5 * n, 0.5 * m)


@inline
def f_draw(rng: int, n: float, m: float, location: float, precision: float) -> float:
    ratio = (chi_square_draw(rng, n) / n) / (chi_square_draw(rng, m) / m)
    return location + ratio / math.sqrt(precision)


@inline
def f_tails(x: float, n: float, m: float, location: float, precision: float) -> Tails:
    odds = math.sqrt(precision) * (x - location) * n / m
    return beta_tails(odds / (1.0 + odds), 0.5 * n, 0.5 * m)


F = Distribution(
    "df", "n m location precision", (Term(f_density),), f_draw, f_tails, lower="location"
)
