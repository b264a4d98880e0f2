"""Error messages for a config, each of which names its key."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from pydantic import ValidationError

from driftvol.errors import InputError


class ConfigError(InputError):
    """A config that cannot be used."""


@contextmanager
def report_config_errors(key: str) -> Iterator[None]:
    """Convert a TypeError or ValueError in the block to a ConfigError that names `key`."""
    try:
        yield
    except ConfigError:
        raise
    except ValidationError as error:
        raise ConfigError(f"invalid config: {_format_errors(key, error)}") from None
    except (TypeError, ValueError) as error:
        raise ConfigError(f"invalid config: {key}: {error}") from None


def require_known(key: str, names: Iterable[str], known_names: Collection[str]) -> None:
    """Raise ConfigError for the first of `names` that is not in `known_names`."""
    for name in names:
        if name not in known_names:
            matches = get_close_matches(name, known_names, 1)
            hint = f" (did you mean {matches[0]}?)" if matches else ""
            choices = f"is not one of {', '.join(known_names)}" if known_names else "is unknown"
            raise ConfigError(f"invalid config: {key}: {name!r}{hint} {choices}")


def _format_errors(section: str, error: ValidationError) -> str:
    lines = []
    for detail in error.errors():
        key = ".".join(filter(None, [section, *map(str, detail["loc"])]))
        message = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden":
            message = "unknown key"
        elif detail["type"] not in ("value_error", "missing"):
            message += f", not {detail['input']!r}"
        lines.append(f"{key}: {message}" if key else message)
    return "; ".join(lines)
