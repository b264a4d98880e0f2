"""The compiled filter and smoother, and the laws of returns, against their formulas."""

from dataclasses import astuple, replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from driftvol.datasets.return_series import ReturnSeries
from driftvol.volatility.dynamics import LaterReturns
from driftvol.volatility.state_space import dynamics
from driftvol.volatility.state_space.components.breaks import Breaks
from driftvol.volatility.state_space.components.factors import Factors
from driftvol.volatility.state_space.components.jumps import JumpLaw
from driftvol.volatility.state_space.components.link import Link
from driftvol.volatility.state_space.components.measurement import Measurement
from driftvol.volatility.state_space.components.regimes import Regimes
from driftvol.volatility.state_space.components.shocks import Shocks
from driftvol.volatility.state_space.dependence.scaling import scale_to_marginals
from driftvol.volatility.state_space.inference import likelihood
from driftvol.volatility.state_space.inference.filter_kernel import FILTERED, PREDICTED
from driftvol.volatility.state_space.inference.filtering import Filter
from driftvol.volatility.state_space.inference.posterior import Prior
from driftvol.volatility.state_space.mixtures import Mixtures
from driftvol.volatility.state_space.observations import Observations
from driftvol.volatility.state_space.risk.predictive import ReturnLaws
from driftvol.volatility.state_space.risk.simulation import Simulation
from driftvol.volatility.state_space.risk.sums import forecast_sums

RNG = np.random.default_rng(0)
RETURNS = RNG.standard_t(4, 60) * np.repeat([0.5, 2, 0.02, 0.7], 15)
RETURNS[[5, 6, 20]] = np.nan, np.nan, 25
MEASUREMENTS = np.where(
    RNG.random((60, 2)) < 0.7, np.log(RETURNS[:, None] ** 2 + [0.1, 0.4]), np.nan
)
MEASUREMENTS[20] = np.nan
BASE = Shocks.PARAMETERS | Factors.PARAMETERS | JumpLaw.PARAMETERS | Link.PARAMETERS
VALUES = {"mean": 0.02, "skew": -0.1, "tail": 0.1, "leverage": -0.5, "log_jump_probability": -4}
VALUES |= {"link_0": 0.5, "link_3": -0.8, "low_regime_log_odds": 0.4, "lower_tail": 0.2}
VALUES |= {"range_asymmetry": -0.2, "realised_bias": 0.3, "realised_log_scale": -0.2}
FULL = BASE | Regimes.PARAMETERS | Shocks.LOWER_TAIL_PARAMETERS
FULL |= Measurement.list_parameters("range") | Measurement.list_parameters("realised")
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
ONES = np.ones(3)


@cache
def build_case(is_full):
    """Return a sample, a prior and values: with regimes and measurements if `is_full`."""
    prior = Prior(FULL if is_full else BASE)
    sample = likelihood.Sample(RETURNS, MEASUREMENTS if is_full else None, 0.001, [slice(0, 60)])
    return sample, prior.names, prior.arrange_values(VALUES)


def build_model(is_full):
    sample, names, values = build_case(is_full)
    return replace(sample.build_model(names, values), breaks=Breaks())


def collapse(terms):
    """Match a weight, a level, a mean and a covariance to a list of those."""
    weights, levels, means, covariances = map(np.array, zip(*terms, strict=True))
    shares = weights / weights.sum()
    centred = means - shares @ means
    covariance = np.tensordot(shares, covariances, 1) + (centred.T * shares) @ centred
    return weights.sum(), shares @ levels, shares @ means, covariance


