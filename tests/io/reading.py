"""Shared by the tests of the reader: reading without fitting, with the rows accounted for."""

import numpy as np

from driftvol.api.drift.input import read_trajectories
from driftvol.api.volatility.input import read_return_series
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.io.options import PriceOptions, TrackOptions


def write_file(directory, content, name="data.csv"):
    file = directory / name
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def assert_rows_are_accounted_for(log):
    summary = log.to_dict()
    if reading := summary.get("reading"):
        left_out = reading["rows_left_out"]
        assert reading["rows_read"] == reading["rows_used"] + sum(left_out.values())
        assert left_out.items() <= summary["left_out"].items()


def read_prices(data, dt=None, log=None, **options):
    log = log or PreprocessingLog()
    series = read_return_series(data, dt, PriceOptions(**options), log)[0]
    assert_rows_are_accounted_for(log)
    return series


def read_paths(data, dt=None, times=None, log=None, **options):
    log = log or PreprocessingLog()
    trajectories = read_trajectories(data, dt, times, TrackOptions(**options), log)[0]
    assert_rows_are_accounted_for(log)
    return trajectories


def assert_same_paths(trajectories, paths, steps):
    """Compare with an array (N, n + 1) of complete paths."""
    np.testing.assert_allclose(trajectories.states[:, 0], paths.ravel(), atol=1e-12)
    is_within = np.diff(trajectories.path) == 0
    assert np.count_nonzero(~is_within) == len(paths) - 1
    actual = np.broadcast_to(trajectories.steps, is_within.shape)[is_within]
    np.testing.assert_allclose(actual, np.broadcast_to(steps, np.diff(paths).shape).ravel(), 1e-6)
