"""Timing a task and its baselines alternately, so that all run under the same load."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from statistics import median

type Task = Callable[[], object]
type Rows = Iterator[dict[str, str]]

# Conventions that keep a full run near half an hour.
ROUND_SECONDS = 0.1  # a shorter task is repeated within its round
MIN_SECONDS, MAX_SECONDS = 2.0, 10.0  # of measurement, after the warm-up round
MIN_ROUNDS, MAX_ROUNDS = 5, 11
SINGLE_ROUND_SECONDS = 20.0  # a first round this long is the measurement

# A process inherits its parent's peak memory, so a small parent has to do the measuring.
_MEMORY_WRAPPER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Command:
    """A task that runs in a new process."""

    def __init__(self, arguments: list[object]) -> None:
        self._arguments = [str(argument) for argument in arguments]

    def __call__(self) -> None:
        subprocess.run(self._arguments, stdout=subprocess.DEVNULL, check=True)

    def measure_peak_bytes(self) -> float:
        """Run the command, and return the peak memory of its largest process."""
        command = [sys.executable, "-c", _MEMORY_WRAPPER, *self._arguments]
        return 1024.0 * int(subprocess.check_output(command))


def time_task(task: Task) -> tuple[float, object]:
    """Return the seconds that one call of `task` takes, and its result."""
    start = time.perf_counter()
    result = task()
    return time.perf_counter() - start, result


def measure_peak_bytes(task: Task) -> float:
    """Measure a Command's peak memory, or the most that Python and NumPy allocate in a call."""
    if isinstance(task, Command):
        return task.measure_peak_bytes()
    tracemalloc.start()
    task()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _time_round(task: Task) -> float:
    """Repeat a short task, which would otherwise be timed on a cache that another left cold."""
    seconds = [time_task(task)[0]]
    while sum(seconds) < ROUND_SECONDS:
        seconds.append(time_task(task)[0])
    return median(seconds)


def time_alternately(*tasks: Task) -> list[float]:
    """Return each task's median seconds. The warm-up round is dropped unless it is very long."""
    rounds = [[_time_round(task) for task in tasks]]
    elapsed = 0.0
    while sum(rounds[0]) < SINGLE_ROUND_SECONDS and len(rounds) <= MAX_ROUNDS:
        rounds.append([_time_round(task) for task in tasks])
        elapsed += sum(rounds[-1])
        if elapsed > MIN_SECONDS and (len(rounds) > MIN_ROUNDS or elapsed > MAX_SECONDS):
            break
    return [median(column) for column in zip(*(rounds[1:] or rounds), strict=True)]


def format_duration(seconds: float) -> str:
    """Format to three significant digits, in ms below one second."""
    if seconds < 0.9995:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:,.{3 if seconds < 999 else 5}g} s"


def format_row(
    name: str, seconds: float, peak_bytes: float, baseline: str, baseline_seconds: float
) -> dict[str, str]:
    """Format one line of a benchmark table."""
    ratio = baseline_seconds / seconds
    speedup = f"{ratio:,.{0 if ratio > 20 else 1}f}x faster"
    return {
        "task": name,
        "time": format_duration(seconds),
        "peak MB": f"{peak_bytes / 1e6:,.{1 if peak_bytes < 1e7 else 0}f}",
        "baseline": baseline,
        "its time": format_duration(baseline_seconds),
        "ratio": speedup if ratio >= 1 else f"{1 / ratio:.2f}x its time",
    }


def compare_tasks(name: str, task: Task, baselines: dict[str, Task]) -> Rows:
    """Time `task` beside the named `baselines`, and yield a row for each of them."""
    seconds, *baseline_times = time_alternately(task, *baselines.values())
    peak = measure_peak_bytes(task)
    for baseline, baseline_seconds in zip(baselines, baseline_times, strict=True):
        yield format_row(name, seconds, peak, baseline, baseline_seconds)
