"""Calling a kernel many times on the same arrays, without numba's check of their types."""

from collections.abc import Callable
from functools import partial
from typing import Any


class Bound:
    """`run(*scalars)` is `kernel(*arrays, *scalars)`.

    For a small model the check takes longer than the kernel. The arrays are fixed, so it is needed
    only once: later calls go straight to the compiled code.
    """

    def __init__(self, kernel: Callable[..., Any], *arrays: Any) -> None:
        self._kernel, self._arrays = kernel, arrays

    def run(self, *scalars: float) -> Any:
        result = self._kernel(*self._arrays, *scalars)
        # As a plain dict, because an ordered one hashes its keys to iterate, and these are slow.
        compiled = list(dict.values(getattr(self._kernel, "overloads", {})))
        entry = compiled[0].entry_point if len(compiled) == 1 else self._kernel
        vars(self)["run"] = partial(entry, *self._arrays)
        return result
