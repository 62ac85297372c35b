"""Zero inflation of any discrete family: with probability π = expit(ζ), y is 0 regardless.

The log-density is L = log(π[y = 0] + (1 - π) exp(l)), so all its derivatives follow from those of l
and from r, the chance given y that the row is not an excess zero.
"""

from enum import IntEnum
from functools import cache
from typing import Any

from numba import types

from glmmkit.numerics.elementary import exp, log1p
from glmmkit.numerics.jit import inline, pointer


class Slope(IntEnum):
    """The rows of a table of log-densities and their derivatives in η, φ and ζ.

    The first four are `Family.slopes`, the next four `Dispersion.slopes`. Each first derivative is
    followed by its own first and second derivatives in η.
    """

    VALUE = 0
    ETA = 1
    ETA_ETA = 2
    ETA_ETA_ETA = 3
    PHI = 4
    ETA_PHI = 5
    ETA_ETA_PHI = 6
    PHI_PHI = 7
    ZETA = 8
    ETA_ZETA = 9
    ETA_ETA_ZETA = 10
    ZETA_ZETA = 11
    ZETA_PHI = 12


@inline
def _logistic(x: float) -> tuple[float, float, float]:
    """log(1 + exp(-|x|)), expit(x) and expit(-x)."""
    odds = exp(-abs(x)) if abs(x) < 700.0 else 0.0
    larger = 1.0 / (1.0 + odds)
    smaller = odds * larger
    return log1p(odds), larger if x > 0.0 else smaller, smaller if x > 0.0 else larger


def _inflate(n: int, y: Any, zeta: Any, table: Any, stride: int, with_phi: int) -> None:
    """Turn the family's table of slopes into that of the inflated family, in place."""
    for i in range(n):
        value, first, second = table[i], table[stride + i], table[2 * stride + i]
        softened, pi, not_pi = _logistic(zeta[i])
        r, not_r = 1.0, 0.0
        if y[i] == 0.0:
            gap, r, not_r = _logistic(value - zeta[i])
            value = max(value, zeta[i]) + gap
        spread = r * not_r  # dr/dl, and -dr/dζ
        bend = spread * second + spread * (not_r - r) * first * first  # d²r/dη²
        if with_phi:
            by_phi, by_eta_phi = table[4 * stride + i], table[5 * stride + i]
            table[4 * stride + i] = r * by_phi
            table[5 * stride + i] = r * by_eta_phi + spread * first * by_phi
            table[6 * stride + i] = (
                r * table[6 * stride + i] + bend * by_phi + 2.0 * spread * first * by_eta_phi
            )
            table[7 * stride + i] = r * table[7 * stride + i] + spread * by_phi * by_phi
            table[12 * stride + i] = -spread * by_phi
        table[i] = value - max(zeta[i], 0.0) - softened
        table[stride + i] = r * first
        table[2 * stride + i] = r * second + spread * first * first
        table[3 * stride + i] = (
            r * table[3 * stride + i] + bend * first + 2.0 * spread * first * second
        )
        table[8 * stride + i] = not_r * not_pi - r * pi
        table[9 * stride + i] = -spread * first
        table[10 * stride + i] = -bend
        table[11 * stride + i] = spread - pi * not_pi


@cache
def inflate_at() -> int:
    """The address of `_inflate`, whose table has the rows of `Slope`."""
    array = types.CPointer(types.float64)
    arguments = (types.intp, array, array, array, types.intp, types.intp)
    return pointer(_inflate, arguments, module=__name__)
