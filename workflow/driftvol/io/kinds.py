"""Inference of whether a series holds prices or returns, and plausibility checks."""

import re

import numpy as np

from driftvol.errors import InputError, format_option
from driftvol.io.cells import normalise_name
from driftvol.io.options import PriceOptions
from driftvol.numerics.arrays import Array

SAMPLE_SIZE = 100_000  # the first values, which suffice for a median
# The median step over the median absolute deviation is sqrt(2) for white noise, and of the order
# of n ** -0.5 for a random walk of n steps. These bounds leave a margin for n = 50.
MIN_NOISE_RATIO, MAX_LEVEL_RATIO = 1.1, 0.6
# Annual volatilities, chosen during development. Percent returns of a 3% asset read as 300%. The
# logarithm of a price of 100 with 45% volatility, read as a price, has 10%.
MAX_PLAUSIBLE_VOLATILITY, MAX_LOG_PRICE_VOLATILITY = 3.0, 0.1
LOG_PRICE_RANGE = 1.5, 15.0  # the logarithms of prices from 4.5 to 3 million
MAX_QUOTED_DECIMALS = 3  # of shares in that range; a logarithm needs more to be of use
NORMAL_MEDIAN_ABSOLUTE = 0.6745  # the upper quartile of the standard normal
_KIND, _PERCENT = format_option("kind"), format_option("percent")


def infer_kind(series: dict[str, Array], options: PriceOptions, is_file: bool) -> str:
    """Return `options.kind`, or infer it from the `series` by name, each in time order.

    A file holds prices by default. A data frame holds returns if it has negative values and is
    not a random walk.
    """
    if options.kind == "prices" and options.percent:
        raise InputError(f"{_PERCENT} applies to returns and log-prices, not to prices")
    if options.kind or options.percent:
        return options.kind or "returns"
    ratios = {name: _compute_step_ratio(values) for name, values in series.items()}
    negative_names = [name for name, values in series.items() if np.any(values < 0)]
    if negative_names and not is_file and min(ratios.values()) > MAX_LEVEL_RATIO:
        return "returns"
    for name, ratio in ratios.items():
        if not negative_names and ratio > MIN_NOISE_RATIO:
            raise InputError(
                f"{name!r} is stationary, like returns and unlike prices: state what "
                f"it holds with {_KIND}, or check {format_option('time')} and "
                f"{format_option('ticker')}"
            )
    return "prices"


def require_plausible_returns(
    name: str, returns: Array, periods_per_year: float, kind: str
) -> None:
    """Raise InputError if `returns` are too large to be fractions."""
    volatility = _estimate_volatility(returns, periods_per_year)
    if volatility > MAX_PLAUSIBLE_VOLATILITY:
        raise InputError(
            f"read as {kind}, {name!r} has a volatility of {volatility:,.0%} a year: pass "
            f"{_PERCENT} if it is in percent, another {_KIND}, or --no-percent if that is right"
        )


def reject_log_prices(
    name: str, returns: Array, periods_per_year: float, logarithms: Array
) -> None:
    """Raise InputError if the prices with these `logarithms` look like logarithms themselves."""
    prices = np.exp(logarithms[:SAMPLE_SIZE][~np.isnan(logarithms[:SAMPLE_SIZE])])
    volatility = _estimate_volatility(returns, periods_per_year)
    # The tolerance is that of float32, in which prices are often stored.
    is_computed = np.mean(np.abs(prices - prices.round(MAX_QUOTED_DECIMALS)) > 5e-7) > 0.5
    is_small = LOG_PRICE_RANGE[0] < np.median(prices) < LOG_PRICE_RANGE[1]
    if re.search(r"\b(log|ln)(p|price|close)?\b", normalise_name(name)) or (
        is_computed and is_small and 0 < volatility < MAX_LOG_PRICE_VOLATILITY
    ):
        raise InputError(
            f"{name!r} looks like logarithms of prices (as prices, its volatility is "
            f"{volatility:.1%} a year): pass log-prices or prices as {_KIND}"
        )


def _estimate_volatility(returns: Array, periods_per_year: float) -> float:
    magnitudes = np.abs(returns[:SAMPLE_SIZE])
    median = np.median(magnitudes[magnitudes > 0]) if np.any(magnitudes > 0) else 0.0
    return float(median / NORMAL_MEDIAN_ABSOLUTE * np.sqrt(periods_per_year))


def _compute_step_ratio(values: Array) -> float:
    """Divide the median step by the median absolute deviation, without repeated values."""
    values = values[~np.isnan(values)][:SAMPLE_SIZE]
    values = values[(values != 0) & (np.diff(values, prepend=np.nan) != 0)]
    deviation = np.median(np.abs(values - np.median(values))) if len(values) > 1 else 0.0
    return float(np.median(np.abs(np.diff(values))) / deviation) if deviation else 1.0
