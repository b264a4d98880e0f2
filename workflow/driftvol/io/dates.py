"""Reading a column of dates, timestamps, durations or plain numbers as times."""

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from driftvol.datasets.durations import DAY
from driftvol.errors import InputError, format_option
from driftvol.io import cells
from driftvol.io.options import TableOptions
from driftvol.io.time_units import Times, convert_seconds
from driftvol.numerics.arrays import Array

YEAR_RANGE = 1700, 2200  # within that of datetime64[ns]
LAST_TWO_DIGIT_YEAR = 2050  # a convention: 51 is 1951
MIN_UNIX, MAX_UNIX = 3e8, 5e9  # seconds, 1979 to 2128: under a factor of 1000, so one unit fits
MIN_EXCEL, MAX_EXCEL, EXCEL_EPOCH = 10_000, 70_000, 25_569  # day numbers of 1927, 2091 and 1970
MAX_INVALID_FRACTION = 0.1  # of the first cells, for digits to be dates; chosen during development
MAX_ZONES = 50  # more than there are offsets from UTC
# A space matches any separator. The formats under "" apply to every date order.
_FORMATS = {
    "": "%Y %m %d|%Y%m%d|%d %b %Y|%b %d %Y|%Y %b %d|%d%b%Y|%Y %m|%m %Y|%b %Y|%Y%m%d%H|%Y%m%d%H%M"
    "|%Y%m%d%H%M%S|%Y%m%d %H%M|%Y%m%d %H%M%S",
    "dmy": "%d %m %Y|%d %m %y|%d%m%Y|%d%m%y|%d %b %y|%d%b%y|%b %d %y|%b %y",
    "mdy": "%m %d %Y|%m %d %y|%m%d%Y|%m%d%y",
    "ymd": "%y %m %d|%y%m%d|%y %b %d",
    "ym": "%Y%m",
}
_ORDERS = list(_FORMATS)[1:]
_TIME_OF_DAY = r"(?i)^(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)? *(?:([AP])\.?M\.?)? *$"
_BEFORE_ZONE = r"^[^:]*(:[0-9:.,]*( *[AaPp]\.?[Mm]\b\.?)? *)?"
_YEAR_LAST = r"(.*)( [0-9]+:.*) ([0-9]{4})$"  # as ctime writes it
_OFFSET = r"(?i)(?:Z|UTC|GMT)? *(?:([-+])(\d\d?):?(\d\d)?(?:[ \[].*)?)?"
_FORMAT_OPTION = format_option("date_format")
_NOT_A_DATE = f"which is not a date or time: see {_FORMAT_OPTION} and {format_option('max_rows')}"


class AmbiguousDateError(InputError):
    """The dates are valid in more than one order of day, month and year."""


