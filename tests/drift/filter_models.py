"""Models with given curves, and a direct transcription of the scalar filter."""

import numpy as np

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.fitting.initial import build_terms
from driftvol.drift.model import Model
from driftvol.drift.steps import Steps
from driftvol.drift.terms.splines import SplineBasis
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.drift.units import Units


def create_model(compute_curves, dimension, observed_count, recording, size=10):
    """Put `compute_curves` of states (m, dimension) on uniform knots over [-4, 4]."""
    axis = SplineBasis(size, -4.0, 4.0, 0.0, 4e6, np.arcsinh(-1e-6), 2e-6 / (size - 3))
    basis = TensorBasis((axis,) * dimension)
    units = Units(np.zeros(dimension), np.ones(dimension), 1)
    terms, weights = build_terms(basis, is_pilot=False), np.full(basis.size, 1 / basis.size)
    model = Model(basis, units, observed_count, weights, *terms, (), np.array(recording, float))
    return model.with_curves(basis.interpolate(compute_curves(basis.nodes)), *terms)


def create_steps(paths, dt):
    dataset = Trajectories.from_array(paths, dt)
    return Steps.from_trajectories(dataset, np.zeros(dataset.dimension))


def filter_directly(path, dt, drift, variance, noise, first_law):
    """Return the mean and variance of each later observation of `path`, given the earlier ones."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    weights /= weights.sum()

    def advance(mean, spread, centre, width, time):
        """Solve the diffusion that is linearised under N(centre, width)."""
        points = centre + np.sqrt(width) * nodes
        slope = weights @ (drift(points) * nodes) / np.sqrt(width)
        velocity = weights @ drift(points) + slope * (mean - centre)
        added = weights @ variance(points) * np.expm1(2 * slope * time) / (2 * slope)
        return mean + velocity * np.expm1(slope * time) / slope, spread * np.exp(
            2 * slope * time
        ) + added

    mean, spread, predictions = first_law[0], first_law[1] - noise, []
    for observed in path[:-1]:
        gain = spread / (spread + noise)
        mean, spread = mean + gain * (observed - mean), gain * noise
        centre, width = advance(mean, spread, mean, spread, dt / 2)
        mean, spread = advance(mean, spread, centre, width + (centre - mean) ** 2 / 3, dt)
        predictions.append((mean, spread + noise))
    return np.transpose(predictions)
