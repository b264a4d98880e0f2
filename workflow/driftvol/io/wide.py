"""Wide tables: a path in each row, or in each column."""

import re

import numpy as np
import pandas as pd

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.errors import InputError, format_option
from driftvol.io.cells import classify_cell, normalise_name, parse_numbers, strip_text
from driftvol.io.dates import parse_times
from driftvol.io.options import TableOptions, TrackOptions, as_list
from driftvol.io.path_checks import MIN_COMPARED_ROWS, SAMPLE_SIZE, detect_orientation
from driftvol.io.table import Table
from driftvol.io.time_units import Times
from driftvol.numerics.arrays import Array, require_within_limit

# The thresholds were chosen during development.
MAX_SCALE_RATIO = 20  # between the mean steps of two columns of one quantity
MIN_REPEATED_FRACTION = 0.7  # of equal steps, in a column of labels or times
MIN_HOMOGENEOUS_FRACTION = 0.75  # of columns with a similar name or type; the rest are outliers
MIN_PATTERN_STEPS = 6  # fewer are all whole or all positive by chance too often
TYPE_SAMPLE_SIZE = 20  # evenly spaced rows, in which a column of text has some text
MAX_COUNTER_JITTER = 0.05  # of the step, in a column of rounded times
_LABEL_NAME = r"id|index|unnamed: 0|path|track|cell|particle|subject|name|.* id"
_STATISTIC_NAME = "mean|average|median|sd|std|sem"
_AXIS_NAME = r"\b([xyz])\d*\b"


def read_wide_table(
    table: Table,
    columns: list[int],
    times: Times | None,
    options: TrackOptions,
    log: PreprocessingLog,
) -> tuple[Array, Times | None, list[int]]:
    """Read the `columns` of a table as paths.

    Parameters
    ----------
    table : Table
    columns : list of int
        Those not yet known to hold times or labels.
    times : Times, optional
        Of the table's rows.
    options : TrackOptions
    log : PreprocessingLog

    Returns
    -------
    paths : ndarray, shape (N, n + 1)
    times : Times of shape (n + 1,), or None
    columns : list of int
        Those that held positions.
    """
    matrix, columns, text_columns = _read_matrix(table, columns, log)
    labels = [table[index] for index in text_columns]
    counter = read_float_index(table)[0]
    is_label = re.fullmatch(_LABEL_NAME, normalise_name(table.get_name(columns[0])))
    is_unnamed = table.has_header and not table.headers[columns[0]]
    if len(columns) > 1 and (is_label or is_unnamed or (not times and _is_counter(matrix))):
        log.notes.append(f"The column {table.get_name(columns[0])!r} was not read as positions.")
        labels.append(pd.Series(matrix[:, 0]))
        counter, matrix, columns = Times(matrix[:, 0]), matrix[:, 1:], columns[1:]

    names = [table.get_name(index) for index in columns]
    paths_in = options.paths_in or ("columns" if times else detect_orientation(matrix))
    if not options.paths_in and (
        not paths_in
        or any(1 < column.nunique() < column.count() for column in labels)
        or _has_heterogeneous_names(names, paths_in)
        or _has_heterogeneous_columns(matrix, paths_in)
    ):
        raise InputError(
            f"the columns are {table.describe_columns()}: for a long table or one series, name "
            f"the positions with {format_option('value')}; for a wide one, pass rows or "
            f"columns as {format_option('paths_in')}"
        )
    log.notes.append(f"Each of the table's {paths_in} was read as one path.")
    if paths_in == "rows":
        if times:
            raise InputError(f"a time column needs columns as {format_option('paths_in')}")
        has_times = table.has_header and options.time != ""
        return matrix, _parse_header_times(names, options) if has_times else None, columns
    if not times and counter and options.time != "" and np.all(_list_steps(counter.values) > 0):
        times = counter
    return matrix.T, times, columns


def read_float_index(table: Table) -> tuple[Times | None, list[int]]:
    """Return a data frame's index as times, and its column, if it is one level of floats."""
    if [table.frame[index].dtype.kind for index in table.index_columns] != ["f"]:
        return None, []
    return Times(table[table.index_columns[0]].to_numpy(float)), table.index_columns


def _read_matrix(
    table: Table, columns: list[int], log: PreprocessingLog
) -> tuple[Array, list[int], list[int]]:
    """Return the numbers, their columns, and the columns of text."""
    if not (len(table) and columns):
        raise InputError("too few points: the table is empty")
    require_within_limit(len(table) * len(columns))
    frame, indices = table.frame[columns], np.array(columns)
    is_text = np.zeros(len(columns), dtype=bool)
    if all(dtype.kind in "fiu" for dtype in frame.dtypes):
        cells = pd.Series(frame.to_numpy(float, na_value=np.nan).ravel("F"))
    else:
        # As one column, which is faster and lets all the cells determine the decimal mark.
        parts = [column for _, column in frame.items()]
        cells = pd.concat(parts, ignore_index=True, sort=False).astype("str")
        is_text = _find_text_columns(cells, len(table), table.options)
        cells = cells[~is_text.repeat(len(table))] if is_text.any() else cells
        log.count_excluded("columns of text", is_text.sum())
    if is_text.all():
        raise InputError(f"none of the columns {table.describe_columns()} holds numbers")
    columns = indices[~is_text].tolist()
    try:
        values = parse_numbers(cells.rename("of positions"), table.options, table.decimal_mark)
    except InputError:
        for index in columns:  # raises the same error with its column and row
            parse_numbers(table[index], table.options, table.decimal_mark)
        raise
    table.reject_sentinels(values, "the table")
    matrix = values.reshape(len(columns), -1).T
    if len(columns) > 1 and not table.headers[columns[-1]] and np.isnan(matrix[:, -1]).all():
        matrix, columns = matrix[:, :-1], columns[:-1]  # the rows end in a separator
    return matrix, columns, indices[is_text].tolist()


