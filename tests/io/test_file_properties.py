"""One dataset in random combinations of forms gives the clean result or names an option."""

import csv
import gzip
import re

import numpy as np
import pandas as pd
import pytest
from reading import assert_same_paths, read_paths, read_prices, write_file

from driftvol import InputError

SEED_COUNT = 50
MAX_REJECTED_FRACTION = 0.15  # so that rejecting everything does not pass


def choose(rng, *choices):
    return choices[rng.integers(len(choices))]


def write_random_form(rng, directory, table, is_wide=False):
    """Write `table` with a random dialect, header, surroundings, encoding and compression."""
    separator, decimal = choose(rng, ",.", ",,", ";,", ";.", "\t.", "\t,", "|.", " .")
    if not is_wide and rng.random() < 0.3:
        table = table.assign(Qualité=choose(rng, "été", 7, rng.integers(0, 999, len(table))))
    if not is_wide and rng.random() < 0.3:
        table = table.iloc[:, rng.permutation(table.shape[1])]
    table = table.rename(columns=choose(rng, str, str.upper, "<{}>".format, "{} (a)".format))
    header, *rows = table.to_csv(
        sep=separator,
        decimal=decimal,
        index=separator != " " and rng.random() < 0.2,
        na_rep=choose(rng, "NA", "null", "#N/A") if separator == " " else choose(rng, "", "NaN"),
        quoting=choose(rng, csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    ).splitlines()
    width = len(next(csv.reader([header], delimiter=separator)))
    units = choose(rng, [], [], [separator.join(["(unit)"] * width)])
    for line in choose(rng, [], [""], ["# checked, twice"], [] if units else [header]):
        rows.insert(rng.integers(1, len(rows)), line)
    title = choose(rng, [], [], ["Export 2024", ""], [f"Rows{separator}400", "# note"], ["sep=;"])
    footer = choose(rng, [], [], ["", "Source: us, them"], [f"Total{separator}12"], [""] * 3)
    text = choose(rng, "\n", "\r\n", "\r").join([*title, header, *units, *rows, *footer])
    data = text.encode(choose(rng, "utf-8", "utf-8-sig", "utf-16", "cp1252"))
    if rng.random() < 0.2:
        return write_file(directory, gzip.compress(data), "data.csv.gz")
    return write_file(directory, data)


def format_random_times(rng, times):
    """Return one or two columns of formatted `times`."""
    date = choose(rng, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y%m%d", "%d-%b-%Y")
    clock = choose(rng, "%H:%M", "%H:%M:%S", "%I:%M %p", "%H:%M:%S.%f")
    return choose(
        rng,
        {"Date": times.strftime(f"{date} {clock}")},
        {"Date": times.strftime(f"{date} {clock} {choose(rng, 'UTC', '+00:00', 'Etc/UTC')}")},
        {"Date": times.strftime(date), "Time": times.strftime(clock)},
        {"Timestamp": times.as_unit(choose(rng, "s", "ms", "us", "ns")).asi8},
        {"Date": times.strftime("%Y%m%d%H%M")},
    )


def check_prices(rng, directory):
    step = choose(rng, "D", "h")
    all_times = pd.date_range("2021-03-01", periods=rng.integers(450, 900), freq=step)
    times = all_times[all_times.day_of_week < 5]
    prices = pd.Series(900 * np.exp(rng.normal(0, 0.003, len(times)).cumsum()), times).round(4)
    expected = read_prices(prices)
    form = choose(rng, prices, prices.reindex(all_times), prices.reindex(all_times).ffill())
    table = pd.DataFrame(format_random_times(rng, form.index) | {"Close": form.to_numpy()})
    table = choose(rng, table, table[::-1], table.sample(frac=1, random_state=0))
    file = write_random_form(rng, directory, table)
    actual = read_prices(file, columns=choose(rng, None, "close"))
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-12)
    np.testing.assert_array_equal(actual.times, expected.times)
    assert actual.dt == pytest.approx(expected.dt)


def check_paths(rng, directory):
    count, length = rng.integers(5, 15), rng.integers(30, 60)
    paths = rng.normal(size=(count, length)).cumsum(axis=1).round(choose(rng, 3, 5))
    timestamps = pd.date_range("2021-03-13 20:00", periods=length, freq="15min")
    times, step = choose(
        rng, ({"t": np.arange(length) / 4}, 0.25), (format_random_times(rng, timestamps), 15)
    )
    if rng.random() < 0.3:
        table = pd.DataFrame(times | {f"c{index}": row for index, row in enumerate(paths)})
        options = {}
    else:
        labels = choose(rng, "{}", "#{}", "cell_{}", "{:03}", "May{}").format
        labels = [*map(labels, range(count - 1)), choose(rng, "Max", "None", "Total", "99")]
        table = pd.DataFrame({"id": np.repeat(labels, length), "x": paths.ravel()})
        table = table.assign(**{name: np.tile(values, count) for name, values in times.items()})
        table = choose(rng, table, table.iloc[np.argsort(table.index % length, kind="stable")])
        options = {"path": "id", "value": "x", "time": choose(rng, None, *times)}
    assert_same_paths(
        read_paths(write_random_form(rng, directory, table, not options), **options), paths, step
    )


@pytest.mark.parametrize("check", [check_prices, check_paths])
def test_random_formats_give_the_same_values_or_name_an_option(tmp_path, check):
    messages = []
    for seed in range(SEED_COUNT):
        try:
            check(np.random.default_rng(seed), tmp_path)
        except InputError as error:
            messages.append(f"seed {seed}: {error}")
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    assert [message for message in messages if not re.search("--[a-z]", message)] == []
    assert len(messages) <= MAX_REJECTED_FRACTION * SEED_COUNT, messages