def update_directly(model, law, value, measurement):
    """Condition one mode's `law` on a return, and take the factors' step."""
    (weight, level, mean, covariance), jumps = law, model.jumps
    deviation = np.sqrt(ONES @ covariance @ ONES)
    sums = level + mean.sum() + deviation * NODES
    masses, slope, shock, residual = WEIGHTS / WEIGHTS.sum(), 0.0, 0.0, 1.0
    large, size = jumps.probability[0] * jumps.large_moments[0], jumps.large_moments[1]
    if not np.isnan(value):
        log_variances = model.to_log_variance(sums)
        scales = np.sqrt(np.exp(log_variances) + model.rounding_variance)
        shocks = value / scales - model.shocks.mean
        for kind in np.flatnonzero(~np.isnan(measurement)):
            weight_of_square, bias, scale, asymmetry = (x[kind] for x in astuple(model.measurement))
            totals = np.exp(log_variances) + weight_of_square * value**2
            widths = scale * np.sqrt(np.exp(log_variances) / totals)
            errors = measurement[kind] - bias - np.log(totals) - asymmetry * value / totals**0.5
            masses = masses * stats.t.pdf(errors, 15, scale=widths) / stats.t.pdf(0, 15)
        outliers = jumps.probability * stats.t.pdf(shocks, 3, scale=jumps.deviation / 3**0.5)
        outliers += jumps.contamination_probability * stats.cauchy.pdf(shocks, 0, jumps.deviation)
        densities = model.compute_shock_density(shocks)
        masses = masses * densities / scales
        weight, masses = weight * masses.sum(), masses / masses.sum()
        centre, spread = model.bounded_moments
        bounded = (shocks / (1 + (shocks / jumps.deviation) ** 2) - centre) / spread
        slope, shock = np.polyfit(sums - masses @ sums, bounded, 1, w=masses**0.5)
        size, jump, residual = (
            np.log1p((value / scales[3]) ** 2),
            masses @ (outliers / densities),
            0.0,
        )
        large = jump * np.clip(size - jumps.min_size, 0, 1)
    gain = covariance @ ONES / deviation**2
    mean = mean + gain * (masses @ sums - level - mean.sum())
    change = masses @ (sums - masses @ sums) ** 2 - deviation**2
    covariance = covariance + np.outer(gain, gain) * change
    decays, loadings = model.factors.decays[:, 0], model.factors.loadings[:, 0]
    matrix = np.diag(decays) + slope * np.outer(loadings, ONES)
    noise = np.diag(model.factors.noise_variances[:, 0]) + residual * np.outer(loadings, loadings)
    floor = -model.breaks.lasting_depth * model.stationary_moments[1][2, 2, 0] ** 0.5
    lasting = np.array([0, 0, min(mean[2] - floor, 0)])
    moved_mean = decays * (mean - lasting) + lasting + loadings * shock
    return SimpleNamespace(
        filtered=(weight, level, mean, covariance),
        moved=(moved_mean, matrix @ covariance @ matrix.T + noise),
        matrix=matrix,
        kinds=np.array([1 - large, large]),
        size=size,
    )


def filter_directly(model, measurements):
    """Return the log-likelihood, and each step's updates by mode and flows by target mode."""
    mean, covariance = (moment[..., 0] for moment in model.stationary_moments)
    regimes = np.hstack([model.regimes.weights, model.regimes.levels])
    laws = {2 + index: (*row, mean, covariance) for index, row in enumerate(regimes)}
    log_likelihood, steps = 0.0, []
    measurements = np.full((60, 2), np.nan) if measurements is None else measurements
    for value, measurement in zip(RETURNS, measurements, strict=True):
        updates = {
            mode: update_directly(model, law, value, measurement) for mode, law in laws.items()
        }
        density, flows = sum(update.filtered[0] for update in updates.values()), {}
        for move in model.iter_transitions():
            if update := updates.get(move.source):
                probabilities = np.hstack(move.probabilities)
                mean = update.moved[0] + move.shift + np.multiply(move.response, update.size)
                covariance = update.moved[1] + np.diag(ONES * move.variance)
                weight = update.filtered[0] * (update.kinds @ probabilities) / density
                flow = (weight, update.filtered[1], mean, covariance)
                flows.setdefault(move.target, []).append((move.source, flow))
        laws = {
            mode: collapse([flow for _, flow in terms])
            for mode, terms in flows.items()
            if sum(flow[0] for _, flow in terms) > (model.jumps.min_weight if mode == 0 else 0)
        }
        total = sum(law[0] for law in laws.values())
        laws = {
            mode: (law[0] / total, regimes[mode - 2, 1] if mode >= 2 else law[1], *law[2:])
            for mode, law in laws.items()
        }
        log_likelihood += np.log(density)
        steps.append((updates, flows))
    return log_likelihood, steps


def smooth_directly(steps):
    """Return the smoothed laws by mode, at each step."""
    laws = [{mode: update.filtered for mode, update in steps[-1][0].items()}]
    for updates, flows in steps[-2::-1]:
        terms = {}
        for target, (later_weight, _, later_mean, later_covariance) in laws[0].items():
            inflow, _, pooled_mean, pooled = collapse([flow for _, flow in flows[target]])
            for source, (weight, _, _, own) in flows[target]:
                _, level, mean, covariance = updates[source].filtered
                gain = covariance @ updates[source].matrix.T @ np.linalg.inv((own + pooled) / 2)
                mean = mean + gain @ (later_mean - pooled_mean)
                covariance = covariance + gain @ (later_covariance - pooled) @ gain.T
                term = (later_weight * weight / inflow + 1e-300, level, mean, covariance)
                terms.setdefault(source, []).append(term)
        laws.insert(0, {mode: collapse(own) for mode, own in terms.items()})
    return laws


