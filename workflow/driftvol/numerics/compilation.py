"""Compiling loops with Numba, and caching their machine code in the user's cache directory."""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from driftvol.files import write_atomically
from driftvol.progress import show_progress


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` at its first call, unless its machine code is in the cache.

    Sums may be reordered and products fused, so that loops vectorise. NaN and infinity keep their
    meaning, and a division by zero raises nothing. The kernel releases the GIL.
    """
    decorate: Any = numba.njit(error_model="numpy", fastmath={"contract", "reassoc"}, nogil=True)
    kernel = decorate(function)
    kernel._cache = _KernelCache(function)
    kernel._compiler.compile = show_progress("Compiling, once only")(kernel._compiler.compile)
    return kernel


class _KernelCache(NullCache):
    """One file for each version of a kernel, named by a hash of all that its code depends on.

    Numba's own cache numbers its files through a shared index, so jobs that start together on
    different processors can load each other's code. It also misses changes in other modules, fails
    if no directory is writable, and loads the whole compiler, which takes 0.5 s.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        try:
            payload = pickle.loads(self._get_path(signature, context.codegen()).read_bytes())
        except OSError, EOFError, pickle.UnpicklingError:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._function.__name__} embeds an address, so it cannot be cached")
        with suppress(OSError), write_atomically(self._get_path(signature, result.codegen)) as path:
            path.write_bytes(dumps(result._reduce()))

    def _get_path(self, signature: Any, generator: Any) -> Path:
        config: Any = numba.config
        versions = sys.version, numba.__version__, np.__version__, config.BOUNDSCHECK
        key = hashlib.sha256(repr((signature, generator.magic_tuple(), versions)).encode())
        for part in (_read_source(__name__), *_iter_dependencies(self._function)):
            key.update(part)
        directory = config.CACHE_DIR or user_cache_path("driftvol") / "kernels"
        return Path(directory, f"{self._function.__name__}-{key.hexdigest()[:32]}")


def _iter_dependencies(function: Callable[..., Any]) -> Iterator[bytes]:
    """Yield the source of a kernel's module, and the functions and constants that it uses."""
    yield function.__module__.encode() + _read_source(function.__module__)
    values: list[Any] = [function.__globals__.get(name) for name in function.__code__.co_names]
    for value in values + [cell.cell_contents for cell in function.__closure__ or ()]:
        if isinstance(value, int | float | tuple | np.ndarray):
            yield pickle.dumps(value)
        elif inspect.isfunction(callee := inspect.unwrap(value)) and callee is not function:
            yield from _iter_dependencies(callee)


@cache
def _read_source(module: str) -> bytes:
    return Path(inspect.getfile(sys.modules[module])).read_bytes()
