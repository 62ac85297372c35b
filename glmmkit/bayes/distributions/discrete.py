"""Distributions of counts and categories. As in WinBUGS, an observed count need not be whole."""

import math

from glmmkit.arrays import Floats
from glmmkit.bayes.distributions.distribution import (
    LENGTH,
    PROBABILITY,
    RATE,
    Distribution,
    Tails,
    Term,
    from_survival,
    log_beta,
    xlog,
)
from glmmkit.bayes.distributions.positive import gamma_tails
from glmmkit.bayes.distributions.real import beta_tails
from glmmkit.bayes.distributions.tallies import Tally, position, takes_simplex
from glmmkit.bayes.operations import Form
from glmmkit.model.families import binomial, poisson
from glmmkit.numerics import random
from glmmkit.numerics.jit import inline, subroutine
from glmmkit.numerics.native import Pointer

_LINKS = {"ilogit": binomial.LOGIT, "phi": binomial.PROBIT, "icloglog": binomial.CLOGLOG}


@inline
def binomial_kernel(x: float, p: float, trials: float) -> float:
    if not (0.0 <= p <= 1.0 and 0.0 <= x <= trials):
        return -math.inf
    return xlog(x, p) + xlog(trials - x, 1.0 - p)


@inline
def log_choose(x: float, trials: float) -> float:
    return binomial.constant(x, trials, 0.0, 0.0)[0] if 0.0 <= x <= trials else -math.inf


@inline
def binomial_draw(rng: int, p: float, trials: float) -> float:
    return random.binomial(rng, p, trials)


@inline
def binomial_tails(x: float, p: float, trials: float) -> Tails:
    above, below = beta_tails(p, x + 1.0, trials - x)
    return below, above


BINOMIAL = Distribution(
    "dbin",
    "p trials",
    (Term(binomial_kernel, p=PROBABILITY), Term(log_choose)),
    binomial_draw,
    binomial_tails,
    lower=0.0,
    upper="trials",
    discrete=True,
    links=_LINKS,
)


@inline
def bernoulli_density(x: float, p: float) -> float:
    return binomial_kernel(x, p, 1.0)


@inline
def bernoulli_draw(rng: int, p: float) -> float:
    return 1.0 * (random.uniform(rng) < p) if 0.0 <= p <= 1.0 else math.nan


@inline
def bernoulli_tails(x: float, p: float) -> Tails:
    return from_survival(math.log(p))


BERNOULLI = Distribution(
    "dbern",
    "p",
    (Term(bernoulli_density, p=PROBABILITY),),
    bernoulli_draw,
    bernoulli_tails,
    lower=0.0,
    upper=1.0,
    discrete=True,
    links=_LINKS,
)


@inline
def poisson_kernel(x: float, mean: float) -> float:
    return xlog(x, mean) - mean if mean >= 0.0 else -math.inf


@inline
def poisson_constant(x: float) -> float:
    return -math.lgamma(x + 1.0) if x >= 0.0 else -math.inf


@inline
def poisson_draw(rng: int, mean: float) -> float:
    return random.poisson(rng, mean)


@inline
def poisson_tails(x: float, mean: float) -> Tails:
    above, below = gamma_tails(mean, x + 1.0, 1.0)
    return below, above


POISSON = Distribution(
    "dpois",
    "mean",
    (Term(poisson_kernel, mean=RATE), Term(poisson_constant)),
    poisson_draw,
    poisson_tails,
    lower=0.0,
    discrete=True,
    links={"exp": poisson.POISSON},
)


@inline
def negbin_kernel(x: float, p: float, size: float) -> float:
    return binomial_kernel(size, p, size + x)


@inline
def negbin_constant(x: float, size: float) -> float:
    return -log_beta(x, size) - math.log(x) if x != 0.0 else 0.0


@inline
def negbin_draw(rng: int, p: float, size: float) -> float:
    return random.poisson(rng, random.gamma(rng, size) * (1.0 - p) / p) if size else 0.0


@inline
def negbin_tails(x: float, p: float, size: float) -> Tails:
    return beta_tails(p, size, x + 1.0)


NEGBIN = Distribution(
    "dnegbin",
    "p size",
    (Term(negbin_kernel, p=PROBABILITY), Term(negbin_constant)),
    negbin_draw,
    negbin_tails,
    lower=0.0,
    discrete=True,
)


@inline
def failures_density(x: float, p: float) -> float:
    return negbin_kernel(x, p, 1.0)


@inline
def failures_draw(rng: int, p: float) -> float:
    return negbin_draw(rng, p, 1.0)


@inline
def failures_tails(x: float, p: float) -> Tails:
    return from_survival((x + 1.0) * math.log1p(-p))


@inline
def trials_density(x: float, p: float) -> float:
    return failures_density(x - 1.0, p)


@inline
def trials_draw(rng: int, p: float) -> float:
    return failures_draw(rng, p) + 1.0