def assert_same_sums(actual, expected, tolerance):
    """Compare the mean and variance of u under an array of laws and under dicts by mode."""
    mixtures = Mixtures.from_laws(actual)
    means = np.vecdot(mixtures.weights, mixtures.means)
    squares = np.vecdot(mixtures.weights, mixtures.means**2 + mixtures.deviations**2)
    for mean, square, laws in zip(means, squares, expected, strict=True):
        moments = [(w, x + m.sum(), (x + m.sum()) ** 2 + c.sum()) for w, x, m, c in laws.values()]
        weights, *values = np.transpose(moments)
        assert [mean, square] == pytest.approx(np.average(values, 1, weights), abs=tolerance)


@pytest.mark.parametrize("is_full", [False, True])
def test_filter_and_smoother_equal_their_formulas(is_full):
    model, measurements = build_model(is_full), build_case(is_full)[0].measurements
    log_likelihood, steps = filter_directly(model, measurements)
    assert {mode for updates, _ in steps for mode in updates} == set(range(model.mode_count))
    run = Filter(model)
    densities, _, history = run.run(RETURNS, measurements, run.stationary_state, True)
    assert np.log(densities).sum() == pytest.approx(log_likelihood, abs=1e-6)
    filtered = [{mode: item.filtered for mode, item in updates.items()} for updates, _ in steps]
    assert_same_sums(history[:, :, FILTERED], filtered, 1e-6)
    laws, jumps = run.smooth(history)
    assert_same_sums(laws, smooth_directly(steps), 1e-3)
    assert jumps[20] > 0.9 > 0.1 > np.median(jumps)


@pytest.mark.parametrize("is_full", [False, True])
def test_the_lanes_give_the_gradient_in_any_number_of_passes(is_full, monkeypatch):
    sample, names, values = build_case(is_full)
    evaluation = sample.evaluate(names, values)
    expected = [
        np.subtract(
            *(sample.compute_log_likelihood(sample.build_model(names, values + x)) for x in (h, -h))
        )
        / 2e-6
        for h in 1e-6 * np.eye(len(names))
    ]
    np.testing.assert_allclose(evaluation.gradient, expected, rtol=1e-3, atol=1e-3)
    monkeypatch.setattr(likelihood, "LANE_CAPACITY", 8)
    split = sample.evaluate(names, values)
    np.testing.assert_allclose(split.information, evaluation.information, rtol=1e-6, atol=1e-6)


def test_chunks_and_continuation_change_no_law(monkeypatch):
    returns = np.random.default_rng(1).normal(size=400)
    returns[[127, 128, 299, 300]] = 40, -40, -30, 30  # bad prices on the borders

    def build_dynamics(count):
        observations = Observations.from_series(ReturnSeries.from_array(returns[:count], 1), 0)
        values = (returns[:count] - observations.centre) / 1.1
        observations = replace(observations, returns=values, scale=1.1)
        return dynamics.FactorDynamics.from_observations(build_model(False), observations)

    whole = build_dynamics(400)
    assert whole.observations.bad_steps.tolist() == [[127, 128], [299, 300]]
    expected = [whole.estimate_history(0.9, smoothed) for smoothed in (False, True)]
    forecasts = build_dynamics(100).evaluate_forecasts(LaterReturns(returns[100:]), 0.99)
    monkeypatch.setattr(dynamics, "CHUNK_SIZE", 64)
    monkeypatch.setattr(dynamics, "OVERLAP", 400)
    for smoothed in (False, True):
        actual = build_dynamics(400).estimate_history(0.9, smoothed)
        np.testing.assert_allclose(actual, expected[smoothed], rtol=1e-9)
    later = build_dynamics(300).evaluate_forecasts(LaterReturns(returns[300:]), 0.99)
    np.testing.assert_allclose(later, forecasts[:, 200:], rtol=1e-9)


