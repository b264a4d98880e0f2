"""The risks of the Nadaraya-Watson denominator and numerator, and Marie and Rosier's bounds."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from driftvol.drift.kernel.compact import evaluate_kernel
from driftvol.drift.kernel.result import KernelResult
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.study.problems.base import Outcome
from driftvol.study.problems.drift import LOSS_QUANTILES, PILOT_PATH_COUNT, DriftProblem
from driftvol.study.problems.seeds import create_rng

# Quadrature settings, chosen during development. Tests compare f with a Gaussian closed form.
NODE_COUNT = 1500
RANGE_MARGIN = 0.15  # beyond the pilot paths, as a fraction of their range
KERNEL_RADIUS, KERNEL_NODE_COUNT = 5, 201  # in bandwidths


@dataclass(frozen=True)
class OccupationDensity:
    """The mean density f of the states before each observed step, on a uniform grid `x`."""

    x: Array
    density: Array
    drift: Array
    diffusion: Array
    duration: float

    @property
    def is_central(self) -> Array:
        """Mask the nodes of the source's interval [A, B], between LOSS_QUANTILES of f."""
        cdf = np.cumsum(self.density) / self.density.sum()
        return (cdf > LOSS_QUANTILES[0]) & (cdf < LOSS_QUANTILES[1])

    def integrate_squared_error(self, estimate: Array) -> float:
        """Integrate (`estimate` - b)^2 f over [A, B], from the estimate at the nodes there."""
        squares = (estimate - self.drift[self.is_central]) ** 2
        return float(squares @ self.density[self.is_central] * (self.x[1] - self.x[0]))


@cache
def compute_occupation_density(problem: DriftProblem) -> OccupationDensity:
    """Propagate the law of the simulator's Euler chain on a grid."""
    model, settings = problem.model, problem.settings
    rng = create_rng(0, model.name, 0, 0, pilot=True)
    pilot = model.simulate(rng, PILOT_PATH_COUNT, settings.steps, problem.dt, settings.substeps)
    margin, step = RANGE_MARGIN * np.ptp(pilot), problem.dt / settings.substeps
    x = np.linspace(pilot.min() - margin, pilot.max() + margin, NODE_COUNT)

    def build_transitions(states: Array) -> Array:
        mean = states + model.drift(states) * step
        deviation = np.maximum(np.abs(model.diffusion(states)) * step**0.5, (x[1] - x[0]) / 2)
        kernel = np.exp(-(((x[:, None] - mean) / deviation) ** 2) / 2)
        return kernel / np.maximum(kernel.sum(axis=0), np.finfo(float).tiny)

    first_step = round(settings.t0 / problem.dt)
    if first_step == 0:
        raise InputError(f"this metric needs t0 > 0, not {settings.t0}: the start has no density")
    transitions = build_transitions(x)
    mass = build_transitions(np.array([float(model.start)]))[:, 0]
    total = np.zeros(NODE_COUNT)
    for count in range(1, (settings.steps - 1) * settings.substeps + 1):
        if count % settings.substeps == 0 and count >= first_step * settings.substeps:
            total += mass
        mass = transitions @ mass
    density = total / (total.sum() * (x[1] - x[0]))
    diffusion = np.broadcast_to(model.diffusion(x), x.shape)
    duration = (settings.steps - first_step) * problem.dt
    return OccupationDensity(x, density, model.drift(x), diffusion, duration)


def compute_weighted_risk(outcome: Outcome, truth: Any) -> float:
    """Compute the source's loss: the squared error of any drift estimate, weighted by f."""
    law = compute_occupation_density(truth.problem)
    return law.integrate_squared_error(outcome(law.x[law.is_central]))


def compute_kernel_risks(outcome: Outcome, truth: Any) -> dict[str, float]:
    """Compute both squared L2 errors, and the right sides of (3) and (4) at the bandwidths used.

    The source omits the constants. These follow from Jensen's inequality and Ito's isometry:
    c = |f'|^2 in (3), and c = 2 |K|^2 (integral of b^2 f + s^2 f / (T - t0)) in (4).

    `ratio_risk` is the weighted risk of the ratio, truncated where its denominator is below half
    the minimum of f over [A, B]. `overfit_bias` is the part of PCO's bound that h0 and eta0 cause.
    """
    result = outcome.curve
    if not isinstance(result, KernelResult):
        return {}
    law, path_count = compute_occupation_density(truth.problem), len(truth.paths)
    kernel = getattr(result.numerator, "kernel", "gaussian")
    h, eta, step = result.bandwidth, result.density_bandwidth, law.x[1] - law.x[0]
    padding = int(KERNEL_RADIUS * max(h, eta) / step)
    x = law.x[0] + step * np.arange(-padding, NODE_COUNT + padding)
    density, product = np.pad(law.density, padding), np.pad(law.drift * law.density, padding)

    mean, log_time = result.numerator(x)
    log_denominator = log_time if result.denominator is None else result.denominator(x)[1]
    total_time = path_count * law.duration
    roughness, (smoothing_bias, _), slope_norm, energy = _compute_constants(
        truth.problem, kernel, h
    )
    central = padding + np.flatnonzero(law.is_central)
    is_kept = log_denominator[central] > np.log(total_time * density[central].min() / 2)
    ratio = mean[central] * np.exp(
        np.where(is_kept, (log_time - log_denominator)[central], -np.inf)
    )
    columns = {"ratio_risk": law.integrate_squared_error(ratio)}
    if overfit := getattr(outcome.estimator, "overfit", None):
        columns["overfit_bias"] = sum(_compute_constants(truth.problem, kernel, overfit)[1])
    return columns | {
        "denominator_risk": step * np.sum((np.exp(log_denominator) / total_time - density) ** 2),
        "denominator_bound": slope_norm * eta**2 + roughness / (path_count * eta),
        "numerator_risk": step * np.sum((mean * np.exp(log_time) / total_time - product) ** 2),
        "numerator_bound": smoothing_bias + 2 * roughness * energy / (path_count * h),
    }


@cache
def _compute_constants(problem: DriftProblem, kernel: str, h: float) -> tuple[Any, ...]:
    """Compute |K|^2, the smoothing biases of bf and f, |f'|^2, and E[b^2 + s^2 / (T - t0)]."""
    law = compute_occupation_density(problem)
    step = law.x[1] - law.x[0]
    z, z_step = np.linspace(-KERNEL_RADIUS, KERNEL_RADIUS, KERNEL_NODE_COUNT, retstep=True)
    if kernel == "gaussian":
        values = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    else:
        values = evaluate_kernel(kernel, z, 1.0)
    # By Parseval's identity, on a grid padded against wrap-around.
    length = NODE_COUNT + int(2 * KERNEL_RADIUS * h / step)
    spectrum = np.abs(np.fft.fft([law.drift * law.density, law.density], length)) ** 2
    frequencies = 2 * np.pi * np.fft.fftfreq(length, step)
    multiplier = np.cos(np.outer(frequencies * h, z)) @ values / values.sum()
    return (
        z_step * np.sum(values**2),
        step * np.mean(spectrum * (1 - multiplier) ** 2, axis=1),
        np.sum(np.diff(law.density) ** 2) / step,
        step * np.sum((law.drift**2 + law.diffusion**2 / law.duration) * law.density),
    )
