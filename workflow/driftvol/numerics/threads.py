"""The use of threads, arranged so that no result depends on their number."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from importlib import import_module
from threading import Lock
lazy from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from driftvol.numerics.arrays import iter_chunks
from driftvol.progress import track_items

MAX_THREAD_COUNT = 8  # bounds the memory of the chunks in progress; a convention

_blas_lock = Lock()
# For each active `limit_blas_threads` block, the thread counts from before the first of them.
_original_thread_counts: list[list[int]] = []


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Use one BLAS thread: on small matrices more threads add overhead and change rounding.

    The limit is process-wide. Blocks may overlap on several threads, and the last to exit restores
    the original counts.
    """
    libraries, stack = _list_blas_libraries(), _original_thread_counts
    with _blas_lock:
        stack.append(stack[0] if stack else _swap_thread_counts([1] * len(libraries)))
    try:
        yield
    finally:
        with _blas_lock:
            original_counts = stack.pop()
            if not stack:
                _swap_thread_counts(original_counts)


@cache
def _list_blas_libraries() -> list[LibController]:
    import_module("scipy.linalg")  # SciPy has its own BLAS, and only loaded libraries are found
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _swap_thread_counts(counts: list[int]) -> list[int]:
    """Set the thread count of each BLAS library, and return the previous ones."""
    previous_counts = [library.num_threads for library in _list_blas_libraries()]
    for library, count in zip(_list_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()  # so that another thread can restore them
    return previous_counts


def map_items[Item, T](
    function: Callable[[Item], T], items: Sequence[Item], description: str
) -> Iterator[T]:
    """Yield `function` of each of `items`, in order, from several threads, showing progress.

    OMP_NUM_THREADS, which Snakemake sets for each job, limits their number.
    """
    requested = os.environ.get("OMP_NUM_THREADS", "")
    thread_count = int(requested) if requested.isdecimal() else os.process_cpu_count() or 1
    thread_count = min(thread_count, MAX_THREAD_COUNT)
    with closing(track_items(items, description)) as tracked:
        if min(thread_count, len(items)) <= 1:
            yield from map(function, tracked)
        else:
            with ThreadPoolExecutor(thread_count) as pool:
                yield from pool.map(function, tracked, buffersize=2 * thread_count)


def map_chunks[T](
    function: Callable[[slice], T], count: int, size: int, description: str
) -> Iterator[T]:
    """As `map_items`, for consecutive slices of at most `size` that cover range(`count`)."""
    return map_items(function, list(iter_chunks(count, size)), description)
