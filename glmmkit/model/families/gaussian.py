"""The normal distribution with mean η and variance φ / size."""

import numpy as np

from glmmkit.arrays import Bools, Floats
from glmmkit.model.families.family import Dispersion, Family, Four
from glmmkit.numerics.elementary import LOG_2PI, log
from glmmkit.numerics.jit import inline


@inline
def slopes(y: float, size: float, eta: float, variance: float) -> Four:
    precision = size / variance
    residual = y - eta
    return -0.5 * precision * residual * residual, precision * residual, -precision, 0.0


@inline
def variance_slopes(y: float, size: float, eta: float, variance: float) -> Four:
    value, first, second, _ = slopes(y, size, eta, variance)
    inverse = 1.0 / variance
    return -value * inverse, -first * inverse, -second * inverse, 2.0 * value * inverse * inverse


@inline
def constant(y: float, size: float, eta: float, variance: float) -> Four:
    return -0.5 * (LOG_2PI + log(variance / size)), -0.5 / variance, 0.5 / variance**2, 0.0


def _is_finite(y: Floats, size: Floats) -> Bools:
    return np.isfinite(y)


def _start(y: Floats, size: Floats) -> Floats:
    return y


def _draw(rng: np.random.Generator, eta: Floats, size: Floats, variance: float) -> Floats:
    return rng.normal(eta, np.sqrt(variance / size))


GAUSSIAN = Family(
    name="gaussian",
    link="identity",
    slopes=slopes,
    constant=constant,
    support="a finite number",
    in_support=_is_finite,
    mean=np.positive,
    start=_start,
    draw=_draw,
    size_means="precision",
    dispersion=Dispersion("sigma", power=0.5, may_vanish=False, slopes=variance_slopes),
)
