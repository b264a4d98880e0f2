"""The base class and the field types of the objects in a saved fit."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

from driftvol.progress import show_progress


class Storable:
    """Base of the dataclasses that a saved fit consists of. Each has a tag in tags.py.

    Fields hold arrays, numbers, strings, None, `Storable` and `Deferred` objects, and lists, tuples
    and string-keyed dicts of those. Their names are part of the file format. A constant that a
    result depends on is a field too, so that changing its default affects no saved fit.
    """


def define_transient() -> Any:
    """Define a field that is not saved, such as solver state. It is None in a loaded object."""
    return field(default=None, repr=False, metadata={"transient": True})


class Deferred[T]:
    """A value that `resolve` computes once. `compute` and the data it holds are then released."""

    value: T

    def __init__(self, compute: Callable[[], T]) -> None:
        self.compute: Callable[[], T] | None = compute


def resolve[T](value: Deferred[T] | T) -> T:
    """Return the value of a `Deferred`, or `value` itself, as a loaded fit has it."""
    if not isinstance(value, Deferred):
        return value
    if (compute := value.compute) is not None:
        with show_progress("Computing bands and checks"):
            value.value, value.compute = compute(), None
    return value.value
