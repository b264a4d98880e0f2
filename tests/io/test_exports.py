"""Faults of real exports give the right values, or an error that names the row and the cause."""

import bz2
import gzip
import zipfile
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from reading import assert_same_paths, read_paths, read_prices, write_file
from samples import simulate_paths

from driftvol import InputError, fit_volatility
from driftvol.datasets.preprocessing_log import PreprocessingLog

RETURNS = np.random.default_rng(0).normal(0, 0.01, (400, 2))
DATES = pd.bdate_range("2021-01-04", periods=400)
PRICES = pd.DataFrame({"Date": DATES, "Close": 50 * np.exp(RETURNS[:, 0].cumsum())})
OTHER_PRICES = 9 * np.exp(RETURNS[:, 1].cumsum())
PATHS = simulate_paths("double-well", 12, 80).round(5) + 30
TRACKS = pd.DataFrame({"p": np.arange(12).repeat(81), "frame": [*range(81)] * 12, "x": PATHS.flat})
COLUMN_OPTIONS = {"path": "p", "time": "frame", "value": "x"}


def assert_expected_returns(series):
    np.testing.assert_allclose(series.values[:399, 0], RETURNS[1:, 0], atol=1e-12)
    np.testing.assert_array_equal(series.times[:399], DATES[1:])


def save_workbook(directory, rows, edit=lambda workbook: None):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(list(row))
    edit(workbook)
    workbook.save(file := directory / "data.xlsx")
    return file


def test_swapped_days_and_months_are_not_sorted():
    swapped = [
        date.replace(month=date.day, day=date.month) if date.day < 13 else date for date in DATES
    ]
    with pytest.raises(InputError, match=r"out of time order.*data row.*much larger"):
        read_prices(PRICES.assign(Date=swapped))
    times = (TRACKS.frame % 10 * 10 + TRACKS.frame // 10).to_numpy()
    with pytest.raises(InputError, match="much larger"):
        read_paths(TRACKS.assign(frame=times), **COLUMN_OPTIONS)


@pytest.mark.parametrize(
    ("order", "count"), [(np.r_[:400], 0), (np.r_[399:-1:-1], 0), (np.r_[:9, 10, 9, 11:400], 1)]
)
def test_rows_out_of_order_are_counted(order, count):
    assert_expected_returns(read_prices(PRICES.iloc[order], log=(log := PreprocessingLog())))
    assert sum("out of time order: 1, such as data row 10" in note for note in log.notes) == count
    read_paths(TRACKS.iloc[order], **COLUMN_OPTIONS, log=(log := PreprocessingLog()))
    assert sum("out of time order: 1, such as data row 10" in note for note in log.notes) == count


@pytest.mark.parametrize(
    ("name", "step", "dt", "expected"),
    [("time", 0.1, 0.1, 0.1), ("time", 2, 2, 2), ("time", 1, 2, 2), ("frame", 5, 2, 10)],
)
def test_dt_multiplies_only_frame_numbers(name, step, dt, expected):
    table = TRACKS.assign(frame=TRACKS.frame * step).rename(columns={"frame": name})
    assert_same_paths(read_paths(table, dt, **COLUMN_OPTIONS | {"time": name}), PATHS, expected)


def test_dt_that_contradicts_the_times_is_rejected():
    with pytest.raises(InputError, match=r"--dt .* step of 0\.1"):
        read_paths(TRACKS.assign(frame=TRACKS.frame / 10), 0.5, **COLUMN_OPTIONS)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (1.9558, "constant"),
        (np.nan, "empty"),
        (OTHER_PRICES[::8].repeat(8), "are zero"),
        (np.where(DATES > "2022-07", OTHER_PRICES, np.nan), "too few"),
        (np.where(DATES == "2021-03-01", -1, OTHER_PRICES), "(2021-03-01)"),
        ("n/v", "not a number"),
    ],
)
def test_an_unusable_column_is_reported_and_the_others_are_read(values, reason):
    log = PreprocessingLog()
    series = read_prices(PRICES.assign(B=values), columns=["B", "Close"], log=log)
    assert series.names == ("Close",)
    assert_expected_returns(series)
    assert any(note.startswith("'B' was not fitted") and reason in note for note in log.notes)


