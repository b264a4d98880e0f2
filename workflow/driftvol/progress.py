"""Progress bars on standard error, if it is a terminal."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Thread
from time import monotonic

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.table import Table
lazy from rich.text import Text

DELAY_SECONDS = 1.0  # a shorter task shows no bar, and does not import rich; a convention
BAR_WIDTH = 30


@dataclass(eq=False)
class Task:
    """A running task: `completed` of `total` units are done. `total` is None if unknown."""

    description: str
    total: int | None
    start_time: float
    completed: int = 0


_tasks: list[Task] = []  # the outermost first


@contextmanager
def show_progress(description: str, total: int | None = None) -> Iterator[Task]:
    """Show a bar during the block, once the outermost such block has lasted DELAY_SECONDS."""
    task, finished, display = Task(description, total, monotonic()), Event(), None
    if not _tasks and sys.stderr is not None and sys.stderr.isatty():
        display = Thread(target=_display_tasks, args=[finished], daemon=True)
        display.start()
    _tasks.append(task)
    try:
        yield task
    finally:
        _tasks.remove(task)
        finished.set()
        if display:
            display.join()


def track_items[T](items: Sequence[T], description: str) -> Generator[T]:
    """Yield each of `items`, showing progress."""
    with show_progress(description, len(items)) as task:
        for item in items:
            yield item
            task.completed += 1


def _display_tasks(finished: Event) -> None:
    if finished.wait(DELAY_SECONDS):
        return
    with Live(
        console=Console(stderr=True),
        get_renderable=_render_tasks,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ):
        finished.wait()


def _render_tasks() -> Table:
    table = Table.grid(padding=(0, 1))
    for task in _tasks.copy():
        bar = ProgressBar(task.total, task.completed, BAR_WIDTH)
        table.add_row(Text(task.description), bar, f"{monotonic() - task.start_time:.0f} s")
    return table
