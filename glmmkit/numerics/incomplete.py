"""SciPy's incomplete gamma and beta functions and its normal quantile, for compiled code."""

import ctypes
from typing import Any

from numba import types
from numba.extending import get_cython_function_address
from scipy.special import cython_special

from glmmkit.numerics.jit import inline
from glmmkit.numerics.native import external

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)


def _special(name: str, arguments: int) -> Any:
    """Cython exports one function for each float type, and adds a last argument that we zero."""
    exported = next(
        key
        for key, capsule in vars(cython_special)["__pyx_capi__"].items()
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name
        and _capsule_name(capsule).startswith(b"double (double")
    )
    address = get_cython_function_address(cython_special.__name__, exported)
    return external(name, address, types.float64(*[types.float64] * arguments, types.intc))


_gammainc = _special("gammainc", 2)
_gammaincc = _special("gammaincc", 2)
_betainc = _special("betainc", 3)
_ndtri = _special("ndtri", 1)


@inline
def gamma_lower(shape: float, x: float) -> float:
    return _gammainc(shape, x, 0)


@inline
def gamma_upper(shape: float, x: float) -> float:
    return _gammaincc(shape, x, 0)


@inline
def beta_lower(a: float, b: float, x: float) -> float:
    return _betainc(a, b, x, 0)


@inline
def normal_quantile(p: float) -> float:
    return _ndtri(p, 0)