def test_a_low_rate_with_many_decimals_is_a_price():
    rate = pd.Series(5 * np.exp(RETURNS[:, 0].cumsum() / 5), DATES, name="VOD LN")
    np.testing.assert_allclose(read_prices(rate).values[:, 0], RETURNS[1:, 0] / 5)


def test_a_renamed_ticker_requires_an_option():
    table = PRICES.assign(permno=10001, ticker=np.where(DATES.year == 2021, "OLD", "NEW"))
    with pytest.raises(InputError, match="'ticker', 'permno' disagree"):
        read_prices(table)
    assert_expected_returns(read_prices(table, ticker="permno"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([PRICES, PRICES.assign(Close=OTHER_PRICES)]), r"\(2021-01-04\).*--ticker"),
        (pd.concat([PRICES, PRICES[-1:].assign(Close=1)]), r"row 400 \(2022-07-15\)"),
        (PRICES.replace(PRICES.Close[40], -3), r"\(2021-03-01\).*--start.*--end.*--missing"),
    ],
)
def test_a_refusal_names_the_date(table, message):
    with pytest.raises(InputError, match=message):
        read_prices(table.reset_index(drop=True))


@pytest.mark.parametrize(("mark", "options"), [(np.inf, {}), (-np.inf, {}), (0, {"missing": 0})])
def test_lost_positions_are_missing_and_keep_path_and_frame_zero(tmp_path, mark, options):
    is_lost = TRACKS.index % 17 == 5
    file = write_file(tmp_path, TRACKS.assign(x=TRACKS.x.mask(is_lost, mark)).to_csv(index=False))
    states = read_paths(file, **COLUMN_OPTIONS, **options).states
    np.testing.assert_array_equal(states[:, 0], TRACKS.x.mask(is_lost))


def test_a_number_that_is_no_position_marks_untracked_rows():
    table = pd.concat([TRACKS[:20].assign(p=-1), TRACKS], ignore_index=True)
    assert_same_paths(read_paths(table, **COLUMN_OPTIONS, missing=-1), PATHS, 1)


def test_many_positions_at_one_point_require_an_option():
    table = TRACKS.assign(y=TRACKS.x.to_numpy()[::-1])
    table.loc[table.index % 17 == 5, ["x", "y"]] = 0
    options = COLUMN_OPTIONS | {"value": ["x", "y"]}
    with pytest.raises(InputError, match=r"57 positions are exactly \(0, 0\).*--missing"):
        read_paths(table, **options)
    np.testing.assert_array_equal(
        read_paths(table, **options, missing="").states, table[["x", "y"]]
    )


def test_a_boundary_or_a_common_start_is_no_placeholder():
    for paths in (np.maximum(PATHS, 29.5), PATHS - PATHS[:, :1]):
        assert_same_paths(read_paths(TRACKS.assign(x=paths.ravel()), **COLUMN_OPTIONS), paths, 1)


def test_dates_from_year_month_and_day(tmp_path):
    table = pd.DataFrame(
        {"Day": DATES.day, "Month": DATES.month, "Year": DATES.year, "Close": PRICES.Close}
    )
    assert_expected_returns(read_prices(write_file(tmp_path, table.to_csv(index=False))))
    with pytest.raises(InputError, match="'32' in data row 3"):
        read_prices(table.assign(Day=table.Day.mask(table.index == 2, 32)))


def test_a_live_row_with_a_time_zone(tmp_path):
    content = PRICES.to_csv(index=False) + "2022-07-18 16:00:03-05:00,40\n"
    series = read_prices(write_file(tmp_path, content))
    assert_expected_returns(series)
    assert series.times[-1] == np.datetime64("2022-07-18T16:00:03")


def test_fortran_exponents(tmp_path):
    content = TRACKS.astype({"frame": float}).to_csv(sep=" ", index=False, float_format="%.8E")
    file = write_file(tmp_path, content.replace("E", "D"))
    assert_same_paths(read_paths(file, **COLUMN_OPTIONS), PATHS, 1)


