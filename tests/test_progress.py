"""Progress bars, on a pseudo-terminal."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from driftvol import progress

pty = pytest.importorskip("pty")

# The inner loop ends only once the test has seen its bar.
SCRIPT = """
import sys
from driftvol import progress
progress.DELAY_SECONDS = {delay}
with progress.show_progress("Outer [bold]work"):
    for chunk in progress.track_items([slice(0, 4), slice(4, 8), slice(8, 10)], "Inner"):
        print(chunk.start, chunk.stop, sys.stdin.readline(), end="")
print("rich" in sys.modules)
"""


def start_script(delay, stderr):
    command, pipe = [sys.executable, "-c", SCRIPT.format(delay=delay)], subprocess.PIPE
    environment = os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"}
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, env=environment)


def test_a_terminal_shows_nested_tasks_after_the_delay():
    reader, writer = pty.openpty()
    process, output = start_script(0, writer), b""
    os.close(writer)
    with os.fdopen(reader, "rb", buffering=0) as terminal:
        while b"Inner" not in output:
            output += terminal.read(4096)
        assert process.communicate(b"a\nb\nc\n")[0] == b"0 4 a\n4 8 b\n8 10 c\nTrue\n"
    assert b"Outer [bold]work" in output


def test_failures_on_several_threads_leave_no_task_or_thread(monkeypatch):
    def raise_in_loop():
        for _ in progress.track_items(range(10), "Work"):
            barrier.wait()
            raise ValueError

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    barrier, initial_threads = threading.Barrier(3), set(threading.enumerate())
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(raise_in_loop) for _ in range(3)]
    assert all(isinstance(future.exception(), ValueError) for future in futures)
    assert (progress._tasks, set(threading.enumerate())) == ([], initial_threads)


@pytest.mark.parametrize(("delay", "is_terminal"), [(0, False), (3600, True)])
def test_short_tasks_and_redirected_output_show_no_bar(delay, is_terminal):
    reader, writer = pty.openpty() if is_terminal else os.pipe()
    assert start_script(delay, writer).communicate(b"")[0].endswith(b"False\n")
    os.write(writer, b"end")
    assert os.read(reader, 4096) == b"end"
    os.close(reader)
    os.close(writer)
