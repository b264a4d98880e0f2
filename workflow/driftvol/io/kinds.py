"""Inference of whether a series holds prices or returns, and plausibility checks."""

import re

import numpy as np

from driftvol.errors import InputError, format_option
from driftvol.io.asset_rows import AssetRows
from driftvol.io.cells import normalise_name
from driftvol.io.options import PriceOptions
from driftvol.numerics.arrays import Array

SAMPLE_SIZE = 100_000  # the first values, which suffice for a median
# The median step over the median absolute deviation is sqrt(2) for white noise, and of the order
# of n ** -0.5 for a random walk of n steps. These bounds leave a margin for n = 50.
MIN_NOISE_RATIO, MAX_LEVEL_RATIO = 1.1, 0.6
MAX_PLAUSIBLE_VOLATILITY = 3.0  # a year; percent returns of a 3% asset read as 300%
NORMAL_MEDIAN_ABSOLUTE = 0.6745  # the upper quartile of the standard normal
_KIND, _PERCENT = format_option("kind"), format_option("percent")


def infer_kind(series: list[Array], options: PriceOptions, is_file: bool) -> str:
    """Return `options.kind`, or infer it from the `series`, each in time order.

    A file holds prices by default. A data frame holds returns if it has negative values and is
    not a random walk.
    """
    if options.kind == "prices" and options.percent:
        raise InputError(f"{_PERCENT} applies to returns and log-prices, not to prices")
    if options.kind or options.percent:
        return options.kind or "returns"
    is_signed = not is_file and any(np.any(values < 0) for values in series)
    is_returns = is_signed and min(map(_compute_step_ratio, series)) > MAX_LEVEL_RATIO
    return "returns" if is_returns else "prices"


def require_prices(asset: AssetRows) -> None:
    """Raise InputError if values that are prices only by default are named or scatter otherwise."""
    if re.search(r"\b(log|ln)\W*(p|price|close)s?\b", normalise_name(asset.name)):
        raise InputError(f"{asset.name!r} is named like logarithms: state its {_KIND}")
    if _compute_step_ratio(asset.values) > MIN_NOISE_RATIO:
        asset.remove_repeated_rows()  # interleaved assets scatter too
        raise InputError(f"{asset.name!r} is stationary, unlike prices: state its {_KIND}")


def require_plausible_returns(name: str, returns: Array, frequency: float, kind: str) -> None:
    """Raise InputError if `returns`, `frequency` a year, are too large to be fractions."""
    magnitudes = np.abs(returns[:SAMPLE_SIZE])
    median = np.median(magnitudes[magnitudes > 0]) if np.any(magnitudes > 0) else 0.0
    if (volatility := median / NORMAL_MEDIAN_ABSOLUTE * frequency**0.5) > MAX_PLAUSIBLE_VOLATILITY:
        raise InputError(
            f"read as {kind}, {name!r} has a volatility of {volatility:,.0%} a year: pass "
            f"{_PERCENT} if it is in percent, another {_KIND}, or --no-percent if that is right"
        )


def _compute_step_ratio(values: Array) -> float:
    """Divide the median step by the median absolute deviation, without repeated values."""
    values = values[~np.isnan(values)][:SAMPLE_SIZE]
    values = values[(values != 0) & (np.diff(values, prepend=np.nan) != 0)]
    deviation = np.median(np.abs(values - np.median(values))) if len(values) > 1 else 0.0
    return float(np.median(np.abs(np.diff(values))) / deviation) if deviation else 1.0