def test_a_zip_file_from_macos(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "data.zip", "w") as archive:
        for name in ("data/", "data/.DS_Store", "__MACOSX/data/._a.csv"):
            archive.writestr(name, "")
        archive.writestr("data/a.csv", PRICES.to_csv(index=False))
    assert_expected_returns(read_prices(file))


@pytest.mark.parametrize("number_format", ["[h]:mm:ss", "h:mm:ss", None])
def test_durations_over_a_day(tmp_path, number_format):
    durations = [timedelta(minutes=10 * index) for index in range(PATHS.size)]
    table = pd.DataFrame({"time": map(str, durations), "x": PATHS.flat})

    def format_times(workbook):
        for (cell,) in workbook.active.iter_rows(min_row=2, max_col=1):
            cell.number_format = number_format

    file = write_file(tmp_path, table.to_csv(index=False))
    if number_format:
        file = save_workbook(tmp_path, [table, *zip(durations, table.x, strict=True)], format_times)
    assert_same_paths(read_paths(file, time="time", value="x"), PATHS.reshape(1, -1), 10)


@pytest.mark.filterwarnings("error")
def test_hidden_sheets_are_ignored(tmp_path):
    def add_hidden_sheet(workbook):
        sheet = workbook.copy_worksheet(workbook.active)
        sheet.sheet_state, sheet["Z1048576"] = "hidden", datetime(2020, 1, 1)

    file = save_workbook(tmp_path, [PRICES, *PRICES.to_numpy()], add_hidden_sheet)
    assert_expected_returns(read_prices(file))
    with pytest.raises(InputError, match="row 1,048,576 and column Z"):
        read_prices(file, sheet="Sheet Copy")


def test_a_formatted_empty_cell_is_no_stray_cell(tmp_path):
    def format_last_cell(workbook):
        workbook.active["XFD1048576"].number_format = "0.0"

    assert_expected_returns(
        read_prices(save_workbook(tmp_path, [PRICES, *PRICES.to_numpy()], format_last_cell))
    )


@pytest.mark.parametrize(
    ("count", "message"), [(6_000_000, "line 2 .* 10,000,000 bytes"), (100_001, "100,000 cells")]
)
def test_a_long_line_is_rejected(tmp_path, count, message):
    file = write_file(tmp_path, gzip.compress(b"a,b\n" + b"1," * count, 1), "data.csv.gz")
    with pytest.raises(InputError, match=message):
        read_prices(file)


def test_a_large_compressed_file_is_measured_before_it_is_held(tmp_path, monkeypatch):
    file = write_file(tmp_path, gzip.compress(PRICES.to_csv().encode()), "data.csv.gz")
    for name, value in ("BLOCK_BYTES", 1000), ("MAX_UNCHECKED_BYTES", 0):
        monkeypatch.setattr(f"driftvol.io.decoding.{name}", value)
    assert_expected_returns(read_prices(file))
    monkeypatch.setattr("driftvol.io.decoding.MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="limit of 10,000 bytes"):
        read_prices(file)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_a_compressed_file_is_rejected_by_its_rate_of_expansion(tmp_path, monkeypatch, compress):
    text = pd.Series(np.random.default_rng(0).random(200_000)).to_csv().encode()
    file = write_file(
        tmp_path, compress(text, 1), f"data.csv.{'gz' if compress is gzip.compress else 'bz2'}"
    )
    limits = {"BLOCK_BYTES": 10**5, "MIN_PROJECTED_BYTES": 10**6, "MAX_BYTES": len(text) * 4 // 5}
    for name, value in limits.items():
        monkeypatch.setattr(f"driftvol.io.decoding.{name}", value)
    with pytest.raises(InputError, match="its first 1,100,000 bytes expand, exceeds the limit"):
        read_prices(file)


def test_too_many_assets_are_rejected():
    long = pd.DataFrame({"ticker": np.arange(1001).repeat(60), "close": 1.0})
    for data, columns in (long, None), (np.ones((60, 1001)), None), (PRICES, range(1001)):
        with pytest.raises(InputError, match="1,001 series exceed the limit of 1,000"):
            fit_volatility(data, columns=columns)
