"""The decorators that compile glmmkit's kernels, and the cache behind them.

`kernel` is called from Python. `subroutine` and `inline` are called from other compiled code
only, which spares the wrappers that take much of numba's compile time. `pointer` turns a function
into an address that any kernel can `call`, without being recompiled for it.
"""

import atexit
import hashlib
import logging
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from llvmlite import ir
from numba.core import event, types
from numba.extending import intrinsic, register_jitable
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE_PARENT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(r"^from (glmmkit[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_cache_setting = threading.RLock()


@cache
def _cache_root() -> Path:
    """The user's cache folder or, where that cannot be written, a private one for this process."""
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("glmmkit"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        root = Path(tempfile.mkdtemp(prefix="glmmkit-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


@cache
def source_hash(module: str) -> str:
    """A hash of a module and of all that it imports from glmmkit.

    numba looks only at a kernel's own file, so it would miss an edit to a callee elsewhere.
    """
    stem = _PACKAGE_PARENT.joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    if not path.is_file():
        return ""
    source = path.read_text(encoding="utf-8")
    imported = [
        source_hash(f"{parent}.{name}") or source_hash(parent)
        for parent, names in _OWN_IMPORT.findall(source)
        for name in re.findall(r"\w+", names)
    ]
    return hashlib.sha256("".join([source, *imported]).encode()).hexdigest()[:16]


@contextmanager
def _cached_for(module: str) -> Iterator[None]:
    """numba reads its cache folder when a function is decorated: give it ours for that moment."""
    with _cache_setting:
        theirs = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(_cache_root() / source_hash(module))
        try:
            yield
        finally:
            numba.config.CACHE_DIR = theirs


class _FirstRunNotice(event.Listener):
    said = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("glmmkit."):
            self.said = True
            logging.getLogger("glmmkit").warning(
                "glmmkit is compiling its kernels for this kind of fit; later runs reuse them."
            )

    def on_end(self, compilation: Any) -> None:
        """Nothing is said when compiling ends."""


event.register("numba:compile", _FirstRunNotice())


def _options(sums: bool = False, allocates: bool = True) -> dict[str, Any]:
    # Infinities and NaN keep their meaning: only fused multiply-adds are allowed and, with `sums`,
    # the reordering that lets a sum vectorise. Code that allocates nothing counts no references.
    flags = {"contract", "reassoc", "nsz"} if sums else {"contract"}
    return {"fastmath": flags, "error_model": "numpy", "_nrt": allocates}


@overload
def kernel(function: Function) -> Function: ...
@overload
def kernel(*, sums: bool = ..., allocates: bool = ...) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, **choices: bool) -> Any:
    """Compile on first call and keep the result on disk. The kernel releases the GIL."""
    if function is None:
        return partial(kernel, **choices)
    with _cached_for(function.__module__):
        return numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **_options(**choices))(
            function
        )


@overload
def subroutine(function: Function) -> Function: ...
@overload
def subroutine(*, sums: bool = ...) -> Callable[[Function], Function]: ...
def subroutine(function: Any = None, **choices: bool) -> Any:
    """A part of a kernel. It allocates nothing, and returns no array."""
    if function is None:
        return partial(subroutine, **choices)
    return register_jitable(no_cfunc_wrapper=True, **_options(allocates=False, **choices))(function)


def inline(function: Function) -> Function:
    """A scalar function that is pasted into its caller, so that a loop around it can vectorise."""
    decorate = register_jitable(
        forceinline=True, no_cfunc_wrapper=True, **_options(allocates=False)
    )
    return cast(Function, decorate(function))


_pointed_to: list[Any] = []  # an address is valid only while its compiled function lives


def pointer(function: Callable[..., None], arguments: tuple[Any, ...], *, module: str) -> int:
    """Compile `function` now, and give the address by which kernels `call` it.

    `module` is the one whose source decides what the function does. Code from outside glmmkit is
    compiled afresh in each process, since nothing tells us when it changes.
    """
    with _cached_for(module):
        compiled = numba.cfunc(
            types.void(*arguments), cache=module.startswith("glmmkit."), **_options(allocates=False)
        )(function)
    _pointed_to.append(compiled)
    return int(compiled.address)


@intrinsic
def call(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address` on a tuple. An array is passed as its data pointer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        passed = []
        for position, kind in enumerate(arguments):
            value = builder.extract_value(values[1], position)
            if isinstance(kind, types.Array):
                value = context.make_array(kind)(context, builder, value).data
            passed.append(value)
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(builder.inttoptr(values[0], prototype.as_pointer()), passed)
        return context.get_dummy_value()

    return types.void(types.intp, arguments), generate