@inline
def trials_tails(x: float, p: float) -> Tails:
    return failures_tails(x - 1.0, p)


GEOMETRIC_FROM_0 = Distribution(
    "dgeom0",
    "p",
    (Term(failures_density, p=PROBABILITY),),
    failures_draw,
    failures_tails,
    lower=0.0,
    discrete=True,
)
GEOMETRIC = Distribution(
    "dgeom",
    "p",
    (Term(trials_density, p=PROBABILITY),),
    trials_draw,
    trials_tails,
    lower=1.0,
    discrete=True,
)


@inline
def beta_binomial_density(x: float, a: float, b: float, trials: float) -> float:
    return log_choose(x, trials) + log_beta(a + x, b + trials - x) - log_beta(a, b)


@inline
def beta_binomial_draw(rng: int, a: float, b: float, trials: float) -> float:
    return random.binomial(rng, random.beta(rng, a, b), trials)


BETA_BINOMIAL = Distribution(
    "dbetabin",
    "a b trials",
    (Term(beta_binomial_density),),
    beta_binomial_draw,
    lower=0.0,
    upper="trials",
    discrete=True,
)


@inline
def _hyper_weight(x: float, marked: float, drawn: float, total: float, odds: float) -> float:
    return log_choose(x, marked) + log_choose(drawn - x, total - marked) + xlog(x, odds)


@subroutine
def hyper_density(x: float, marked: float, drawn: float, total: float, odds: float) -> float:
    """Fisher's non-central hypergeometric distribution."""
    top, scaled = -math.inf, 0.0
    for k in range(int(max(0.0, drawn + marked - total)), int(min(marked, drawn)) + 1):
        weight = _hyper_weight(float(k), marked, drawn, total, odds)
        if weight > top:
            top, scaled = weight, scaled * math.exp(top - weight)
        scaled += math.exp(weight - top)
    return _hyper_weight(x, marked, drawn, total, odds) - top - math.log(scaled)


@inline
def hyper_draw(rng: int, marked: float, drawn: float, total: float, odds: float) -> float:
    """The largest log-weight after adding Gumbel noise has the right distribution."""
    best, top = math.nan, -math.inf
    for k in range(int(max(0.0, drawn + marked - total)), int(min(marked, drawn)) + 1):
        noisy = _hyper_weight(float(k), marked, drawn, total, odds)
        noisy -= math.log(random.exponential(rng))
        if noisy > top:
            best, top = float(k), noisy
    return best


HYPERGEOMETRIC = Distribution(
    "dhyper",
    "marked drawn total odds",
    (Term(hyper_density, odds=Form.CONCAVE_IN_LOG),),
    hyper_draw,
    lower=0.0,
    upper="drawn",
    discrete=True,
)


@inline
def categorical_kernel(x: float, p: Floats) -> float:
    return math.log(p[int(x) - 1]) if 1.0 <= x <= len(p) and x == int(x) else -math.inf


@inline
def total_weight(p: Floats) -> float:
    """The sum of the weights, or NaN if one is negative by more than rounding."""
    total = 0.0
    for k in range(len(p)):
        total += p[k] if p[k] > -1e-12 else math.nan
    return total


@inline
def categorical_constant(p: Floats) -> float:
    total = total_weight(p)
    return 1.0 - total if abs(total - 1.0) < 1e-9 else -math.log(total)


@inline
def categorical_tally(out: Pointer, x: float, p: Floats) -> None:
    if takes_simplex(out, p):
        out[Tally.SUMS.value + position(p[int(x) - 1])] += 1.0


@inline
def categorical_draw(rng: int, p: Floats) -> float:
    rest = random.uniform(rng) * total_weight(p)
    for k in range(len(p)):
        rest -= p[k]
        if rest < 0.0:
            return k + 1.0
    return math.nan


@inline
def categorical_tails(x: float, p: Floats) -> Tails:
    below, above = total_weight(p[: int(x)]), total_weight(p[int(x) :])
    return math.log(below / (below + above)), math.log(above / (below + above))


CATEGORICAL = Distribution(
    "dcat",
    "p[]",
    (
        Term(categorical_kernel, tally=categorical_tally, p=Form.WHOLE),
        Term(categorical_constant, p=Form.WHOLE),
    ),
    categorical_draw,
    categorical_tails,
    lower=1.0,
    upper=LENGTH,
    discrete=True,
)


@inline
def interval_draw(rng: int, t: float, cuts: Floats) -> float:
    passed = 0.0
    for k in range(len(cuts)):
        passed += t > cuts[k]
    return passed if t == t else t


@inline
def interval_density(x: float, t: float, cuts: Floats) -> float:
    return 0.0 if x == interval_draw(0, t, cuts) else -math.inf


# JAGS' way to censor: the number of cut points below t.
INTERVAL = Distribution(
    "dinterval",
    "t cuts[]",
    (Term(interval_density, t=Form.CONCAVE),),
    interval_draw,
    lower=0.0,
    upper=math.inf,
    discrete=True,
)
