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

MAX_HEADER_ROWS = 4  # TrackMate's header, the tallest that was tried
MIN_HEADER_TIMES = 4  # fewer numbers are evenly spaced by chance too often
WHITESPACE = r"\s+"
HEADER_OPTIONS = f"{format_option('skip_rows')} and {format_option('header_rows')}"
_TOTAL = r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|median|average|avg|count|sd|std(ev)?)\W*"
_COMMA_NUMBER = r"(-?\d+(,\d+)?([eE][-+]?\d+)?|NaN|NA|nan)"


def detect_separator(lines: list[str], decimal: str | None) -> str:
    """Return the separator that most of the later `lines` have. One column gets a tab."""
    lines = [re.sub('"[^"]*"', "q", line).strip(" \n") for line in lines if line[:2] != "# "]
    lines = list(filter(None, lines))
    later = lines[len(lines) // 2 :]
    marks = [mark for mark in "\t;|, " if sum(mark in line for line in later) > len(later) / 2]
    if marks[:1] == [","] and all(
        re.fullmatch(rf"({_COMMA_NUMBER}( +|$))+", each) for each in later
    ):
        headers = [line for line in lines if re.search(r"\w", re.sub(_COMMA_NUMBER, "", line))]
        if not (headers or decimal or " " in marks):
            raise InputError(
                f"the comma in {later[0]!r} may separate columns or mark decimals: give "
                f"{format_option('separator')} or {format_option('decimal')}"
            )
        if decimal != "." and not any("," in line for line in headers):
            marks.remove(",")
    return [*marks, "\t"][0].replace(" ", WHITESPACE)


class Layout:
    """The column types of a file's first `rows`, and its `header_start` and `data_start` in them.

    The header has `header_rows` rows if that is given. It includes any row with all the
    `requested` names.
    """

    def __init__(self, rows: list[Row], requested: Collection[str], header_rows: int | None):
        types = [list(map(classify_cell, row[:MAX_TYPED_COLUMNS])) for row in rows]
        numeric = [index for index, each in enumerate(types) if {"number", "date"} & set(each)]
        if not numeric:
            raise InputError("the file has no rows of numbers")
        later = numeric[len(numeric) // 2 :]
        self.rows, self._body = rows, [rows[index] for index in later]
        columns = zip_longest(*(types[index] for index in later))
        self._types = [mode([*filter(None, column)] or [""]) for column in columns]
        self.header_start = next(index for index, row in enumerate(rows) if any(row))
        self.data_start = min(self.header_start + (header_rows or 0), len(rows))
        if header_rows is None:
            self.header_start, self.data_start = self._find_header(requested)

    def count_footer_rows(self, rows: list[Row]) -> int:
        """Count the notes, totals and blank rows at the end of the file's last `rows`."""
        labels = [next(filter(None, row), "") for row in rows]
        # A path may be called Max, so that word needs further evidence.
        has_totals = self._types[0] != "text" or any(re.fullmatch(_TOTAL, each) for each in labels)
        pattern = _TOTAL + r"|(min|max)(imum)?" * has_totals
        for count, (row, label) in enumerate(zip(rows[::-1], labels[::-1], strict=True)):
            is_note = classify_cell(label) == "text" and not self._count_matches(row)[0]
            is_total = re.fullmatch(pattern, label) and labels.count(label) == 1
            if label and not (is_note or is_total):
                return count
        return len(rows)

    def has_row_names(self, header: Row) -> bool:
        """Tell whether `header` omits a first column of row names, as R writes it."""
        first, *others = zip_longest(*self._body, fillvalue="")
        if len(others) != len(header) or not any(others[-1]) or len(set(first)) < len(first):
            return False
        is_counter = first[-1].isdigit() and int(first[-1]) <= len(self.rows)
        return not is_time_name(header[0]) or is_counter or self._types[1] == "date"

    def _count_matches(self, row: Row) -> tuple[int, int]:
        """Count the cells that agree with a column of numbers or dates, and those that do not."""
        pairs = zip(map(classify_cell, row), self._types, strict=False)
        agree = [own == usual for own, usual in pairs if own and usual in ("number", "date")]
        return sum(agree), len(agree) - sum(agree)

    def _find_header(self, requested: Collection[str]) -> tuple[int, int]:
        rows, names = self.rows, {normalise_name(each) for each in requested if not each.isdigit()}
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
            for index in takewhile(lambda each: not matches[each], range(stop, first)):
                stop = index + 1 if mismatches[index] else stop  # units, or the name of an index
            while start > max(stop - MAX_HEADER_ROWS, 0) and _is_level(
                *rows[start - 1 : start + 1]
            ):
                start -= 1
            return start, stop
        if np.count_nonzero(is_data[:first]) > 1:
            raise InputError(f"the header cannot be told from the data: give {HEADER_OPTIONS}")
        if contradicting:
            return contradicting[-1], contradicting[-1] + 1
        while first and rows[first - 1] and not mismatches[first - 1]:
            first -= 1  # data with missing cells
        first = next(index for index in range(first, len(rows)) if any(rows[index]))
        return first, first + self._is_numeric_header(rows[first])

    def _is_numeric_header(self, row: Row) -> bool:
        """Tell whether a first row of numbers holds times or path numbers."""
        own, *others = map(_parse_row, (row, *self._body))
        steps = np.diff(own)
        if not row[0] and all(each[0] for each in self._body) and np.all(steps == 1):
            return True  # pandas leaves the index unnamed
        if len(steps) < 2 or steps.min() <= 0:
            return False
        is_even = np.allclose(steps, steps[0], rtol=0.01, atol=0)  # times may be rounded
        is_integral = not np.any(own % 1) and all(np.any(each % 1) for each in others)
        is_unusual = np.mean([np.all(np.diff(each) > 0) for each in others]) < 0.5
        is_labelled = is_unusual and classify_cell(row[0]) != "number"
        if len(own) >= MIN_HEADER_TIMES and (is_even or is_integral or is_labelled):
            return True
        if is_unusual and (is_integral or len(own) >= MIN_HEADER_TIMES):
            raise InputError(
                f"the first row increases ({', '.join(row[:MIN_HEADER_TIMES])}), so it may be "
                f"a header of times or data: give 1 or 0 as {format_option('header_rows')}"
            )
        return False


def _is_level(row: Row, header: Row) -> bool:
    """Tell whether `row`, just above `header`, is a further level of it and not a title."""
    return len(row) == len(header) and set(map(classify_cell, row[1:])) - {""} == {"text"}


def _parse_row(row: Row) -> np.ndarray:
    cells = [cell.replace(",", ".") for cell in row[:MAX_TYPED_COLUMNS]]
    return np.array(
        [cell for cell in cells if re.fullmatch(r"-?\d+\.?\d*([eE][-+]?\d\d?)?", cell)], float
    )
