"""Every response family as the distribution of observed nodes, with or without zero inflation."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types

from glmmkit.bayes.distributions.distribution import Distribution, Term
from glmmkit.bayes.operations import NOTHING, Form, filled_in
from glmmkit.model.families import Family
from glmmkit.numerics.elementary import exp, log1p
from glmmkit.numerics.jit import inline, pointer, source_hash
from glmmkit.numerics.native import FLOATS, Pointer, stack

Three = tuple[float, float, float]
_CHUNK = 256
_ROOM = 3 * _CHUNK

# Filled in for each family.
slopes: Any = None
constant: Any = None
INFLATED = False
row: Any = None


def _row(x: float, eta: float, size: float, dispersion: float, zero: float) -> Three:
    """The part of a row's log-density that holds η, with its slopes in η and in `zero`.

    With zero = logit π, for an excess zero's chance π, it is log(1 - π) + log(f + [x = 0] e^zero).
    """
    value, slope, _, _ = slopes(x, size, eta, dispersion)
    if not INFLATED:
        return value, slope, 0.0
    not_excess, excess = _log_sum(0.0, zero)
    mixed, excess_given_zero = _log_sum(value, zero)
    posterior = excess_given_zero if x == 0.0 else 0.0
    return (
        (mixed if x == 0.0 else value) - not_excess,
        (1.0 - posterior) * slope,
        posterior - excess,
    )


@inline
def _log_sum(a: float, b: float) -> tuple[float, float]:
    """log(e^a + e^b), and the share of the second."""
    odds = exp(-abs(a - b))
    return (a if a > b else b) + log1p(odds), (odds if a > b else 1.0) / (1.0 + odds)


def _kernel(
    x: float, eta: float, size: float, dispersion: float, frequency: float, zero: float
) -> float:
    return frequency * row(x, eta, size, dispersion, zero)[0]


def _constant(x: float, size: float, dispersion: float, frequency: float) -> float:
    return frequency * constant(x, size, 0.0, dispersion)[0]


def _rows(n: int, eta: Pointer, given: Pointer, value: Pointer, slope: Pointer) -> None:
    """`_kernel` and its slope over arrays. `given` holds x, size, dispersion and frequency, `n`
    of each. Under inflation the second half of `eta` is `zero`; that of `value` is left alone."""
    count = n // 2 if INFLATED else n
    for first in range(0, count, _CHUNK):
        # Results go by way of the stack, which the compiler knows to overlap nothing.
        out, length = stack(_ROOM), min(_CHUNK, count - first)
        for k in range(length):
            i = first + k
            zero, frequency = eta[count + i] if INFLATED else 0.0, given[3 * n + i]
            level, rise, by_zero = row(given[i], eta[i], given[n + i], given[2 * n + i], zero)
            out[k], out[_CHUNK + k] = frequency * level, frequency * rise
            if INFLATED:
                out[2 * _CHUNK + k] = frequency * by_zero
        for k in range(length):
            value[first + k], slope[first + k] = out[k], out[_CHUNK + k]
        for k in range(length if INFLATED else 0):
            slope[count + first + k] = out[2 * _CHUNK + k]


def _for_family(template: Callable[..., Any], family: Family, inflated: bool) -> Callable[..., Any]:
    """The copy is cached with its family's module, under a name that changes with this one."""
    name = f"{template.__name__}_{family.name}_{family.link}_{inflated}_{source_hash(__name__)}"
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
        Term(
            inline(_for_family(_kernel, family, inflated)),
            eta=in_eta | Form.PREDICTOR,
            zero=Form.PREDICTOR,
        ),
        Term(inline(_for_family(_constant, family, False))),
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
