"""Compiling loops with Numba, and caching their machine code in the user's cache directory.

Numba's cache has an index that simultaneous processes can corrupt, no checksums, and no record of
other modules or of the compiler's settings. So Numba caches into a temporary directory, which is
stored as a ZIP archive: written atomically, verified by CRC, and named by a hash of all that the
code depends on. Numba's index inside an archive has one entry for each kind of processor.
"""

import hashlib
import inspect
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any
from zipfile import ZipFile

import numba
import numpy as np
from numba.extending import overload
from platformdirs import user_cache_path

from driftvol.files import write_atomically
from driftvol.progress import show_progress

type Function = Callable[..., Any]

# These differ between jobs and do not affect the code. Any other setting is assumed to affect it.
_IGNORED_SETTINGS = re.compile("CACHE|THREAD|GDB")
_config: Any = numba.config  # its attributes are created at run time
_lock = Lock()


def compile_kernel(function: Function, reassociate: bool = True) -> Any:
    """Compile `function` at its first call with each signature, unless the code is in the cache.

    Products may be fused with sums. If `reassociate`, operations may be reordered, so that sums
    vectorise. NaN and infinity keep their meaning, and a division by zero raises nothing. The
    kernel takes positional arguments, releases the GIL, and can be called from other kernels.
    """
    if _config.DISABLE_JIT:
        return function
    _read_source(function.__module__)  # now, as the file may be edited before the first call
    flags = {"contract", "reassoc"} if reassociate else {"contract"}
    options: Any = {"error_model": "numpy", "fastmath": flags, "nogil": True}
    load_dispatcher = cache(partial(_load_dispatcher, function, options))
    dispatchers: dict[object, Function] = {}

    @wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        key = _describe_type(arguments)
        if key not in dispatchers:
            with _lock:
                dispatchers[key] = load_dispatcher(tuple(map(numba.typeof, arguments)))
        return dispatchers[key](*arguments)

    # Inlining lets Numba remove the reference counting of array views.
    overload(call_kernel, options | {"forceinline": True}, strict=False)(lambda *_: function)
    return call_kernel


# For loops that need no vectorised sum. Reordering would turn products into slower divisions.
compile_ordered_kernel = partial(compile_kernel, reassociate=False)


def _describe_type(value: Any) -> object:
    """Return what determines `numba.typeof(value)`, which is too slow to use at every call."""
    if isinstance(value, np.ndarray | np.void):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    return (type(value), *map(_describe_type, value)) if isinstance(value, tuple) else type(value)


def _load_dispatcher(
    function: Function, options: dict[str, Any], signature: tuple[Any, ...]
) -> Function:
    """Load the code for `signature` from its archive, or else compile it and write the archive."""
    archive_path = _compute_archive_path(function, signature)
    with show_progress("Compiling or loading kernels"):
        with suppress(OSError), TemporaryDirectory(prefix="driftvol-") as temporary:
            dispatcher = _create_dispatcher(function, options, temporary)
            directory = Path(dispatcher.stats.cache_path)
            for name, content in _read_archive(archive_path).items():
                (directory / Path(name).name).write_bytes(content)
            dispatcher.compile(signature)
            if dispatcher.stats.cache_misses:
                _write_archive(archive_path, directory)
            return dispatcher
        return numba.njit(signature, **options)(function)


def _create_dispatcher(function: Function, options: dict[str, Any], cache_directory: str) -> Any:
    """Decorate `function`. Numba reads the location of its cache only then, so it is restored."""
    original = _config.CACHE_DIR, _config.CACHE_LOCATOR_CLASSES
    _config.CACHE_DIR, _config.CACHE_LOCATOR_CLASSES = cache_directory, ""
    try:
        return numba.njit(cache=True, **options)(function)
    finally:
        _config.CACHE_DIR, _config.CACHE_LOCATOR_CLASSES = original


def _read_archive(path: Path) -> dict[str, bytes]:
    """Read the files in the archive at `path`, or none if it is missing or corrupt."""
    # A corrupt header makes zipfile raise any of a dozen unrelated exception types.
    with suppress(Exception), ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
    return {}


def _write_archive(path: Path, directory: Path) -> None:
    with suppress(OSError), write_atomically(path) as temporary, ZipFile(temporary, "w") as archive:
        for file in directory.iterdir():
            archive.write(file, file.name)


def _compute_archive_path(function: Function, signature: tuple[Any, ...]) -> Path:
    # Numba reads the environment again when it compiles, so its configuration is not enough.
    settings = {f"config.{name}": value for name, value in vars(_config).items() if name.isupper()}
    settings |= {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    relevant = sorted(item for item in settings.items() if not _IGNORED_SETTINGS.search(item[0]))
    versions = sys.version, numba.__version__, np.__version__
    key = hashlib.sha256(repr((function.__qualname__, signature, versions, relevant)).encode())
    for part in (_read_source(__name__), *_iter_dependencies(function)):
        key.update(part)
    directory = _config.CACHE_DIR or user_cache_path("driftvol") / "kernels"
    return Path(directory, f"{function.__name__}-{key.hexdigest()[:32]}.zip")


def _iter_dependencies(function: Function) -> Iterator[bytes]:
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
