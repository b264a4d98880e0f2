"""The share of variance of each intraday return: that of its time of day, night or break."""

import numpy as np

from driftvol.datasets.durations import DAY
from driftvol.numerics.arrays import Array

# The thresholds were chosen during development.
MAX_BINS, RETURNS_PER_BIN = 48, 100
MIN_RELATIVE_LEVEL, MIN_FACTOR = 1e-3, 0.05  # floors for days and bins of zero returns
MIN_NIGHT = 3 * 3600.0  # a longer pause ends the trading day
MIN_CONTINUOUS_FRACTION = 0.1  # of trading time over a day after an open, in a 24-hour market
MAX_MAGNITUDE_RATIO = 20  # to the median (13 standard deviations); larger are splits or bad prices
RECENT_DAY_COUNT = 14  # two whole weeks have the usual share of weekends among their nights
SAMPLE_SIZE, MEDIAN_SAMPLE_SIZE = 1_000_000, 10_000  # returns used for a pattern and for a median


def estimate_factors(seconds: Array, returns: Array, spans: Array, step: float) -> Array:
    """Estimate the relative standard deviation of `returns`, normalised to a mean square of 1.

    A return over one bar of `step` seconds gets the factor of its time of day. The others, across
    nights, breaks or missing bars, share one factor with those whose `spans` are similar.
    """
    octaves = np.rint(np.log2(spans / step)).astype(np.int8)
    is_bar = octaves == 0
    if not (bar_size := _measure_size(returns[is_bar], np.inf)):
        return np.ones(len(returns))
    factors = _estimate_seasonal_factors(seconds, returns, is_bar, step)
    factors /= np.sqrt(np.mean(factors**2, where=is_bar))
    for octave in np.unique(octaves[~is_bar]).tolist():
        # A closed market moves no faster than an open one, which shows a split in one night.
        size = _measure_size(returns[octaves == octave], bar_size * 2 ** (octave / 2))
        factors[octaves == octave] = size / bar_size or 1
    return np.divide(factors, np.sqrt(factors @ factors / len(factors)), out=factors)


def predict_factors(seconds: Array, factors: Array, step: float) -> Array:
    """Predict the factors of the bars of the next trading day, from the last bar's time of day.

    They are the root mean squares over the last days that had the usual number of bars. Without a
    whole day, the result is that of one average bar.
    """
    first = np.searchsorted(seconds, seconds[-1] - RECENT_DAY_COUNT * DAY - step)
    offsets = (seconds[first:] - seconds[-1] + step / 2) % DAY
    days = np.split(factors[first:], np.flatnonzero(offsets < step) + 1)[1:-1]
    if not days:
        return np.sqrt(np.mean(factors**2, keepdims=True))
    usual_count = np.bincount([len(day) for day in days]).argmax()
    return np.sqrt(np.mean([day**2 for day in days if len(day) == usual_count], axis=0))


def _measure_size(returns: Array, max_median: float) -> float:
    """Return the root mean square of `returns` without gross outliers; 0 if none is left."""
    magnitudes = np.abs(returns)
    sample = magnitudes[magnitudes > 0][:: 1 + len(returns) // MEDIAN_SAMPLE_SIZE]
    median = min(np.median(sample), max_median) if len(sample) else 0
    magnitudes = magnitudes[magnitudes <= MAX_MAGNITUDE_RATIO * median]
    return float(np.sqrt(magnitudes @ magnitudes / max(len(magnitudes), 1)))


def _estimate_seasonal_factors(seconds: Array, returns: Array, is_bar: Array, step: float) -> Array:
    """Estimate the time-of-day factor of each of `returns`, from those where `is_bar`."""
    opens = np.flatnonzero(np.append(True, np.diff(seconds) > max(MIN_NIGHT, 1.5 * step)))
    starts = seconds[opens]
    lengths = seconds[np.append(opens[1:] - 1, -1)] - starts
    if np.maximum(lengths - DAY, 0).sum() > MIN_CONTINUOUS_FRACTION * lengths.sum():
        opens = np.flatnonzero(np.diff(np.floor(seconds / DAY), prepend=-np.inf))
        starts = seconds[opens] // DAY * DAY  # without a night, days begin at midnight
    counts, days = np.diff(opens, append=len(seconds)), np.arange(len(opens), dtype=np.int32)
    phase, stride = seconds - starts.repeat(counts), 1 + len(returns) // SAMPLE_SIZE
    is_sampled, day = (days % stride == 0).repeat(counts) & is_bar, days.repeat(counts)
    day = np.cumsum(np.diff(day[is_sampled], prepend=-1) > 0, dtype=np.int32) - 1
    return np.interp(phase, *_estimate_pattern(day, phase[is_sampled], np.abs(returns[is_sampled])))


def _estimate_pattern(day: Array, phase: Array, magnitudes: Array) -> tuple[Array, Array]:
    """Return times of day, and the mean of `magnitudes` at each, relative to the daily mean."""
    day_count = day.max(initial=0) + 1
    if day_count < 2:
        return np.zeros(1), np.ones(1)
    bin_count = int(np.clip(len(magnitudes) // RETURNS_PER_BIN, 1, MAX_BINS))
    # Narrower bins where the pattern is steep: after the open and before the close.
    uniform_levels = np.arange(1, bin_count) / bin_count
    edges = np.quantile(phase, uniform_levels / 2 + (1 - np.cos(np.pi * uniform_levels)) / 4)
    bin_index = np.searchsorted(edges, phase)
    bin_index = (np.cumsum(np.bincount(bin_index) > 0) - 1)[bin_index]  # without empty bins
    counts = np.bincount(bin_index)
    if len(counts) < 2 or not magnitudes.any():
        return np.zeros(1), np.ones(1)
    level = np.bincount(day, magnitudes) / np.bincount(day)
    magnitudes = magnitudes / np.maximum(level, MIN_RELATIVE_LEVEL * level.mean())[day]
    mean = np.maximum(np.bincount(bin_index, magnitudes) / counts, MIN_FACTOR)
    # Variation between days is volatility, not seasonality: shrink the pattern by that fraction.
    by_day = np.bincount(
        day * len(counts) + bin_index, magnitudes - mean[bin_index], day_count * len(counts)
    )
    variance = np.sum(by_day.reshape(day_count, -1) ** 2, axis=0) * day_count / (day_count - 1)
    error, logs = np.mean(variance / (counts * mean) ** 2), np.log(mean)
    shrinkage = 1 - error / logs.var() if logs.var() > error else 0
    return np.bincount(bin_index, phase) / counts, np.exp(logs * shrinkage)
