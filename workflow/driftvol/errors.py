"""The error raised for bad input, and the checks and wording that its messages share."""

from collections.abc import Collection, Mapping


class InputError(ValueError):
    """Data or settings that cannot be used. The message names the cause."""


def format_option(name: str) -> str:
    """Name an option for a message that may be read at the command line or in Python."""
    return f"--{name.replace('_', '-')} ({name}= in Python)"


def require_one_of(value: object, choices: Collection[str], name: str) -> None:
    """Raise InputError unless `value`, the parameter called `name`, is in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def reject_options(options: Mapping[str, object], condition: str) -> None:
    """Raise InputError if any of `options` is not None: it has an effect only under `condition`."""
    if names := [name for name, value in options.items() if value is not None]:
        raise InputError(f"{' and '.join(names)} can be given only {condition}")
