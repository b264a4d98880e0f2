import numpy as np
import pytest
from direct_drift import (
    average_posteriors,
    build_estimating_equations,
    build_spline_matrix,
    flatten_paths,
)
from samples import assert_close, simulate_paths, simulate_ragged_paths

from driftvol import DriftModel, fit_drift
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.estimator import GaussianProcessEstimator
from driftvol.drift.gp.priors import Priors
from driftvol.drift.transitions.schemes import EulerScheme, TrapezoidScheme


def simulate_case(case):
    if case == "uneven":
        return simulate_ragged_paths(count=40)
    paths = simulate_paths("model4", 30)
    if case == "feature":
        model = DriftModel("jump", lambda x: -0.2 - 0.6 * (x > 1), lambda x: 0.1)
        paths = model.simulate(np.random.default_rng(0), 30, 50, 0.1)
    if case == "noisy":
        paths = paths + np.random.default_rng(1).normal(0, 0.06, paths.shape)
    return list(paths), [0.1 * np.arange(paths.shape[1])] * len(paths)


@pytest.mark.parametrize("scheme", ["continuous", "euler"])
@pytest.mark.parametrize("case", ["even", "uneven", "noisy", "feature"])
def test_default_estimate_equals_its_formula(case, scheme):
    """The weights and the selected features are taken from the fit; the rest is recomputed."""
    paths, times = simulate_case(case)
    steps = flatten_paths(paths, times)
    path = np.repeat(np.arange(len(paths)), [len(states) for states in paths])
    durations = np.where(np.diff(path), np.nan, np.diff(np.concatenate(times)))
    dataset = Trajectories(np.concatenate(paths)[:, None], path, durations)
    region = GaussianProcessEstimator(scheme, case == "noisy").fit(dataset).main_region
    basis, solution = region.drift.basis, region.system
    assert region.increment_count == len(steps[0])
    assert region.feature_count or case != "feature"

    priors, feature_columns = Priors(basis), region.feature_count * min(12, basis.size // 4)
    fixed = np.hstack(
        [priors.linear_factor, solution.posterior.prior_factor[:, 2 : 2 + feature_columns]]
    )
    score, jacobian, covariance = build_estimating_equations(steps, solution.state)
    correlation, z_score = region.autocorrelation[:, 0]
    if z_score > 2.5:
        covariance *= (1 + correlation) / (1 - correlation)
    mean, covariance = average_posteriors(
        (score, jacobian, covariance), fixed, priors.drift_factors
    )

    x = np.linspace(*np.quantile(steps[0], [0.1, 0.9]), 40)
    # With measurement noise, the drift is the expectation of the spline over that noise.
    offsets = np.linspace(-4, 4, 41)
    deviations = region.compute_noise_deviation(x)
    rows = [build_spline_matrix(basis, x + deviations * offset) for offset in offsets]
    rows = np.average(rows, axis=0, weights=np.exp(-(offsets**2) / 2)) / np.median(steps[2])
    tolerance = 2e-3 if case == "noisy" else 1e-4
    fit = fit_drift(paths, times=times, scheme=scheme, noise=case == "noisy")
    assert_close(fit(x), rows @ mean, tolerance)
    assert_close(region.drift.compute_covariance(x), rows @ covariance @ rows.T, 20 * tolerance)


@pytest.mark.parametrize(("scheme", "order"), [(EulerScheme(), 2), (TrapezoidScheme(), 5)])
def test_order_of_the_local_error(scheme, order):
    """The solution of dx / dt = -x^2 is 1 / (1 + t)."""

    def compute_error(dt):
        x = np.array([1, 1 / (1 + dt)])
        drift = -(x**2) * dt  # per step, the schemes' unit of time
        correction = scheme.compute_correction(drift, -2 * x * dt, -2 * dt, 0 * x)
        response = np.diff(x) + (0 if correction is None else np.diff(correction))
        return response[0] - scheme.average_endpoints(drift[0], lambda: drift[1])

    assert np.log2(compute_error(0.02) / compute_error(0.01)) == pytest.approx(order, abs=0.1)


def test_correction_matches_the_moments_of_brownian_motion():
    """For b = x^4 along a Brownian motion from 0, the mean of the integral over [0, 1] is 1."""
    x, weights = np.polynomial.hermite_e.hermegauss(9)
    scheme, size = TrapezoidScheme(), 1e-6  # so small that the drift does not move the path
    correction = scheme.compute_correction(size * x**4, size * 4 * x**3, size * 12 * x**2, 1.0)
    integral = scheme.average_endpoints(0 * x, lambda: size * x**4) - correction
    assert np.average(integral, weights=weights) == pytest.approx(size, rel=1e-3)
