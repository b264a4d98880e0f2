"""Vector diffusions dX = b(X) dt + s(X) dW, and oscillators with only the position observed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from driftvol.models.tracks import fold_states
from driftvol.numerics.arrays import Array


@dataclass(frozen=True)
class FieldModel:
    """A diffusion in two or three dimensions, with independent noise in each coordinate.

    Attributes
    ----------
    name : str
    drift : callable
        Maps states (m, d) to b, of shape (m, d). For order 2 it maps (position, velocity) to the
        acceleration, of shape (m, 1).
    diffusion : callable
        Maps states to each coordinate's s: a number, or an array that broadcasts to the drift's.
    start : tuple of float
        The mean initial state.
    spread : float
        The standard deviation of each coordinate of the initial state.
    order : {1, 2}
    """

    name: str
    drift: Callable[[Array], Array]
    diffusion: Callable[[Array], Array | float]
    start: tuple[float, ...] = (0.0, 0.0)
    spread: float = 0.5
    order: int = 1

    def simulate(
        self, rng: np.random.Generator, paths: int, steps: int, dt: float, substeps: int = 1
    ) -> Array:
        """Simulate paths by the Euler-Maruyama scheme; for order 2, by the leapfrog scheme.

        The parameters are those of `DriftModel.simulate`.

        Returns
        -------
        ndarray, shape (paths, steps + 1, d)
            For order 2, the position and the velocity.
        """
        substep_dt, noisy = dt / substeps, slice(self.order - 1, None)
        state = rng.normal(self.start, self.spread, (paths, len(self.start)))
        states = np.empty((paths, steps + 1, len(self.start)))
        states[:, 0] = state
        for step in range(1, steps + 1):
            for shock in rng.normal(0, substep_dt**0.5, (substeps, *state[:, noisy].shape)):
                if self.order == 2:
                    state[:, 0] += state[:, 1] * (substep_dt / 2)
                state[:, noisy] += self.drift(state) * substep_dt + self.diffusion(state) * shock
                if self.order == 2:
                    state[:, 0] += state[:, 1] * (substep_dt / 2)
            states[:, step] = state
        return states


@dataclass(frozen=True)
class ReflectedFieldModel(FieldModel):
    """Paths that are folded into a square. Without a drift, that is reflection at walls."""

    def simulate(
        self, rng: np.random.Generator, paths: int, steps: int, dt: float, substeps: int = 1
    ) -> Array:
        """Simulate as `FieldModel` does, and fold."""
        return fold_states(super().simulate(rng, paths, steps, dt, substeps))


def _compute_trap_drift(states: Array, rotation: float = 2.0) -> Array:
    return states @ np.array([[-1, rotation], [-rotation, -1]])


def _compute_cubic_drift(states: Array) -> Array:
    x, y = states.T
    return np.column_stack([x - x**3 - y, x - y])


def _compute_cellular_drift(states: Array) -> Array:
    x, y = 2 * states.T
    return 1.5 * np.column_stack([np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)]) - 0.5 * states


def _compute_toggle_drift(states: Array) -> Array:
    return 3 / (1 + states[:, ::-1] ** 4) - states


def _compute_wells_drift(states: Array) -> Array:
    offsets = states[:, None] - np.array([[-0.9, -0.4], [0.9, -0.4], [0.0, 0.9]])
    depths = np.exp(-np.sum(offsets**2, axis=2, keepdims=True) / (2 * 0.45**2))
    return -3 * np.sum(offsets * depths, axis=1) - 0.6 * states


def _compute_thomas_drift(states: Array) -> Array:
    return np.sin(np.roll(states, -1, axis=1)) - 0.3 * states


def _compute_neural_drift(states: Array) -> Array:
    return np.tanh(states @ np.array([[2.5, 2.0], [-2.5, 1.0]])) - states


def _compute_vortex_drift(states: Array) -> Array:
    rotation = 4 / (1 + 4 * np.sum(states**2, axis=1, keepdims=True))
    return rotation * states[:, ::-1] * [-1, 1] - 0.5 * states


def _compute_oscillator_acceleration(
    states: Array, stiffness: float = 1.0, friction: float = 0.5
) -> Array:
    return -stiffness * states[:, :1] - friction * states[:, 1:]


def _compute_van_der_pol_acceleration(states: Array) -> Array:
    position, velocity = states[:, :1], states[:, 1:]
    return (1 - position**2) * velocity - position


def _compute_predation_drift(states: Array) -> Array:
    prey, predator = np.exp(states.T)
    return np.column_stack(
        [1.5 - 0.5 * prey - predator, 2 * prey / (1 + prey) - 0.8 - 0.2 * predator]
    )


def _compute_duffing_acceleration(states: Array) -> Array:
    position, velocity = states[:, :1], states[:, 1:]
    return position - position**3 - 0.6 * np.tanh(2 * velocity)


ROTATING_TRAP = FieldModel("rotating-trap", _compute_trap_drift, lambda states: 0.5)
CUBIC_FIELD = FieldModel("cubic-field", _compute_cubic_drift, lambda states: 0.5)
CELLULAR_FLOW = FieldModel("cellular-flow", _compute_cellular_drift, lambda states: 0.7)
TOGGLE_SWITCH = FieldModel("toggle-switch", _compute_toggle_drift, lambda states: 0.5, (1.2, 1.2))
THREE_WELLS = FieldModel("three-wells", _compute_wells_drift, lambda states: 0.7)
THOMAS = FieldModel("thomas", _compute_thomas_drift, lambda states: 0.7, (0.0, 0.0, 0.0))
OSCILLATOR = FieldModel(
    "oscillator", _compute_oscillator_acceleration, lambda states: 1.0, spread=1.0, order=2
)
VAN_DER_POL = FieldModel(
    "van-der-pol", _compute_van_der_pol_acceleration, lambda states: 1.0, spread=1.0, order=2
)
NEURAL_RATES = FieldModel("neural-rates", _compute_neural_drift, lambda states: 0.5)
VORTEX = FieldModel("vortex", _compute_vortex_drift, lambda states: 0.5)
FREE_PLANE = FieldModel("free-plane", np.zeros_like, lambda states: 1.0, spread=0.3)
SQUARE_BOX = ReflectedFieldModel("square-box", np.zeros_like, lambda states: 1.0, spread=0.3)

# Held out: no estimator was developed or calibrated on these.
PREDATOR_PREY = FieldModel("predator-prey", _compute_predation_drift, lambda states: 0.4)
DUFFING = FieldModel(
    "duffing", _compute_duffing_acceleration, lambda states: 0.8, spread=1.0, order=2
)
