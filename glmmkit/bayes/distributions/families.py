"""Every response family as the distribution of observed nodes, with or without zero inflation."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import types

from glmmkit.bayes.distributions.distribution import Distribution, Term
from glmmkit.bayes.operations import NOTHING, Form, filled_in
from glmmkit.model.families import Family
from glmmkit.numerics.elementary import exp, log1p
from glmmkit.numerics.jit import _source_hash, inline, pointer
from glmmkit.numerics.native import FLOATS, Pointer

# Filled in for each family.
slopes: Any = None
constant: Any = None
INFLATED = False
row: Any = None


def _row(x: float, eta: float, size: float, dispersion: float, zero: float) -> tuple[float, float]:
    """The part of a row's log-density that holds η, and its slope.

    With `zero` the logit of an excess zero, it is log(1 - π) + log(f + [x = 0] exp(zero)), and the
    first of these is left to `_not_excess`.
    """
    value, slope, _, _ = slopes(x, size, eta, dispersion)
    if not INFLATED:
        return value, slope
    odds = exp(-abs(value - zero))
    share = (1.0 if value > zero else odds) / (1.0 + odds)
    mixed = (value if value > zero else zero) + log1p(odds)
    return mixed if x == 0.0 else value, share * slope if x == 0.0 else slope


def _kernel(
    x: float, eta: float, size: float, dispersion: float, frequency: float, zero: float
) -> float:
    return frequency * row(x, eta, size, dispersion, zero)[0]


def _constant(x: float, size: float, dispersion: float, frequency: float) -> float:
    return frequency * constant(x, size, 0.0, dispersion)[0]


@inline
def _not_excess(frequency: float, zero: float) -> float:
    return -frequency * (max(zero, 0.0) + log1p(exp(-abs(zero))))


def _rows(n: int, eta: Pointer, given: Pointer, value: Pointer, slope: Pointer) -> None:
    """`_kernel` and its slope over arrays. `given` holds its other arguments, each `n` long."""
    for i in range(n):
        level, rise = row(given[i], eta[i], given[n + i], given[2 * n + i], given[4 * n + i])
        value[i], slope[i] = given[3 * n + i] * level, given[3 * n + i] * rise


def _for_family(template: Callable[..., Any], family: Family, inflated: bool) -> Callable[..., Any]:
    """The copy is cached with its family's module, under a name that changes with this one."""
    name = f"{template.__name__}_{family.name}_{family.link}_{inflated}_{_source_hash(__name__)}"
    names = {"slopes": family.slopes, "constant": family.constant, "INFLATED": inflated}
    if template is not _row:
        names["row"] = _row_of(family, inflated)
    copy = filled_in(template, name, **names)
    copy.__module__ = family.slopes.__module__
    return copy


@cache
def _row_of(family: Family, inflated: bool) -> Callable[..., Any]:
    return inline(_for_family(_row, family, inflated))


@cache
def rows_address(family: Family, inflated: bool) -> int:
    loop = _for_family(_rows, family, inflated)
    return pointer(loop, (types.intp, FLOATS, FLOATS, FLOATS, FLOATS), module=loop.__module__)


@cache
def family_distribution(family: Family, inflated: bool = False) -> Distribution:
    """Its last parameter, the logit of an excess zero, is ignored unless `inflated`."""
    in_eta = Form.CONCAVE if family.log_concave and not inflated else NOTHING
    terms = (
        Term(inline(_for_family(_kernel, family, inflated)), eta=in_eta | Form.PREDICTOR),
        Term(inline(_for_family(_constant, family, False))),
        *([Term(_not_excess, zero=Form.CONCAVE)] if inflated else []),
    )
    return Distribution(
        f"{'zero-inflated ' * inflated}{family.name} ({family.link})",
        "eta size dispersion frequency zero",
        terms,
        lower=0.0 if family.discrete else -math.inf,
        discrete=family.discrete,
        family=family,
        inflated=inflated,
    )
