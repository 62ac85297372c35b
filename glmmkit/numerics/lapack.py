"""SciPy's BLAS and LAPACK, called from kernels by symbol name so that they can still be cached."""

from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic

LOWER, UPPER, RIGHT, PLAIN, TRANSPOSED = b"LURNT"


def _fortran(library: str, routine: str) -> Any:
    """The routine as a function of one tuple: arrays go by address, and numbers by reference.

    It returns what was left in the last argument, which for LAPACK is the error code.
    """
    symbol = f"glmmkit_{routine}"
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", routine)
    binding.add_symbol(symbol, address)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        passed = []
        for position, kind in enumerate(signature.args[0]):
            value = builder.extract_value(values[0], position)
            if isinstance(kind, types.Array):
                passed.append(context.make_array(kind)(context, builder, value).data)
                continue
            if isinstance(kind, types.Integer):
                value = builder.trunc(value, ir.IntType(32))
            passed.append(cgutils.alloca_once_value(builder, value))
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), passed)
        return builder.load(passed[-1])

    def typing(typing_context: Any, arguments: Any) -> Any:
        return types.int32(arguments), generate

    return intrinsic(typing)


dgemm = _fortran("blas", "dgemm")
dtrsm = _fortran("blas", "dtrsm")
dpotrf = _fortran("lapack", "dpotrf")
dpotri = _fortran("lapack", "dpotri")