def _find_text_columns(cells: pd.Series, row_count: int, options: TableOptions) -> Array:
    """Mask the columns that are mostly text, and a first one of both text and whole numbers.

    `cells` are in column order. A later column is read in full only if a sample is not all numbers.
    """

    def count_numbers(columns: Array, row_step: int) -> Array:
        """Count the filled and the numeric cells of the marked `columns`; shape (2, count)."""
        mask = np.outer(columns, np.arange(row_count) % row_step == 0)
        text = strip_text(pd.Series(cells.array[mask.ravel()]), as_list(options.missing))
        is_numeric = text.str.match("[^0-9A-Za-z#]*[0-9][^A-DF-Za-df-z:]*([dD][-+][0-9]+)?$")
        return np.reshape([text.notna(), is_numeric], (2, columns.sum(), -1)).sum(axis=2)

    is_text = np.ones(len(cells) // row_count, dtype=bool)
    filled, numeric = count_numbers(is_text, 1 + row_count // TYPE_SAMPLE_SIZE)
    is_text[1:] = ((numeric < filled) | (filled == 0))[1:]
    filled, numeric = count_numbers(is_text, 1)
    is_text[is_text.copy()] = filled > 2 * numeric
    integral = strip_text(cells[:row_count], as_list(options.missing)).str.isdigit().sum()
    is_text[0] |= filled[0] > numeric[0] == integral
    return is_text


def _list_steps(values: Array) -> Array:
    return np.diff(values[~np.isnan(values)])


def _is_counter(matrix: Array) -> bool:
    """Return whether the first column increases evenly, or in a way that the others do not."""
    steps = _list_steps(matrix[:, 0])
    if len(steps) < 2 or steps.min() <= 0:
        return False
    is_integral = not np.any(steps % 1) and np.any(matrix[:, 1] % 1 > 0)
    decreases = np.any(np.diff(matrix[:SAMPLE_SIZE, 1:], axis=0) < 0, axis=0)
    is_only_increasing = len(steps) >= MIN_COMPARED_ROWS and decreases.all()
    return bool(np.ptp(steps) < MAX_COUNTER_JITTER * steps[0] or is_integral or is_only_increasing)


def _has_heterogeneous_names(names: list[str], paths_in: str) -> bool:
    """Return whether the columns are named for labels, statistics or different quantities."""
    words = list(map(normalise_name, names))
    if any(re.fullmatch(f"{_LABEL_NAME}|{_STATISTIC_NAME}", word) for word in words):
        return True
    if paths_in == "columns":
        axes = {axis for word in words for axis in re.findall(_AXIS_NAME, word)}
        numbered = np.mean([bool(re.search(r"\d", word)) for word in words])
        return len(axes) > 1 or bool(MIN_HOMOGENEOUS_FRACTION <= numbered < 1)
    stems = {re.sub(r"[-\d.,]+(e[-+]\d+)?", "", word) for word in words}
    return len(stems) > 1 and any(classify_cell(name) != "date" for name in names)


def _has_heterogeneous_columns(matrix: Array, paths_in: str) -> bool:
    """Return whether a column holds labels or times, or is on another scale than the rest."""
    sample = pd.DataFrame(matrix[:SAMPLE_SIZE, :SAMPLE_SIZE])
    sizes = sample.diff(axis=int(paths_in == "rows")).abs()
    scales = sizes.mean()[(sizes.count() >= MIN_COMPARED_ROWS // 2) & (sizes.max() > 0)]
    steps = sample.diff()
    low, high, counts = steps.min(), steps.max(), steps.count()
    repeats = (steps - steps.median()).abs().lt(1e-9 * (high - low)).sum()  # equal up to rounding
    is_patterned = repeats > MIN_REPEATED_FRACTION * counts
    is_patterned |= high - low < MAX_COUNTER_JITTER * low
    is_patterned &= counts >= MIN_COMPARED_ROWS - 1
    # Whole numbers among fractions, or one increasing column among fluctuating ones.
    is_varying = (counts >= MIN_PATTERN_STEPS) & ((low != 0) | (high != 0))
    is_integral = ~(sample % 1 > 0).any()
    is_patterned |= is_varying & is_integral & (is_integral.mean() < 1 - MIN_HOMOGENEOUS_FRACTION)
    is_patterned[0] |= is_varying[0] and low[0] > 0 and np.all(low[1:] < 0)
    return bool(is_patterned.any() or scales.max() > MAX_SCALE_RATIO * scales.min())


def _parse_header_times(names: list[str], options: TrackOptions) -> Times | None:
    """Read column names that are all dates or durations, or all like t0, t2, t5."""
    header = pd.Series(names, name="header")
    if all(classify_cell(name) == "date" for name in names):
        return parse_times(header, options, calendar=False)
    digits = header.str.extract(r"^\D*?((?:^-)?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)\D*$")[0]
    values = digits.str.replace(",", ".").astype(float).to_numpy()
    if np.isnan(values).any() or len(set(values)) < len(values) or np.all(np.diff(values) == 1):
        return None
    return Times(values)