def parse_times(column: pd.Series, options: TableOptions, calendar: bool = True) -> Times:
    """Read `column` in the one way that is consistent with all its cells, or raise InputError.

    Where `calendar` times are expected, 09:30 is a time of day and large numbers are Unix times.
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind in "Mm":
        return Times.from_pandas(pd.Index(column))
    pattern, codes = options.date_format or "", cells.list_text_codes(options)
    sample = column.dropna()
    sample = cells.strip_text(sample.iloc[:: 1 + len(sample) // cells.SAMPLE_SIZE], codes).dropna()
    if "%" not in pattern and not (sample.map(cells.classify_cell) == "date").mean() > 0.5:
        return _parse_numeric_times(column, replace(options, missing=codes), calendar)
    if not pattern and not codes:
        with suppress(ValueError):  # nothing but ISO 8601
            return Times(cells.cast_text(column.astype("str"), pa.timestamp("us")))
    text = cells.strip_text(column, codes)
    if not pattern and sample.str.fullmatch(_YEAR_LAST).any():
        text = text.str.replace(_YEAR_LAST, r"\1 \3\2", regex=True)
        sample = text.dropna().head(cells.SAMPLE_SIZE)
    if pattern and not re.fullmatch(r"%[HM]:%[MS](:%S)?(\.%f)?", pattern):
        try:
            parsed = pd.to_datetime(text, format=pattern, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise InputError(f"check {_FORMAT_OPTION}: {error}") from None
        times = Times.from_pandas(pd.Index(parsed))
    elif sample.str.match(cells.DURATION).any():
        durations = pd.to_timedelta(text.where(text.str.contains("[A-Za-z:]")), errors="coerce")
        times = Times(durations.to_numpy())
    else:
        if not (is_zoned := _has_zones(sample)):
            times = Times(_parse_local_times(text, options, calendar))
        if is_zoned or _has_zones(text[np.isnat(times.values)].dropna()):
            times = _parse_zoned_times(text, options)
    cells.reject_cells(column, np.isnat(times.values) & text.notna(), _NOT_A_DATE)
    return times


def _parse_numeric_times(column: pd.Series, options: TableOptions, calendar: bool) -> Times:
    values, pattern = cells.parse_numbers(column, options), options.date_format
    low, high = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    is_dated = re.search("dat|stamp|unix|epoch", cells.normalise_name(column.name))
    # Too many Excel days, of five digits, are also valid dates of six with a leading zero.
    if pattern is None and low > 1e4 and high > (1e5 if is_dated else 1e6):
        sample = values[~np.isnan(values)][: cells.SAMPLE_SIZE]
        invalid_fractions = (np.isnat(_parse_digits(sample, "", order)).mean() for order in _ORDERS)
        if any(fraction < MAX_INVALID_FRACTION for fraction in invalid_fractions):
            dates = _parse_digits(values, column.name, options.date_order)
            cells.reject_cells(column, np.isnat(dates) & ~np.isnan(values), _NOT_A_DATE)
            return Times(dates)
    is_excel = calendar and is_dated and MIN_EXCEL < low <= high < MAX_EXCEL
    if pattern == "excel" or (is_excel and not pattern):
        return Times(convert_seconds(np.round((values - EXCEL_EPOCH) * DAY, 2), "datetime64"))
    if not (high > MIN_UNIX or pattern == "unix"):
        return Times(values)
    # The unit may vary in concatenated files. Values near 1970 use the unit of the largest.
    magnitude = values if low > MIN_UNIX else max(high, -low)
    divisors = 1000.0 ** np.arange(4)
    seconds = values / divisors[np.searchsorted(MIN_UNIX * divisors[1:], magnitude)]
    is_unix = (is_dated or (calendar and low > MIN_UNIX)) and not pattern
    if pattern == "unix" or (is_unix and np.nanmax(seconds) < MAX_UNIX):
        return Times(convert_seconds(seconds, "datetime64"))
    return Times(values)


def _parse_digits(numbers: Array, name: Hashable, order: str | None) -> Array:
    codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
    digits = pd.Series([f"{number:.15g}".removeprefix("nan") for number in distinct], name=name)
    return _parse_dates(digits.where(digits.str.len() % 2 == 0, "0" + digits), order)[codes]


def _has_zones(text: pd.Series) -> bool:
    return text.head(cells.SAMPLE_SIZE).str.replace(_BEFORE_ZONE, "", regex=True).any()


def _parse_zoned_times(text: pd.Series, options: TableOptions) -> Times:
    start = max(int(text.str.find(":").min()), 0)
    codes, zones = _factorise_stripped(text.str.slice(start).fillna(""), _BEFORE_ZONE)
    for zone in sorted(zones[:MAX_ZONES], key=len, reverse=True):
        text = text.str.removesuffix(zone)
    local = _parse_local_times(text.str.rstrip(), options, calendar=True)
    values = local.copy()
    for code, zone in enumerate(zones[:MAX_ZONES] if local.dtype.kind == "M" else ()):
        values[codes == code] = _convert_to_utc(local[codes == code], zone)
    return Times(values, local)


def _convert_to_utc(local: Array, zone: str) -> Array:
    if offset := re.fullmatch(_OFFSET, zone):
        sign, hours, minutes = offset.groups("0")
        return local - np.timedelta64(int(sign + hours) * 60 + int(sign + minutes), "m")
    if re.fullmatch("[A-Z]{2,4}", zone):
        # Abbreviations are not unique, so use standard local time, whose steps are those of UTC.
        return local - np.timedelta64(int(bool(re.fullmatch(".*DT|[CEW]EST|BST|MESZ", zone))), "h")
    try:
        return Times.from_pandas(pd.Index(local).tz_localize(zone, ambiguous="infer")).values
    except (LookupError, ValueError, OSError) as error:
        raise InputError(f"time zone {zone!r}: {error}; see {_FORMAT_OPTION}") from None


def _parse_local_times(text: pd.Series, options: TableOptions, calendar: bool) -> Array:
    with suppress(ValueError):  # ISO 8601, ten times faster
        return cells.cast_text(text, pa.timestamp("us"))
    # Dates and times of day each have few distinct values, which are parsed once.
    text = text.fillna("")
    colons = text.str.find(":")
    stop = colons.mask(colons < 0, text.str.len()).max() + 1
    date_codes, dates = _factorise_stripped(text.str.slice(0, stop), "[ T,_-]*[0-9]+:.*")
    start = dates.str.len().min()
    time_codes, times_of_day = _factorise_stripped(text.str.slice(start), "^[^:]*([^0-9:]|$)")
    fields = times_of_day.str.extract(_TIME_OF_DAY)
    hour, minute, second, fraction = (
        fields[i].str.replace(",", ".").astype(float) for i in range(4)
    )
    hour = hour.where(fields[4].isna(), hour % 12 + 12 * (fields[4].str.upper() == "P"))
    seconds = 3600 * hour + 60 * minute + second.where(second.notna() | fraction.notna(), 0)
    seconds += fraction.fillna(0)
    if any(dates):
        days = _parse_dates(pd.Series(dates, name=text.name), options.date_order)
        offsets = convert_seconds(seconds.mask(times_of_day == "", 0).to_numpy(), "timedelta64")
        return days[date_codes] + offsets[time_codes]
    if hour.notna().any() and second.isna().all() and fields[4].isna().all():
        if fraction.notna().any() or (options.date_format or "").startswith("%M"):
            seconds = 60 * hour + minute + fraction.fillna(0)
        elif not (calendar or options.date_format):
            problem = f"which may be hours or minutes: pass %H:%M or %M:%S as {_FORMAT_OPTION}"
            cells.reject_cells(text, text != "", problem)
    return convert_seconds(seconds.to_numpy(), "timedelta64")[time_codes]


def _factorise_stripped(text: pd.Series, pattern: str) -> tuple[Array, pd.Index]:
    """Factorise `text` after removing the matches of `pattern` from its distinct cells."""
    codes, distinct = pd.factorize(text)
    merged_codes, remainders = pd.factorize(distinct.str.replace(pattern, "", regex=True))
    return merged_codes[codes], remainders


def _parse_dates(dates: pd.Series, order: str | None) -> Array:
    """Parse distinct `dates` in this `order` of their fields, or else in the one that fits."""
    text = dates.str.lower().str.replace("^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|z$", "", regex=True)
    text = text.str.replace(f"{cells.MONTH}[a-z]*|([0-9])(st|nd|rd|th)", r"\1\2", regex=True)
    text = text.str.replace("([0-9])t|[^0-9a-z]+", r"\1 ", regex=True).str.strip()
    text = text.str.replace(" ?q([1-4])$", lambda match: f" {3 * int(match[1]) - 2}", regex=True)
    common = _apply_formats(text, _FORMATS[""], np.full(len(text), np.datetime64("NaT", "us")))
    orders = [order] if order else _ORDERS
    parsed_by_order = {name: _apply_formats(text, _FORMATS[name], common) for name in orders}
    best = min(parsed_by_order.values(), key=lambda parsed: np.isnat(parsed).sum())
    is_valid = ~np.isnat(best)
    for name, other in parsed_by_order.items() if np.all(is_valid | (text == "")) else ():
        differs = is_valid & (other != best)
        if not differs.any() or np.isnat(other[is_valid]).any():
            continue
        # Swapping the day with a two-digit year spreads a series over decades.
        if name != "ymd" or np.ptp(other[is_valid]) <= np.ptp(best[is_valid]):
            raise AmbiguousDateError(
                f"column {dates.name!r} has dates like {dates[differs].iloc[0]}: pass the order "
                f"of day, month and year with {format_option('date_order')}"
            )
    return best


def _apply_formats(text: pd.Series, formats: str, parsed: Array) -> Array:
    """Fill in the NaT entries of `parsed` with the first of the `formats` that fits each."""
    parsed, lengths = parsed.copy(), text.str.len().to_numpy()
    separator_counts = text.str.count(" ").to_numpy()
    for pattern in formats.split("|"):
        rows = np.isnat(parsed) & (separator_counts == pattern.count(" "))
        if re.search("%.%", pattern):  # without separators, every field has its full width
            rows &= lengths == len(pd.Timestamp(0).strftime(pattern))
        if rows.any():
            dates = pd.to_datetime(text[rows], format=pattern, errors="coerce")
            is_last_century = (dates.dt.year > LAST_TWO_DIGIT_YEAR) & ("%y" in pattern)
            dates = dates.mask(is_last_century, dates - pd.DateOffset(years=100))
            parsed[rows] = dates.where(dates.dt.year.between(*YEAR_RANGE))
    return parsed
