"""The separator of a text file, and which of its rows are header, data and footer.

Each column has a type: that of most of its later cells. Data rows agree with these types, and
header rows contradict them.
"""

import re
from collections.abc import Collection
from itertools import takewhile, zip_longest
from statistics import median, mode

import numpy as np

from driftvol.errors import InputError, format_option
from driftvol.io.cells import MAX_TYPED_COLUMNS, classify_cell, is_time_name, normalise_name

type Row = list[str]

MAX_HEADER_ROWS = 4  # TrackMate's header, the tallest tested
MIN_HEADER_TIMES = 4  # fewer numbers are evenly spaced by chance too often
_NUMERIC_TYPES = {"number", "date"}
WHITESPACE = r"\s+"
HEADER_OPTIONS = f"{format_option('skip_rows')} and {format_option('header_rows')}"
_TOTAL = r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|median|average|avg|count|sd|std(ev)?)\W*"
_COMMA_NUMBER = r"(-?\d+(,\d+)?([eE][-+]?\d+)?|NaN|NA|nan)"
_COMMA_NUMBERS = re.compile(rf"({_COMMA_NUMBER}( +|$))+")


def detect_separator(lines: list[str], decimal: str | None) -> str:
    """Return the separator that most of the later `lines` have. One column gets a tab."""
    lines = [re.sub('"[^"]*"', "q", line).strip(" \n") for line in lines if line[:2] != "# "]
    lines = list(filter(None, lines))
    body_lines = lines[len(lines) // 2 :]
    counts = {mark: sum(mark in line for line in body_lines) for mark in "\t;|, "}
    separators = [mark for mark, count in counts.items() if count > len(body_lines) / 2]
    if separators[:1] == [","] and all(map(_COMMA_NUMBERS.fullmatch, body_lines)):
        headers = [line for line in lines if re.search(r"\w", re.sub(_COMMA_NUMBER, "", line))]
        if not (headers or decimal or " " in separators):
            raise InputError(
                f"the comma in {body_lines[0]!r} may separate columns or mark decimals: pass "
                f"{format_option('separator')} or {format_option('decimal')}"
            )
        if decimal != "." and not any("," in line for line in headers):
            separators.remove(",")
    return [*separators, "\t"][0].replace(" ", WHITESPACE)


class Layout:
    """The column types of a file's first `rows`, and its `header_start` and `data_start` in them.

    The header has `header_rows` rows if that is given. It includes any row with all the
    `requested` names.
    """

    def __init__(self, rows: list[Row], requested: Collection[str], header_rows: int | None):
        types = [list(map(classify_cell, row[:MAX_TYPED_COLUMNS])) for row in rows]
        numeric_indices = [index for index, row in enumerate(types) if _NUMERIC_TYPES & set(row)]
        if not numeric_indices:
            raise InputError("the file has no rows of numbers")
        body_indices = numeric_indices[len(numeric_indices) // 2 :]
        self.rows, self._body = rows, [rows[index] for index in body_indices]
        columns = zip_longest(*(types[index] for index in body_indices))
        self._types = [mode([*filter(None, column)] or [""]) for column in columns]
        self.header_start = next(index for index, row in enumerate(rows) if any(row))
        self.data_start = min(self.header_start + (header_rows or 0), len(rows))
        if header_rows is None:
            self.header_start, self.data_start = self._find_header(requested)

    def count_footer_rows(self, rows: list[Row]) -> int:
        """Count the notes, totals and blank rows at the end of the file's last `rows`."""
        labels = [next(filter(None, row), "") for row in rows]
        # A path may be called Max, so that word needs further evidence.
        has_totals = self._types[0] != "text" or any(map(re.compile(_TOTAL).fullmatch, labels))
        pattern = _TOTAL + r"|(min|max)(imum)?" * has_totals
        for count, (row, label) in enumerate(zip(rows[::-1], labels[::-1], strict=True)):
            is_note = classify_cell(label) == "text" and not self._count_matches(row)[0]
            is_total = re.fullmatch(pattern, label) and labels.count(label) == 1
            if label and not (is_note or is_total):
                return count
        return len(rows)

    def has_row_names(self, header: Row) -> bool:
        """Return whether `header` omits a first column of row names, as R writes it."""
        first, *others = zip_longest(*self._body, fillvalue="")
        if len(others) != len(header) or not any(others[-1]) or len(set(first)) < len(first):
            return False
        is_counter = first[-1].isdigit() and int(first[-1]) <= len(self.rows)
        return not is_time_name(header[0]) or is_counter or self._types[1] == "date"

    def _count_matches(self, row: Row) -> tuple[int, int]:
        """Count the cells that agree with a column of numbers or dates, and those that do not."""
        pairs = zip(map(classify_cell, row), self._types, strict=False)
        is_match = [cell == column for cell, column in pairs if cell and column in _NUMERIC_TYPES]
        return sum(is_match), len(is_match) - sum(is_match)

    def _find_header(self, requested: Collection[str]) -> tuple[int, int]:
        rows, names = self.rows, {normalise_name(name) for name in requested if not name.isdigit()}
        matches, mismatches = np.array([self._count_matches(row) for row in rows]).T
        is_named = [bool(names) and names <= set(map(normalise_name, row)) for row in rows]
        named = np.flatnonzero(is_named & (mismatches > 0))[:1].tolist()
        is_data = matches > median(self._count_matches(row)[0] for row in self._body) / 2
        is_data[: sum(named)] = False
        first = int(np.argmax(is_data & (mismatches == 0)) or np.argmax(is_data))
        # Unlike a title, a header spans the table.
        half = median(sum(map(bool, row)) for row in self._body) / 2
        spanning = [i for i in range(first + 1) if len(rows[i]) > half <= sum(map(bool, rows[i]))]
        contradicting = [index for index in spanning if mismatches[index]]
        if candidates := named + [index for index in contradicting if not matches[index]]:
            start, stop = max(candidates), max(candidates) + 1
            for index in takewhile(lambda index: not matches[index], range(stop, first)):
                stop = index + 1 if mismatches[index] else stop  # units, or the name of an index
            min_start = max(stop - MAX_HEADER_ROWS, 0)
            while start > min_start and _is_header_level(rows[start - 1], rows[start]):
                start -= 1
            return start, stop
        if np.count_nonzero(is_data[:first]) > 1:
            self._reject_row(rows[np.argmax(is_data)], HEADER_OPTIONS)

        if contradicting:
            return contradicting[-1], contradicting[-1] + 1
        while first and rows[first - 1] and not mismatches[first - 1]:
            first -= 1  # data with missing cells
        first = next(index for index in range(first, len(rows)) if any(rows[index]))
        return first, first + self._is_numeric_header(rows[first])

    def _is_numeric_header(self, row: Row) -> bool:
        """Return whether a first row of numbers holds times or path numbers."""
        numbers, *body_numbers = map(_parse_row, (row, *self._body))
        steps = np.diff(numbers)
        if not row[0] and all(values[0] for values in self._body) and np.all(steps == 1):
            return True  # pandas leaves the index unnamed
        if len(steps) < 2 or steps.min() <= 0:
            return False
        is_even = np.allclose(steps, steps[0], rtol=0.01, atol=0)  # times may be rounded
        is_integral = not np.any(numbers % 1) and all(np.any(values % 1) for values in body_numbers)
        is_unusual = np.mean([np.all(np.diff(values) > 0) for values in body_numbers]) < 0.5
        is_labelled = is_unusual and classify_cell(row[0]) != "number"
        if len(numbers) >= MIN_HEADER_TIMES and (is_even or is_integral or is_labelled):
            return True
        if is_unusual and (is_integral or len(numbers) >= MIN_HEADER_TIMES):
            self._reject_row(row, f"1 or 0 as {format_option('header_rows')}")
        return False

    def _reject_row(self, row: Row, remedy: str) -> None:
        number, cells = self.rows.index(row) + 1, ", ".join(row[:MIN_HEADER_TIMES])
        raise InputError(f"row {number} ({cells}) may be a header or data: pass {remedy}")


def _is_header_level(row: Row, header: Row) -> bool:
    """Return whether `row`, just above `header`, is a header level and not a title."""
    return len(row) == len(header) and set(map(classify_cell, row[1:])) - {""} == {"text"}


def _parse_row(row: Row) -> np.ndarray:
    cells = [cell.replace(",", ".") for cell in row[:MAX_TYPED_COLUMNS]]
    pattern = re.compile(r"-?\d+\.?\d*([eE][-+]?\d\d?)?")
    return np.array([cell for cell in cells if pattern.fullmatch(cell)], float)
