"""Compiles the kernels that most test files use, in two processes with few kernels in common."""

from concurrent.futures import ProcessPoolExecutor

from samples import simulate_paths, simulate_returns

from driftvol import fit_drift, fit_volatility


def compile_scalar_kernels():
    for components in None, ["offset"]:
        fit_drift(simulate_paths("stationary", 30, 20), 0.1, components=components).summary()


def compile_other_kernels():
    fit_drift(simulate_paths("toggle-switch", 30, 20), 0.1).summary()
    fit_volatility(simulate_returns(size=500), 0.01).summary()


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        for future in [pool.submit(compile_scalar_kernels), pool.submit(compile_other_kernels)]:
            future.result()
