"""Variants of a file give the values of the plain CSV, or an error that names the cause."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from reading import assert_same_paths, read_paths, read_prices, write_file
from samples import simulate_paths, simulate_returns

from driftvol import InputError
from driftvol.datasets.preprocessing_log import PreprocessingLog

PRICES = pd.DataFrame(
    {
        "Date": pd.bdate_range("2021-01-04", periods=400),
        "Adj Close": (1000 * np.exp(simulate_returns(size=400)[:, 0].cumsum() / 10)).round(2),
        "Volume": np.arange(400) * 37 % 101,
    }
)
PLAIN_CSV = PRICES.to_csv(index=False)
RETURNS = np.diff(np.log(PRICES["Adj Close"]))
PATHS = simulate_paths("double-well", 12, 80).round(5)


def format_prices(**options):
    return PRICES.to_csv(index=False, **options)


def format_epoch(unit):
    return PRICES.assign(Date=PRICES.Date.dt.as_unit(unit).astype(int)).to_csv(index=False)


def build_workbook(*sheets):
    with pd.ExcelWriter(stream := io.BytesIO()) as writer:
        for name in sheets:
            PRICES.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return stream.getvalue()


def assert_expected_returns(series):
    np.testing.assert_allclose(series.values[:, 0], RETURNS, atol=1e-12)
    assert 1 / series.dt == pytest.approx(365.25 * 399 / 557)
    np.testing.assert_array_equal(series.times.astype("datetime64[D]"), PRICES.Date[1:])


DATE_FORMATS = (
    "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%y", "%Y%m%d", "%d%m%Y", "%m%d%Y", "%d-%b-%Y", "%d-%b-%y",
    "%B %d, %Y", "%a %b %d %Y", "%d%b%Y", "%Y年%m月%d日", "%Y%m%d16", "%Y%m%dT160000Z",
    "%m/%d/%Y 4:00 PM", "%Y-%m-%d 00:00:00+09:00", "%Y-%m-%d 16:00 EST",
    "%Y-%m-%d 23:00:00 America/Los_Angeles", "%d.%m.%Y 00:00:00.000 GMT+0100",
    "%a %b %d 16:00:00 %Y",
)  # fmt: skip
FILE_VARIANTS = {
    "semicolons and decimal commas": format_prices(sep=";", decimal=","),
    "quoted decimal commas": format_prices(decimal=","),
    "tabs": format_prices(sep="\t"),
    "spaces": format_prices(sep=" "),
    "thousands": format_prices(float_format="{:,.2f}".format),
    "currency": format_prices(float_format="${:,.2f}".format),
    "byte-order mark and CRLF": format_prices(lineterminator="\r\n").encode("utf-8-sig"),
    "UTF-16": PLAIN_CSV.encode("utf-16"),
    "Windows-1252 title": f"Cours de clôture en €\n{PLAIN_CSV}".encode("cp1252"),
    "upper case": PLAIN_CSV.upper(),
    "empty rows": PLAIN_CSV.replace("\n2021-03", "\n\n,,\n2021-03"),
    "title and footer": f'Prices, 2021,\nRows,400\n\n{PLAIN_CSV}\nTotal,1,2\n"Source: us"\n',
    "a footer with commas": f"{PLAIN_CSV}Sources: a, b, c, d, e\n",
    "a block of settings": "gain,1,dB\n" * 12 + PLAIN_CSV,
    "comments": "# exported\n" + PLAIN_CSV.replace("\n2021-03-01", "\n# a, b, c, d, 5\n2021-03-01"),
    "a commented header": f"# exported\n# {PLAIN_CSV}",
    "row of units": PLAIN_CSV.replace("\n", "\n(day),(USD),(lots)\n", 1),
    "a line break in the header": PLAIN_CSV.replace("Adj Close", '"Adj Close\n(USD)"'),
    "an unnamed last column": PLAIN_CSV.replace("Volume", ""),
    "a note over two lines": PLAIN_CSV.replace(",37\n", ',"see\nbelow"\n'),
    "a name with a year": PRICES.assign(Index="Russell 2000").iloc[:, ::-1].to_csv(index=False),
    "repeated header": PLAIN_CSV.replace("\n2022-01-03", "\nDate,Adj Close,Volume\n2022-01-03"),
    "trailing separators": PLAIN_CSV.replace("\n", ",\n"),
    "row numbers": PRICES.to_csv(),
    "row names without a heading": PRICES.to_csv(index_label=False),
    "newest first": PRICES[::-1].to_csv(index=False),
    "shuffled": PRICES.sample(frac=1, random_state=0).to_csv(index=False),
    "repeated row": pd.concat([PRICES, PRICES[7:8]]).to_csv(index=False),
    "Excel days": PRICES.assign(Date=(PRICES.Date - PRICES.Date[0]).dt.days + 44200).to_csv(),
    **{f"Unix {unit}": format_epoch(unit) for unit in ("s", "ms", "us", "ns")},
    "Unix units joined": "".join(
        format_epoch("ms").splitlines(True)[:200] + format_epoch("us").splitlines(True)[200:]
    ),
    **{pattern: format_prices(date_format=pattern) for pattern in DATE_FORMATS},
    **{
        f"weekends as {mark!r}": PRICES.set_index("Date").asfreq("D").to_csv(na_rep=mark)
        for mark in ("", "NA", ".")
    },
    "weekends filled": PRICES.set_index("Date").asfreq("D").ffill().to_csv(),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_price_file_variants(tmp_path, variant):
    assert_expected_returns(read_prices(write_file(tmp_path, FILE_VARIANTS[variant])))


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "zip", "parquet"])
def test_compressed_and_parquet_files(tmp_path, suffix):
    file, frame = tmp_path / f"data.{suffix}", PRICES.set_index("Date")
    frame.to_parquet(file) if suffix == "parquet" else frame.to_csv(file)
    assert_expected_returns(read_prices(file))
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="read"):
        read_prices(file)


def test_workbooks(tmp_path):
    assert_expected_returns(read_prices(write_file(tmp_path, build_workbook("a"), "x.XLSX")))
    file = write_file(tmp_path, build_workbook("a", "b"), "x.xlsx")
    with pytest.raises(InputError, match=r"'a', 'b' with --sheet"):
        read_prices(file)
    assert_expected_returns(read_prices(file, sheet="b"))


JAPANESE = PLAIN_CSV.replace("Date,Adj Close", "日付,終値")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (JAPANESE.encode("shift_jis"), {"encoding": "shift_jis"}),
        (PLAIN_CSV.replace("Volume", "Объем").encode("cp1251"), {"encoding": "cp1251"}),
        (PLAIN_CSV.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (format_prices(date_format="%y/%m/%d"), {"date_order": "ymd"}),
        (format_prices(date_format="%Y-%d-%m"), {"date_format": "%Y-%d-%m"}),
        (PLAIN_CSV.replace("\n2021-03-01", "\n2021-02-28,-999,0\n2021-03-01"), {"missing": -999}),
        (PLAIN_CSV + "\nAnnual\n,Close,Volume\n" + "2021,5,6\n" * 30, {"max_rows": 400}),
        (PRICES.assign(Due=PRICES.Date + pd.offsets.BDay(2)).to_csv(), {"time": "date"}),
    ],
    ids=lambda parameter: str(parameter) if isinstance(parameter, dict) else "",
)
def test_an_ambiguity_names_the_option_that_resolves_it(tmp_path, content, options):
    file = write_file(tmp_path, content)
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-')}"):
        read_prices(file)
    assert_expected_returns(read_prices(file, **options))


def test_monthly_dates_need_their_order(tmp_path):
    monthly = PRICES.assign(Date=pd.date_range("1990-01-01", periods=400, freq="MS"))
    for pattern in ("%d/%m/%Y", "%d%m%Y"):
        file = write_file(tmp_path, monthly.to_csv(index=False, date_format=pattern))
        with pytest.raises(InputError, match="--date-order"):
            read_prices(file)
        assert 1 / read_prices(file, date_order="dmy").dt == pytest.approx(12, 1e-3)
    for pattern in ("%Y%m", "%Y-%m", "%b %Y", "%b-%y"):
        file = write_file(tmp_path, monthly.to_csv(index=False, date_format=pattern))
        assert 1 / read_prices(file).dt == pytest.approx(12, 1e-3)


def test_excel_days_are_not_parsed_as_digits_of_dates(tmp_path):
    table = PRICES.assign(Date=41_001 + np.arange(400))  # 041001 to 041400 are dates in April
    series = read_prices(write_file(tmp_path, table.to_csv(index=False)))
    assert series.times[0] == np.datetime64("2012-04-03")


def test_an_ambiguous_comma_requires_an_option(tmp_path):
    file = write_file(tmp_path, format_prices(sep=";", float_format="{:,.0f}".format))
    with pytest.raises(InputError, match="--decimal"):
        read_prices(file)
    expected = np.diff(np.log(PRICES["Adj Close"].round()))
    np.testing.assert_allclose(read_prices(file, decimal=".").values[:, 0], expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (bytes(range(256)) * 9, "neither text"),
        (PLAIN_CSV.replace("Adj Close", "Close"), "'Date', 'Close', 'Volume'"),
        (PLAIN_CSV.replace("Volume", "ADJ CLOSE"), "2 columns"),
        (PLAIN_CSV.replace("2021-03-01,", "2021-03-01,about "), "'about .*row 41"),
        (PLAIN_CSV.replace("2021-01-04,", "2021-01-04,about "), "'about .*row 1"),
        (PLAIN_CSV.replace("2021-03-01,", "2021-03-01,1,"), "line 42 .* has over 3"),
        (PLAIN_CSV.replace(".", ","), "line 2 .* has over 3"),
        (PLAIN_CSV.replace("2021-03-01", "2021-13-41"), "2021-13-41.*not a date"),
        (PLAIN_CSV.replace("2021-03-02", "2021-03-01"), "repeat"),
        (format_prices(date_format="%d%m%Y").replace("01032021", "31022021"), "31022021.*not a"),
        (PLAIN_CSV.replace(",37\n", ',"\n'), "line 3 .* opens a quote"),
        (PLAIN_CSV.replace(",37\n", ',"\n', 1), "line 3 .* never closes a quote"),
    ],
    ids=lambda parameter: parameter if len(parameter) < 40 else "",
)
def test_errors_name_their_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_prices(write_file(tmp_path, content), columns="adj close")


@pytest.mark.filterwarnings("error")
def test_a_long_first_row_emits_no_warning(tmp_path):
    assert_expected_returns(
        read_prices(write_file(tmp_path, PLAIN_CSV.replace(",0\n", ",0,,,\n", 1)))
    )
    with pytest.raises(InputError, match=r"line 2 .* has over 3"):
        read_prices(write_file(tmp_path, PLAIN_CSV.replace(",0\n", ",0,1,2,3\n", 1)))


def test_too_many_rows_are_rejected_before_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr("driftvol.numerics.arrays.MAX_OBSERVATIONS", 50)
    monkeypatch.delattr(pd, "read_csv")
    with pytest.raises(InputError, match="limit of 50"):
        read_prices(write_file(tmp_path, gzip.compress(PLAIN_CSV.encode()), "data.csv.gz"))


def test_the_summary_records_how_the_file_was_read(tmp_path):
    content = f"Title\n{PLAIN_CSV}2022-07-18,,\n,,\n2022-07-19,,\nTotal,1,2\n"
    read_prices(write_file(tmp_path, content), log=(log := PreprocessingLog()))
    assert log.to_dict()["reading"] == {
        "columns": {"prices": ["Adj Close"], "time": ["Date"]},
        "first_time": "2021-01-04",
        "last_time": "2022-07-15",
        "step": 1.0,
        "step_unit": "day",
        "rows_read": content.count("\n") - 1,
        "rows_used": 400,
        "rows_left_out": {
            "lines above the data": 1,
            "comment and footer lines": 1,
            "rows with a missing value": 2,
            "rows without a time": 1,
        },
    }


def test_columns_by_position_and_through_several_header_rows(tmp_path):
    assert_expected_returns(read_prices(write_file(tmp_path, PLAIN_CSV), columns=2, time="1"))
    close = PRICES.set_index("Date")["Adj Close"]
    frame = pd.DataFrame(
        {(a, b): close**power for a, power in [("Close", 1), ("High", 2)] for b in "AB"}
    )
    frame = frame.rename_axis(columns=["Price", "Ticker"])
    frame["Close", "A"] = close**3
    frame.to_excel(workbook := tmp_path / "merged.xlsx")
    for data in (frame, write_file(tmp_path, frame.to_csv()), workbook):
        for name in ("B", "Close B", "b close", ("Close", "B")):
            assert_expected_returns(read_prices(data, columns=[name]))
        series = read_prices(data, extra_columns=["High"])
        np.testing.assert_allclose(series.values, np.outer(RETURNS, [3, 1]), atol=1e-12)
        np.testing.assert_allclose(series.extra_columns["High"][:, 1], close[1:] ** 2)


WIDE = pd.DataFrame(PATHS)
BY_TIME = WIDE.T.add_prefix("cell ").rename(index=lambda step: step / 10)
HOURS = np.cumsum(1 + np.arange(81) % 3)
LAYOUTS = {
    "rows": (WIDE.to_csv(header=False, index=False), 1),
    "rows, spaces": (WIDE.to_csv(header=False, index=False, sep=" "), 1),
    "rows, decimal commas": (WIDE.to_csv(header=False, index=False, sep=";", decimal=","), 1),
    "rows, spaces and commas": (WIDE.to_csv(header=False, index=False, sep=" ", decimal=","), 1),
    "rows, numbered": (WIDE.to_csv(), 1),
    "rows, named, with times": (BY_TIME.T.to_csv(index_label="name"), 0.1),
    "rows, uneven times": (WIDE.set_axis(HOURS, axis=1).to_csv(index=False), np.diff(HOURS)),
    "rows, times with exponents": (
        pd.DataFrame([HOURS, *PATHS]).to_csv(header=False, index=False, float_format="%.6E"),
        np.diff(HOURS),
    ),
    "rows, durations": (WIDE.rename(columns="{} min".format).to_csv(index=False), 1),
    "rows, named by day": (WIDE.add_prefix("day ").to_csv(index=False), 1),
    "rows, one called control": (WIDE.rename(index={11: "control"}).to_csv(index_label="who"), 1),
    "rows, one called Max": (BY_TIME.T.rename(index={"cell 11": "Max"}).to_csv(), 0.1),
    "rows, with a mean": (BY_TIME.assign(Mean=BY_TIME.mean(axis=1)).T.to_csv(), 0.1),
    "columns": (WIDE.T.to_csv(header=False, index=False), 1),
    "columns, numbered": (WIDE.T.to_csv(index=False), 1),
    "columns, with times": (BY_TIME.to_csv(index_label="Time (s)"), 0.1),
    "columns, with unnamed times": (BY_TIME.to_csv(header=False), 0.1),
    "columns, with frames and times": (
        BY_TIME.reset_index(names="t").to_csv(index_label="frame"),
        0.1,
    ),
    "columns, with comments": (BY_TIME.assign(comment="fine").to_csv(index_label="t"), 0.1),
    "columns, trailing separators": (BY_TIME.to_csv(index_label="t").replace("\n", ",\n"), 0.1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_a_wide_file(tmp_path, layout):
    content, steps = LAYOUTS[layout]
    assert_same_paths(read_paths(write_file(tmp_path, content)), PATHS, steps)


def test_a_first_row_that_may_be_times_requires_an_option(tmp_path):
    file = write_file(tmp_path, WIDE.set_axis(HOURS / 8, axis=1).to_csv(index=False))
    with pytest.raises(InputError, match="--header-rows"):
        read_paths(file)
    assert_same_paths(read_paths(file, header_rows=1), PATHS, np.diff(HOURS) / 8)


@pytest.mark.parametrize("separator", ", ")
def test_rows_of_different_lengths(tmp_path, separator):
    rows = [row[: 2 + 7 * index] for index, row in enumerate(PATHS)]
    content = "\n".join(separator.join(map(str, row)) for row in rows)
    actual = read_paths(write_file(tmp_path, content)).increments
    np.testing.assert_allclose(actual.change, np.concatenate([np.diff(row) for row in rows]))


def test_paths_may_begin_late(tmp_path):
    late = WIDE.mask(np.tri(12, 81) > 0)
    states = read_paths(write_file(tmp_path, late.to_csv(header=False, index=False))).states
    np.testing.assert_array_equal(states[~np.isnan(states)], late.stack().dropna())


@pytest.mark.parametrize("header", ["", "x\n", "position (mm)\n"])
def test_blank_lines_in_one_column_are_missing_values(tmp_path, header):
    content = header + "\n".join("" if i % 9 == 4 else str(x) for i, x in enumerate(PATHS[0]))
    expected = np.where(np.arange(81) % 9 == 4, np.nan, PATHS[0])
    np.testing.assert_array_equal(read_paths(write_file(tmp_path, content)).states[:, 0], expected)


def test_a_growing_path_is_not_parsed_as_a_counter(tmp_path):
    growth = pd.DataFrame(np.ceil(np.abs(PATHS.T) * 9).cumsum(axis=0).astype(int)).add_prefix("w")
    for content in (growth.to_csv(index=False), growth.to_csv(index_label="time")):
        actual = read_paths(write_file(tmp_path, content), paths_in="columns")
        assert_same_paths(actual, growth.to_numpy().T, 1)


LONG = BY_TIME.rename_axis(index="t", columns="p").T.stack().reset_index(name="x")
COLUMN_OPTIONS = {"path": "p", "time": "t", "value": "x"}


@pytest.mark.parametrize(
    "labels", ["#1 #a Max None NA Total 01 1 1.0 Δ mean -", "1 2 3 4 5 6 7 8 9 10 #11 Sum"]
)
def test_labels_stay_text(tmp_path, labels):
    table = LONG.assign(p=np.repeat(labels.split(), 81))
    assert_same_paths(
        read_paths(write_file(tmp_path, table.to_csv(index=False)), **COLUMN_OPTIONS), PATHS, 0.1
    )


def test_a_label_for_untracked_rows_requires_an_option(tmp_path):
    untracked = LONG[:20].assign(p="None", t=np.arange(20) // 2)
    file = write_file(tmp_path, pd.concat([untracked, LONG]).to_csv(index=False))
    with pytest.raises(InputError, match="--missing"):
        read_paths(file, **COLUMN_OPTIONS)
    assert_same_paths(read_paths(file, **COLUMN_OPTIONS, missing="None"), PATHS, 0.1)


@pytest.mark.parametrize(
    ("table", "options", "option"),
    [
        (LONG.assign(p=LONG.p.mask(LONG.index == 5, "Cell 0")), COLUMN_OPTIONS, "--missing"),
        (pd.concat([LONG, LONG[:81].assign(x=LONG.x + 1)]), COLUMN_OPTIONS, "--group"),
        (pd.concat([LONG, LONG]).drop(columns="t"), {"path": "p", "value": "x"}, "--time"),
    ],
)
def test_labels_that_do_not_identify_paths_require_an_option(table, options, option):
    with pytest.raises(InputError, match=option):
        read_paths(table.reset_index(drop=True), **options)


def test_blank_lines_between_blocks_interrupt_the_path(tmp_path):
    content = "\n".join("".join(f"{x} {-x}\n" for x in row) for row in PATHS)
    actual = read_paths(write_file(tmp_path, content), value=1).increments
    np.testing.assert_allclose(actual.change, np.diff(PATHS).ravel())


def test_empty_cells_of_aligned_columns(tmp_path):
    table = LONG.assign(p=LONG.index // 81, x=LONG.x.mask(LONG.index % 7 == 3), y=50.0)
    file = write_file(tmp_path, table.to_string(index=False, na_rep=""))
    with pytest.raises(InputError, match=r"line 5 .*--separator"):
        read_paths(file, **COLUMN_OPTIONS)
    np.testing.assert_array_equal(
        read_paths(file, **COLUMN_OPTIONS, separator="fixed").states[:, 0], table.x
    )


@pytest.mark.parametrize(
    ("format_time", "step", "options"),
    [
        (lambda k: str(pd.Timedelta(hours=k)), 3600, {}),
        (lambda k: f"{k}:00:00", 3600, {}),
        (lambda k: f"{5 * k} ms", 0.005, {}),
        (lambda k: f"{k // 6:02}:{k % 6}0.0", 10, {}),
        (lambda k: f"{k}:30", 60, {"date_format": "%M:%S"}),
        (lambda k: f"{k}:30", 3600, {"date_format": "%H:%M"}),
        (lambda k: f"1/13/2024 {(k // 6 + 11) % 12 + 1}:{k % 6}0 {'AP'[k >= 72]}M", 600, {}),
        (lambda k: str(1_700_000_000_000 + 250 * k), 0.25, {"date_format": "unix"}),
        *(
            (
                lambda k, pattern=pattern: (
                    pd.Timestamp("2024-11-01", tz="America/New_York") + pd.Timedelta(hours=k)
                ).strftime(f"%Y-%m-%d %H:%M{pattern}"),
                3600,
                {},
            )
            for pattern in (" %Z", "%z", " America/New_York")
        ),
    ],
)
def test_time_formats(tmp_path, format_time, step, options):
    count = 1 if "America" in format_time(0) else 12  # one path, as a repeated hour needs order
    table = LONG.assign(t=[format_time(k) for k in range(81)] * 12)[: 81 * count]
    file = write_file(tmp_path, table.to_csv(index=False))
    assert_same_paths(
        read_paths(file, **COLUMN_OPTIONS, time_unit="second", **options), PATHS[:count], step
    )
    if "%" in options.get("date_format", ""):
        with pytest.raises(InputError, match="--date-format"):
            read_paths(file, **COLUMN_OPTIONS)


def test_a_pose_file_with_three_header_rows(tmp_path):
    names = pd.MultiIndex.from_product(
        [["model"], ["nose", "tail"], ["x", "y", "likelihood"]],
        names=["scorer", "bodyparts", "coords"],
    )
    file = write_file(tmp_path, pd.DataFrame(PATHS[:6].T, columns=names).to_csv())
    assert_same_paths(read_paths(file, value="tail x"), PATHS[3:4], 1)
    with pytest.raises(InputError, match="--value"):
        read_paths(file)


@pytest.mark.parametrize(
    "table",
    [
        LONG,
        LONG.sample(frac=1, random_state=0).assign(y=LONG.x * 2, z=LONG.x + 1, w=LONG.x - 1),
        BY_TIME.iloc[:, :2].set_axis(["x", "y"], axis=1).reset_index(names="t"),
        BY_TIME.assign(area=1000 * BY_TIME["cell 0"]).reset_index(names="t"),
        BY_TIME.assign(phase=np.arange(81) // 30).reset_index(names="t"),
        WIDE.assign(treatment=["a", "b"] * 6),
        pd.DataFrame(np.column_stack([np.arange(12) % 3, PATHS])),
        BY_TIME.assign(temperature=BY_TIME["cell 0"] + 37).reset_index(names="t"),
    ],
)
def test_labels_or_heterogeneous_columns_are_not_read_as_a_wide_table(tmp_path, table):
    with pytest.raises(InputError, match="--value"):
        read_paths(write_file(tmp_path, table.to_csv(index=False)))
