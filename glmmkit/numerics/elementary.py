"""exp and log written out as polynomials, because loops over the C library's do not vectorise.

Both are accurate to a few units in the last place, and have no branches.
"""

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from glmmkit.numerics.jit import inline

LOG_2PI = math.log(2 * math.pi)

# log 2 in two parts, so that an integer times the first is exact.
_LOG2_HIGH = 0.6931471803691238
_LOG2_LOW = 1.9082149292705877e-10
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits


def _reinterpret(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


@intrinsic
def _bits(typing_context: Any, value: Any) -> Any:
    return types.int64(types.float64), _reinterpret


@intrinsic
def _from_bits(typing_context: Any, bits: Any) -> Any:
    return types.float64(types.int64), _reinterpret


@inline
def exp(x: float) -> float:
    """exp(x) = 2^k exp(r) with |r| <= log(2)/2. It saturates at exp(±708), so stays finite."""
    x = -708.0 if x < -708.0 else x
    x = 708.0 if x > 708.0 else x
    shifted = x * 1.4426950408889634 + _ROUNDER
    k = shifted - _ROUNDER
    r = (x - k * _LOG2_HIGH) - k * _LOG2_LOW
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    return series * _from_bits((_bits(shifted) + 1023) << 52)


@inline
def log(x: float) -> float:
    """log(x) = k log 2 + 2 atanh((m - 1)/(m + 1)) for x = 2^k m, a positive normal number."""
    k = (_bits(x) - _SQRT_HALF_BITS) >> 52
    m = _from_bits(_bits(x) - (k << 52))
    s = (m - 1.0) / (m + 1.0)
    s2 = s * s
    s4 = s2 * s2
    s8 = s4 * s4
    low = (1 / 3 + s2 * (1 / 5)) + s4 * (1 / 7 + s2 * (1 / 9))
    high = (1 / 11 + s2 * (1 / 13)) + s4 * (1 / 15 + s2 * (1 / 17))
    series = 2.0 * s + 2.0 * s * s2 * (low + s8 * (high + s8 * (1 / 19)))
    power = float(np.int32(k))
    return power * _LOG2_HIGH + (series + power * _LOG2_LOW)


@inline
def log1p(x: float) -> float:
    """log(1 + x) for finite x > -1: the second term puts back what rounding 1 + x lost."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded
