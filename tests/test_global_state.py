"""Calls that overlap on several threads leave the process as they found it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import matplotlib
import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the test sets its thread count)
from matplotlib.figure import Figure
from samples import simulate_paths, simulate_returns
from threadpoolctl import ThreadpoolController

from driftvol import fit_drift, fit_volatility
from driftvol.numerics.threads import limit_blas_threads


def get_blas_thread_counts():
    return {
        library["num_threads"] for library in ThreadpoolController().select(user_api="blas").info()
    }


@pytest.fixture
def two_blas_threads():
    """Set the count from a thread that exits, so that no thread keeps control of OpenBLAS."""

    def set_limit(count):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(ThreadpoolController().limit, limits=count, user_api="blas").result()

    original_count = max(get_blas_thread_counts())
    set_limit(2)
    yield
    set_limit(original_count)


@pytest.mark.usefixtures("two_blas_threads")
def test_the_limit_lasts_until_the_last_thread_exits():
    first, second = limit_blas_threads(), limit_blas_threads()
    with ThreadPoolExecutor(1) as first_thread, ThreadPoolExecutor(1) as second_thread:
        first_thread.submit(first.__enter__).result()
        second_thread.submit(second.__enter__).result()
        first_thread.submit(first.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == {1}
        second_thread.submit(second.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == {2}


@pytest.mark.usefixtures("two_blas_threads")
def test_threaded_fits_and_plots_equal_serial_ones_and_change_no_setting():
    paths, returns, barrier = simulate_paths(count=30), simulate_returns(size=400), Barrier(4)
    settings = dict(matplotlib.rcParams), np.geterr()

    def fit_and_plot(index, is_threaded=True):
        if is_threaded:
            barrier.wait()
        fit = fit_drift(paths, 0.1) if index % 2 else fit_volatility(returns[:, 0], 0.01)
        summary = fit.to_dict()
        if is_threaded:
            barrier.wait()
        fit.plot(Figure())
        return summary

    with ThreadPoolExecutor(barrier.parties) as pool:
        summaries = list(pool.map(fit_and_plot, range(barrier.parties)))
    assert get_blas_thread_counts() == {2}
    assert (dict(matplotlib.rcParams), np.geterr()) == settings
    assert summaries == [fit_and_plot(index, False) for index in (0, 1)] * 2
