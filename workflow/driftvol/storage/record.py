"""The contents of a saved object, before the object is built."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


class Record(SimpleNamespace):
    """A `tag`, and the stored fields as further attributes."""

    def __init__(self, tag: str, /, **fields: Any) -> None:
        super().__init__(tag=tag, **fields)

    def get_fields(self, *excluded_names: str) -> dict[str, Any]:
        """Return the stored fields by name, without `excluded_names`."""
        excluded = {"tag", *excluded_names}
        return {name: value for name, value in vars(self).items() if name not in excluded}


def map_records(function: Callable[[Record], Any], value: Any) -> Any:
    """Replace each record within `value` with `function` of it, the innermost first."""
    match value:
        case Record():
            return function(Record(value.tag, **map_records(function, value.get_fields())))
        case list() | tuple():
            return type(value)(map_records(function, item) for item in value)
        case dict():
            return {key: map_records(function, item) for key, item in value.items()}
    return value
