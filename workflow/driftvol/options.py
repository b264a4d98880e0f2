"""Options as dataclass fields, shared by the functions, the commands and the config."""

from collections.abc import Mapping
from dataclasses import Field, field, fields
from typing import Any


def define_option(default: Any, description: str, **argument: Any) -> Any:
    """Define a dataclass field that is also a command-line option.

    Parameters
    ----------
    default : object
        The field's default.
    description : str
        The help text.
    **argument
        Keywords of `ArgumentParser.add_argument`, such as `type`, `nargs` and `choices`.
    """
    return field(default=default, metadata={"argument": argument | {"help": description}})


def list_options(cls: Any) -> dict[str, Field[Any]]:
    """List the constructor fields of a dataclass, or of an instance of one, by name."""
    return {option.name: option for option in fields(cls) if option.init}


def select_options(cls: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Select the `options` that are fields of `cls` and are not None."""
    names = list_options(cls)
    return {name: value for name, value in options.items() if name in names and value is not None}


def extract_options[T](cls: type[T], options: dict[str, Any]) -> T:
    """Construct the dataclass `cls` from its fields in `options`, and remove those from it."""
    instance = cls(**select_options(cls, options))
    for name in list_options(cls):
        options.pop(name, None)
    return instance
