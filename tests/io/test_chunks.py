"""The chunked readers agree with the standard library's, wherever a chunk ends."""

import csv
import io
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reading import read_paths, write_file

from driftvol import InputError
from driftvol.io.dates import parse_times
from driftvol.io.decoding import count_bytes
from driftvol.io.options import TableOptions
from driftvol.io.regular_rows import read_regular_rows

CELLS = ["1.5", "", "a b", '"c,d"', '"e""f"', "é"]
IRREGULAR_LINES = ["1,2", "1,2,3,4", "1, 2,3", ' "1",2,3', '1,2,"3', '1,"2\n2",3', '1,2,"\n1,2,"']


@pytest.fixture(params=[1, 23, 10_000])
def chunk_size(request, monkeypatch):
    for name in ("MIN_CHUNK_BYTES", "MAX_CHUNK_BYTES"):
        monkeypatch.setattr(f"driftvol.io.regular_rows.{name}", request.param)
    monkeypatch.setattr("driftvol.io.cells.CHUNK_SIZE", request.param)


def generate_lines(seed):
    return [",".join(row) for row in np.random.default_rng(seed).choice(CELLS, (20, 3))]


@pytest.mark.usefixtures("chunk_size")
def test_regular_rows_are_those_of_the_csv_module():
    for seed in range(6):
        text = "\n".join(generate_lines(seed)) + "\n" * (seed % 2)
        frame = read_regular_rows(bytearray(text, "utf-8"), ",", 3, [0, 2], False)
        assert frame.to_numpy().tolist() == [row[::2] for row in csv.reader(io.StringIO(text))]


@pytest.mark.usefixtures("chunk_size")
@pytest.mark.parametrize("line", IRREGULAR_LINES)
def test_an_irregular_line_is_detected(line):
    for index in (0, 7, 20):
        (lines := generate_lines(index)).insert(index, line)
        with pytest.raises(pa.ArrowInvalid):
            read_regular_rows(bytearray("\n".join(lines), "utf-8"), ",", 3, [0], False)


@pytest.mark.usefixtures("chunk_size")
def test_blank_lines_and_invalid_cells_keep_their_rows(tmp_path):
    values = np.where(np.arange(150) % 7 == 3, np.nan, np.sin(np.arange(150)))
    content = "x\n" + "\n".join(map(str, values)).replace("nan", "")
    np.testing.assert_array_equal(read_paths(write_file(tmp_path, content)).states[:, 0], values)
    with pytest.raises(InputError, match="'1-2' in data row 151"):
        read_paths(write_file(tmp_path, f"{content}\n1-2\n3"))


def test_byte_counts_include_the_ends_of_blocks(monkeypatch):
    monkeypatch.setattr("driftvol.io.decoding.BLOCK_BYTES", 8)
    for length in range(40):
        data = bytes(np.random.default_rng(length).choice(list(b"ab"), length).tolist())
        for word in (b"a", b"aa", b"ab"):
            assert count_bytes(data, word) == sum(data.startswith(word, i) for i in range(length))


@pytest.mark.parametrize("zone", ["", " UTC"])
@pytest.mark.parametrize("date", ["{0.month}/{0.day}/{0.year}", "{0.year}年{0.month}月{0.day}日"])
def test_dates_and_hours_of_varying_width(date, zone):
    expected = pd.date_range(datetime(2023, 9, 25), periods=300, freq="1013min")
    text = pd.Series([f"{date.format(time)} {time.hour}:{time:%M}{zone}" for time in expected])
    np.testing.assert_array_equal(parse_times(text, TableOptions()).values, expected)


def test_a_column_of_sparse_comments_in_a_tall_table_is_not_a_path(tmp_path):
    paths = np.random.default_rng(0).normal(size=(3, 500)).cumsum(axis=1).round(4)
    table = pd.DataFrame(paths.T).add_prefix("c").assign(note=[""] * 7 + ["moved"] + [""] * 492)
    actual = read_paths(write_file(tmp_path, table.to_csv(index_label="t")), paths_in="columns")
    np.testing.assert_array_equal(actual.states[:, 0], paths.ravel())
