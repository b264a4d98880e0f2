"""Arrays, data frames and time types as Python programs pass them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reading import assert_same_paths, read_paths, read_prices
from samples import simulate_paths

from driftvol import InputError, fit_drift, fit_volatility

PATHS = simulate_paths("double-well", 30, 60)
LONG = pd.DataFrame(PATHS).rename_axis(index="p", columns="t").stack().reset_index(name="x")
COLUMN_OPTIONS = {"path": "p", "time": "t", "value": "x"}
RETURNS = np.random.default_rng(0).normal(0, 0.012, 600)
PRICES = pd.Series(100 * np.exp(RETURNS.cumsum()), pd.bdate_range("2020", periods=600), name="a")
TIMESTAMPS = pd.date_range("2024-03-30", periods=61, freq="30min", tz="Europe/Berlin")


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_arrow_tables_are_read_like_pandas_ones(convert):
    labelled = LONG.assign(p=LONG.p.astype(str).astype("category"))
    assert_same_paths(read_paths(convert(labelled), **COLUMN_OPTIONS), PATHS, 1)
    with pytest.raises(InputError, match="--value"):
        read_paths(convert(LONG), 0.1)
    series = read_prices(convert(pd.DataFrame({"day": PRICES.index.date, "a": PRICES.to_numpy()})))
    np.testing.assert_allclose(series.values[:, 0], RETURNS[1:])
    assert series.dt == read_prices(PRICES).dt


def test_a_polars_series():
    np.testing.assert_allclose(read_prices(pl.Series("a", PRICES)).values[:, 0], RETURNS[1:])


@pytest.mark.parametrize(
    "timing",
    [
        {"dt": np.timedelta64(30, "m")},
        {"dt": pd.Timedelta("30min")},
        {"dt": datetime.timedelta(minutes=30)},
        {"dt": TIMESTAMPS.freq},
        {"times": TIMESTAMPS},
        {"times": pd.Series(TIMESTAMPS)},
        {"times": list(TIMESTAMPS)},
        {"times": TIMESTAMPS - TIMESTAMPS[0]},
        {"times": TIMESTAMPS.tz_convert(None).to_period("min")},
        {"times": [TIMESTAMPS.tz_convert(None).to_numpy()] * 30},
        {"times": np.tile(TIMESTAMPS.tz_convert(None).to_numpy(), (30, 1))},
    ],
)
def test_time_types(timing):
    assert_same_paths(read_paths(PATHS, **timing, time_unit="hour"), PATHS, 0.5)
    assert_same_paths(read_paths(PATHS, **timing), PATHS, 30)


def test_a_duration_as_the_step_of_returns():
    assert read_prices(RETURNS, pd.Timedelta("1h")).dt == pytest.approx(1 / 8766)
    assert read_prices(PRICES, pd.Timedelta("1D")).dt == read_prices(PRICES).dt


def test_masks_in_a_list_are_missing_values():
    masked = [np.ma.masked_greater(row[: 30 + index], 1) for index, row in enumerate(PATHS)]
    expected = np.concatenate([row.filled(np.nan) for row in masked])
    np.testing.assert_array_equal(read_paths(masked, 0.1).states[:, 0], expected)


def test_an_index_of_labels_is_not_parsed_as_times():
    assert_same_paths(read_paths(pd.DataFrame(PATHS, np.arange(30) / 2)), PATHS, 1)
    stacked = pd.DataFrame(PATHS).stack()
    with pytest.raises(InputError, match=r"'level_0' .* --path"):
        read_paths(stacked, 0.1)
    assert_same_paths(read_paths(stacked, 0.1, path="level_0"), PATHS, 0.1)


def test_a_repeated_column_with_equal_values():
    table = LONG.set_index("t", drop=False)
    assert_same_paths(read_paths(table, 0.2, **COLUMN_OPTIONS), PATHS, 0.2)


def test_vector_states():
    vectors = np.stack([PATHS, PATHS[::-1]], axis=-1)
    table = LONG.assign(y=vectors[..., 1].ravel()).sample(frac=1, random_state=0).sort_values("p")
    for trajectories in (
        read_paths(vectors, 1),
        read_paths(list(vectors), 1),
        read_paths(table, **COLUMN_OPTIONS | {"value": ["x", "y"]}),
    ):
        np.testing.assert_array_equal(trajectories.to_array()[0], vectors)


def test_an_array_of_coordinates_requires_an_option():
    with pytest.raises(InputError, match="paths_in"):
        read_paths(PATHS[:2].T, 0.1)
    assert_same_paths(read_paths(PATHS[:2].T, 0.1, paths_in="columns"), PATHS[:2], 0.1)
    assert_same_paths(read_paths(PATHS[:, 30:32], 0.1), PATHS[:, 30:32], 0.1)


@pytest.mark.parametrize("period", [2 * np.pi, 360])
def test_wrapped_angles_require_an_option(period):
    angles = (PATHS * period / 8) % period
    with pytest.raises(InputError, match=f"{period:.7g} as --period"):
        read_paths(angles, 0.1)
    assert_same_paths(read_paths(angles, 0.1, angle_check=False), angles, 0.1)
    unwrapped = PATHS * 0.99 * period / np.ptp(PATHS)
    assert_same_paths(read_paths(unwrapped, 0.1), unwrapped, 0.1)


@pytest.mark.parametrize(
    ("data", "options", "resolution"),
    [
        (100 * np.log(PRICES).diff(), {}, {"percent": True}),
        (100 * np.log(PRICES), {"kind": "log-prices"}, {"percent": True}),
        (np.log(PRICES).rename("log_price"), {}, {"kind": "log-prices"}),
        (np.log(PRICES / PRICES.median()), {}, {"kind": "log-prices"}),
        (PRICES, {"kind": "returns"}, {"kind": "prices"}),
    ],
)
def test_an_implausible_kind_or_unit_requires_an_option(data, options, resolution):
    with pytest.raises(InputError, match=f"--{next(iter(resolution))}"):
        read_prices(data, **options)
    np.testing.assert_allclose(read_prices(data, **options | resolution).values[:, 0], RETURNS[1:])


def test_a_negative_price_does_not_turn_prices_into_returns():
    with pytest.raises(InputError, match=r"'-1.0' in data row 8.*positive"):
        read_prices(PRICES.mask(np.arange(600) == 7, -1))
    with pytest.raises(InputError, match="--kind"):
        read_prices(1 + PRICES.pct_change())


@pytest.mark.parametrize("columns", [pd.Index(["a"]), np.array(["a"]), 2, "A"])
def test_ways_to_name_columns(columns):
    series = read_prices(pd.DataFrame({"b": PRICES**2, "a": PRICES}), columns=columns)
    np.testing.assert_allclose(series.values[:, 0], RETURNS[1:])


@pytest.mark.parametrize(
    "call",
    [
        lambda: fit_drift(PATHS * 1e160, 0.1),
        lambda: fit_drift(PATHS * 1e-160, 0.1),
        lambda: fit_drift(1 + PATHS * 1e-15, 0.1),
        lambda: fit_drift(np.arange(200) % 2, 0.1),
        lambda: fit_drift([], 0.1),
        lambda: fit_drift([[], []], 0.1),
        lambda: fit_drift({"x": [1, 2]}, 0.1),
        lambda: fit_drift(PATHS, times=["a"] * 61),
        lambda: fit_drift(PATHS, np.timedelta64("NaT", "s")),
        lambda: fit_drift(pd.DataFrame(), 0.1),
        lambda: fit_drift(range(10**8), 0.1),
        lambda: fit_volatility(RETURNS * 1e160),
        lambda: fit_volatility(range(10**8)),
        lambda: fit_volatility(pd.DataFrame()),
        lambda: fit_volatility(None),
    ],
)
def test_unusable_input_raises_input_error(call):
    with pytest.raises(InputError):
        call()
