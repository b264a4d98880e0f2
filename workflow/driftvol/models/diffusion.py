"""Scalar diffusions dX = b(X) dt + s(X) dW."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from driftvol.numerics.arrays import CHUNK_SIZE, Array, iter_chunks


@dataclass(frozen=True)
class DriftModel:
    """A scalar diffusion with a fixed initial state.

    Attributes
    ----------
    name : str
    drift, diffusion : callable
        b and s, as functions of an array of states. `diffusion` may return one number.
    start : float
        The initial state of every path.
    """

    name: str
    drift: Callable[[Array], Array]
    diffusion: Callable[[Array], Array | float]
    start: float = 2.0

    def simulate(
        self, rng: np.random.Generator, paths: int, steps: int, dt: float, substeps: int = 1
    ) -> Array:
        """Simulate paths by the Euler-Maruyama scheme.

        Parameters
        ----------
        rng : numpy.random.Generator
        paths, steps : int
            The number of paths, and of observed steps in each.
        dt : float
            The time between observations.
        substeps : int
            The number of Euler steps between observations.

        Returns
        -------
        ndarray, shape (paths, steps + 1)
        """
        substep_dt = dt / substeps
        states = np.empty((steps + 1, paths))
        states[0] = state = np.full(paths, float(self.start))
        drift, diffusion = self.drift, self.diffusion
        # Draw the noise of many steps at once: with few paths, call overhead dominates.
        for chunk in iter_chunks(steps, max(CHUNK_SIZE // (substeps * paths), 1)):
            shocks = rng.standard_normal((chunk.stop - chunk.start, substeps, paths))
            shocks *= substep_dt**0.5
            for step, row in enumerate(states[1:][chunk]):
                for shock in shocks[step]:
                    shock *= diffusion(state)
                    state = np.add(state + drift(state) * substep_dt, shock, out=row)
        return np.ascontiguousarray(states.T)


def _compute_sinusoidal_drift(x: Array) -> Array:
    return -(x + np.sin(4 * x))


# The four models of Marie and Rosier.
MODEL1 = DriftModel("model1", np.negative, lambda x: 0.1)
MODEL2 = DriftModel("model2", np.negative, lambda x: 0.1 * np.sqrt(1 + x * x))
MODEL3 = DriftModel("model3", _compute_sinusoidal_drift, lambda x: 0.1)
MODEL4 = DriftModel("model4", _compute_sinusoidal_drift, lambda x: 0.1 * (2 + np.cos(x)))

# Non-smooth drifts.
KINK = DriftModel(
    "kink", lambda x: 0.3 - 1.5 * np.abs(x - 0.6) * (x > 0.6) - 0.3 * x, lambda x: 0.2
)
STEP = DriftModel("step", lambda x: -0.2 * x - 0.4 * np.tanh(15 * (x - 0.5)), lambda x: 0.25)

# The non-smooth states: the kink, and the centre and edges of the step.
FEATURE_STATES = {"kink": (0.6,), "step": (0.45, 0.5, 0.55)}

# Smooth, with several scales.
DOUBLE_WELL = DriftModel("double-well", lambda x: x - x**3, lambda x: 0.6, start=0.0)
LOGISTIC = DriftModel("logistic", lambda x: 1.2 * x * (1 - x / 3), lambda x: 0.2 * x, start=0.2)
BUMP = DriftModel(
    "bump", lambda x: np.exp(-8 * (x - 1) ** 2) - 0.7 * x, lambda x: 0.3 + 0.1 * np.sin(x), 3.0
)