def test_the_laws_of_a_return_agree_with_simulation():
    model, x = build_model(True), np.sinh(np.linspace(-8, 8, 8001))
    run = Filter(model)
    law = run.run(RETURNS[:22], None, run.stationary_state)[1][..., 0]
    laws = ReturnLaws.from_mixtures(model, Mixtures.from_laws(law[None]))
    masses = laws.compute_density(x) * np.gradient(x)
    np.testing.assert_allclose(np.cumsum(masses) - masses / 2, laws.compute_cdf(x), atol=1e-4)
    draws = Simulation(200_000).simulate_sums(model, law[None], np.ones((1, 1)))[0][0]
    assert np.mean(draws[:, None] < x[::200], axis=0) == pytest.approx(
        laws.compute_cdf(x[::200]), abs=0.01
    )
    for probability in (0.01, 0.5, 0.95):
        quantile = laws.compute_quantile(probability)
        assert laws.compute_cdf(quantile) == pytest.approx(probability, rel=1e-3)
    expected = (masses @ (x * (x < quantile))) / 0.95
    assert laws.compute_tail_mean(quantile, 0.95) == pytest.approx(expected, rel=0.03)

    # The eleventh return alone, whose law is forecast in closed form.
    draws = Simulation(100_000).simulate_sums(model, law[None], np.eye(11)[-1:])[0][0]
    later = ReturnLaws.from_mixtures(
        model, Mixtures.from_forecast(model, law[None], np.array([10]))
    )
    for probability in (0.05, 0.25, 0.9):
        assert np.mean(draws < later.compute_quantile(probability)) == pytest.approx(
            probability, abs=0.005
        )


def test_sums_that_share_their_paths_have_the_laws_of_the_filter():
    model = build_model(True)
    run = Filter(model)
    laws = run.run(RETURNS, None, run.stationary_state, True)[2][[10, 22, 44], :, PREDICTED]
    outcomes, weights = np.array([0.3, -4.0, -0.1]), np.array([[1.0], [2.0], [0.5]])
    exact = forecast_sums(model, laws, weights, outcomes, 0.05, Simulation(0))
    negligible = np.full((3, 1), 1e-9)  # a second term that adds nothing, and forces the simulation
    simulated = forecast_sums(
        model, laws, np.hstack([weights, negligible]), outcomes, 0.05, Simulation(50_000)
    )
    np.testing.assert_allclose(simulated[1:], exact[1:], rtol=0.06)
    # The density of a sum is the derivative of its distribution function.
    x = np.linspace(-3, 1, 21)
    table = forecast_sums(model, laws[[0] * 21], np.ones((21, 3)), x, 0.05, Simulation(10_000))
    assert np.trapezoid(table[0], x) == pytest.approx(table[1, -1] - table[1, 0], abs=0.015)


def test_the_link_is_linear_between_its_nodes_and_has_slope_one_beyond():
    model, sums = build_model(False), np.linspace(-12, 12, 1001)
    link, scale = model.link, model.scale[0]
    expected = (
        link.level + sums + scale * np.interp(sums / scale, link.positions, link.deviations[:, 0])
    )
    np.testing.assert_allclose(model.to_log_variance(sums), expected, atol=1e-12)


def test_the_reflected_model_gives_negated_returns_the_same_likelihood():
    sample, model = build_case(True)[0], build_model(True)
    actual = replace(sample, returns=-RETURNS).compute_log_likelihood(model.reflect_returns())
    assert actual == pytest.approx(sample.compute_log_likelihood(model), rel=1e-9)


def test_shocks_have_unit_variance_and_are_student_t_if_symmetric():
    shocks, x = build_model(True).shocks, np.linspace(-600, 600, 240_001)
    moments = [shocks.compute_density(x) @ x**power * 0.005 for power in range(3)]
    assert moments == pytest.approx([1, 0, 1], abs=1e-5)
    symmetric = Shocks(np.zeros(1), np.zeros(1), np.full((2, 1), 0.2))
    np.testing.assert_allclose(symmetric.compute_density(x), stats.t.pdf(x, 5, scale=0.6**0.5))


def test_scaling_gives_the_marginals_and_keeps_the_odds_ratios():
    rng = np.random.default_rng(2)
    matrix, mass = rng.dirichlet(np.ones(6), 6), rng.dirichlet(np.ones(6))
    scaled = scale_to_marginals(matrix, mass, mass[::-1].copy())
    np.testing.assert_allclose([scaled.sum(axis=1), scaled.sum(axis=0)], [mass, mass[::-1]], 1e-5)
    ratios = np.log(scaled / matrix)
    np.testing.assert_allclose(np.diff(np.diff(ratios, axis=0), axis=1), 0, atol=1e-12)
