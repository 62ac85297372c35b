"""NumPy's random variates for compiled code, through the C interface that NumPy documents.

Each takes `rng`, the `stream` of a `numpy.random.Generator`, which must outlive its use.
"""

import ctypes
import math
from typing import Any

import numpy as np
from numba import types
from numpy.random import _generator

from glmmkit.arrays import Floats
from glmmkit.numerics.jit import inline, subroutine
from glmmkit.numerics.native import FLOATS, external, stack

_LIBRARY = ctypes.CDLL(_generator.__file__)
_BINOMIAL_WORDS = 24  # room for NumPy's binomial_t, which has 17
_LARGEST_COUNT = 1e15


def _variate(name: str, result: Any, *parameters: Any) -> Any:
    address = ctypes.cast(getattr(_LIBRARY, f"random_{name}"), ctypes.c_void_p).value
    assert address
    return external(f"random_{name}", address, result(types.intp, *parameters))


uniform = _variate("standard_uniform", types.float64)
normal = _variate("standard_normal", types.float64)
exponential = _variate("standard_exponential", types.float64)
_gamma = _variate("standard_gamma", types.float64, types.float64)
_beta = _variate("beta", types.float64, types.float64, types.float64)
_poisson = _variate("poisson", types.int64, types.float64)
_binomial = _variate("binomial", types.int64, types.float64, types.int64, FLOATS)


def normals(rng: int, count: int) -> Floats:
    """Standard normal variates from a stream, for Python code."""
    out = np.empty(count)
    fill = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_void_p)
    fill(("random_standard_normal_fill", _LIBRARY))(rng, count, out.ctypes.data)
    return out


def stream(generator: np.random.Generator) -> int:
    return int(generator.bit_generator.ctypes.bit_generator.value or 0)


@inline
def gamma(rng: int, shape: float) -> float:
    """Of rate 1. A tiny shape would underflow to 0, which is outside the support."""
    return max(_gamma(rng, shape), 1e-290) if 0.0 < shape < math.inf else math.nan


@inline
def beta(rng: int, a: float, b: float) -> float:
    if not (0.0 < a < math.inf and 0.0 < b < math.inf):
        return math.nan
    return min(max(_beta(rng, a, b), 1e-290), 1.0 - 2.0**-53)


@inline
def poisson(rng: int, mean: float) -> float:
    if mean > _LARGEST_COUNT:
        return mean + math.sqrt(mean) * normal(rng)
    return float(_poisson(rng, mean)) if mean >= 0.0 else math.nan


@subroutine
def binomial(rng: int, p: float, trials: float) -> float:
    if not (0.0 <= p <= 1.0 and 0.0 <= trials <= _LARGEST_COUNT):
        return math.nan
    remembered = stack(_BINOMIAL_WORDS)
    remembered[0] = 0.0  # its first field says that nothing is remembered
    return float(_binomial(rng, p, int(trials), remembered))
