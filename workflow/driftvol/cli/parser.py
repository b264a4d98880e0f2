"""The argument parser, which lets FILE follow an option that takes a list of values."""

import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

_FILE_NAME = re.compile(r"(?i).*\.([ct]sv|txt|dat|gz|bz2|xz|zip|xls[xmb]?|ods|parquet|pq)")
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")


class ListAction(Action):
    """Defers the `type` and `choices` of an option's values, since the last value may be FILE."""

    def __init__(
        self, type: Callable[[str], Any] = str, choices: Sequence[Any] = (), **keywords: Any
    ) -> None:
        super().__init__(**keywords)
        self.value_type, self.value_choices = type, choices
        if choices and not self.metavar:
            self.metavar = f"{{{','.join(map(str, choices))}}}"

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, _: Any = None
    ) -> None:
        vars(namespace).setdefault("list_options", []).append((self, values))

    def convert_value(self, parser: ArgumentParser, text: str) -> Any:
        """Convert `text` to the option's type, or exit with a usage error."""
        try:
            value = self.value_type(text)
            if self.value_choices and value not in self.value_choices:
                raise ValueError(f"choose from {', '.join(map(str, self.value_choices))}")
        except (ValueError, TypeError, ArgumentTypeError) as error:
            parser.error(f"argument {self.option_strings[0]}: invalid value {text!r}: {error}")
        return value


class CommandParser(ArgumentParser):
    """A parser with one-line errors, no abbreviations, and support for `ListAction`."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")

    def parse_options(self, arguments: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
        """Return the options by destination, and the unknown arguments.

        Without a positional FILE, it is the last value of an option that has several. A value with
        a data file's suffix is preferred, then one that is no number or choice, then the latest.
        """
        namespace, unknown = self.parse_known_args(arguments)
        options = vars(namespace)
        list_options = options.pop("list_options", [])
        if options.get("file", "") is None:
            candidates = [option for option in reversed(list_options) if len(option[1]) > 1]
            if not candidates:
                self.error("the following arguments are required: FILE")
            _, values = max(candidates, key=lambda option: _rank_last_value(*option))
            options["file"] = Path(values.pop())
        for action, values in list_options:
            options[action.dest] = [action.convert_value(self, text) for text in values]
        return options, unknown


def _rank_last_value(action: ListAction, values: list[str]) -> tuple[bool, bool]:
    is_option_value = values[-1] in action.value_choices or _NUMBER.fullmatch(values[-1])
    return bool(_FILE_NAME.fullmatch(values[-1])), not is_option_value
