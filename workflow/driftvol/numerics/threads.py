"""The use of threads, arranged so that no result depends on their number."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from functools import cache
lazy from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

from driftvol.progress import track_chunks

MAX_THREAD_COUNT = 8  # bounds the memory of the chunks in progress; a convention
_get_controller = cache(ThreadpoolController)


def limit_blas_threads() -> AbstractContextManager[object]:
    """Use one BLAS thread: on small matrices more threads add overhead and change rounding."""
    return _get_controller().limit(limits=1, user_api="blas")


def map_items[Item, T](
    function: Callable[[Item], T], items: Sequence[Item], description: str
) -> Iterator[T]:
    """As `map_chunks`, for `function` of each of `items`."""
    return map_chunks(lambda chunk: function(items[chunk.start]), len(items), 1, description)


def map_chunks[T](
    function: Callable[[slice], T], count: int, size: int, description: str
) -> Iterator[T]:
    """Yield `function` of each slice that `track_chunks` gives, in order, from several threads.

    OMP_NUM_THREADS, which Snakemake sets for each job, limits their number.
    """
    requested = os.environ.get("OMP_NUM_THREADS", "")
    thread_count = int(requested) if requested.isdecimal() else os.process_cpu_count() or 1
    thread_count = min(thread_count, MAX_THREAD_COUNT)
    with closing(track_chunks(count, size, description)) as chunks:
        if thread_count <= 1 or count <= size:
            yield from map(function, chunks)
        else:
            with ThreadPoolExecutor(thread_count) as pool:
                yield from pool.map(function, chunks, buffersize=2 * thread_count)
