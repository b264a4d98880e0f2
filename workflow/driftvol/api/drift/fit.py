"""The object that `fit_drift` returns."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from driftvol.api.drift.component_summary import format_equation
from driftvol.api.drift.covariates import CovariateValues
from driftvol.api.drift.forecasts import ForecastingFit, Reading
from driftvol.api.drift.summary import format_drift_summary
from driftvol.api.fit import SUMMARY_FORMAT_VERSION
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.trajectories import TIME
from driftvol.drift.analysis.base import DEFAULT_LEVEL, DriftAnalysis
from driftvol.drift.angles import wrap_to_arcs
from driftvol.drift.check.model_check import combine_checks
from driftvol.drift.result import DriftResult
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_numbers, find_missing_rows, require_within_limit
from driftvol.storage import Deferred, define_transient, resolve
lazy from driftvol.drift.components.inertia import Inertia
lazy from driftvol.plotting import drift as curve_plots
lazy from driftvol.plotting import drift_components as component_plots
lazy from driftvol.plotting import vector as field_plots
lazy from driftvol.plotting.drift_axes import PlottedFit

type Arrays = tuple[Array, ...]
type Covariates = Mapping[str, Any] | None

CURVE_PANELS = ("drift", "diffusion", "states", "residuals", "check", "criterion")
FIELD_PANELS = ("drift", "diffusion", "residuals", "check")


@dataclass(eq=False, repr=False)
class DriftFit(ForecastingFit):
    """An estimated drift and diffusion. Call it for the drift at any states.

    Scalar states have any shape (...), and so have the values at them. Vector states have shape
    (..., d); the drift then has shape (..., d) and the diffusion (..., d, d). For order 2, a state
    is a position and a velocity; for a scalar position the values then have shape (...), and a
    vector position alone means one at rest. NaN gives NaN.

    Attributes
    ----------
    method, scheme, time_unit : str
    coordinate_names : tuple of str
    order : {1, 2}
    log : PreprocessingLog
    analysis : DriftAnalysis or Deferred
    estimate : DriftResult or None
        The result without its uncertainty, so that evaluating the drift needs no `analysis`.
    reading : Reading or None
    refit : callable or None
        Fits the same data with other options. It holds a copy of them, and is not saved.
    """

    method: str
    scheme: str
    time_unit: str
    coordinate_names: tuple[str, ...]
    order: int
    log: PreprocessingLog
    analysis: Deferred[DriftAnalysis] | DriftAnalysis
    estimate: DriftResult | None = define_transient()
    reading: Reading | None = None
    refit: Callable[..., DriftFit] | None = define_transient()

    def __call__(self, x: ArrayLike, *, covariates: Covariates = None, time: Any = None) -> Array:
        """Evaluate the drift b at the states `x`. The other parameters are as in `band`."""
        return self._adjust(x, covariates, time).shift_drift(self._evaluate(self._result, x))

    def band(
        self,
        x: ArrayLike,
        level: float = DEFAULT_LEVEL,
        simultaneous: bool = False,
        *,
        covariates: Covariates = None,
        time: Any = None,
    ) -> Arrays:
        """Compute a confidence band of each component of the drift.

        Parameters
        ----------
        x : array_like
            States.
        level : float
            The confidence level, between 0 and 1.
        simultaneous : bool
            Whether `level` applies to all the states and components together, or to each.
        covariates : dict, optional
            A value of each, or one for each state. By default they are at their means.
        time : array_like, optional
            For a season or a trend. By default, the mean over the cycle and the mean time.

        Returns
        -------
        lower, upper : ndarray, of the shape of the drift
        """
        limits = self._evaluate_several(self._analysis.compute_band, x, level, simultaneous)
        return self._adjust(x, covariates, time).shift_band(
            limits, partial(self._evaluate, self._result, x), level, simultaneous
        )

    def diffusion(self, x: ArrayLike, *, covariates: Covariates = None, time: Any = None) -> Array:
        """Evaluate s, the symmetric coefficient of dW. Parameters are as in `band`."""
        return self._adjust(x, covariates, time).scale_roots(
            self._evaluate(self._analysis.compute_diffusion, x)
        )

    def compute_diffusion_matrix(
        self, x: ArrayLike, *, covariates: Covariates = None, time: Any = None
    ) -> Array:
        """Compute D = s s' / 2. Parameters are as in `band`."""
        matrices = self._evaluate(self._analysis.compute_diffusion_matrix, x)
        return self._adjust(x, covariates, time).scale_matrices(matrices)

    def diffusion_band(
        self,
        x: ArrayLike,
        level: float = DEFAULT_LEVEL,
        *,
        covariates: Covariates = None,
        time: Any = None,
    ) -> Arrays:
        """Compute a pointwise confidence band of s. Parameters are as in `band`."""
        limits = self._evaluate_several(self._analysis.compute_diffusion_band, x, level)
        return self._adjust(x, covariates, time).scale_band(
            limits, partial(self._evaluate, self._analysis.compute_diffusion, x), level
        )

    def select_formula(self) -> DriftFit:
        """Select the best sparse polynomial drift, and fit it. See `parameters` and `equation`."""
        if self.refit is None:
            raise InputError(
                "select_formula needs the data: call it on a fit of the method gp without a "
                "formula, and not on a loaded one"
            )
        return self.refit(formula=self._reference.select_formula())

    def noise_deviation(self, x: ArrayLike) -> Array:
        """Evaluate the standard deviation of the measurement noise at the states `x`."""
        return self._evaluate(self._analysis.compute_noise_deviation, x)

    def is_sparse(self, x: ArrayLike) -> Array:
        """Mark the states `x` near which there are too few data for an estimate."""
        return self._evaluate(self._analysis.support.is_sparse, x) != 0

    def compute_potential(self, x: ArrayLike, level: float = DEFAULT_LEVEL) -> Arrays:
        """Compute the potential U of a scalar drift, with b = -U'.

        It is measured from the state, within the central 99%, at which the estimate is least. The
        intervals of all derived quantities come from joint draws of the default estimator's curves.

        Parameters
        ----------
        x : array_like
            States, of any shape.
        level : float
            The confidence level of the pointwise intervals.

        Returns
        -------
        estimate, lower, upper : ndarray, of the shape of `x`
        """
        return self._evaluate_several(self._analysis.create_quantities(level).compute_potential, x)

    def compute_stationary_density(self, x: ArrayLike, level: float = DEFAULT_LEVEL) -> Arrays:
        """Compute the stationary density. Parameters and shapes are as in `compute_potential`.

        Unless the state is an angle, it and both time scales are those of a process that reflects
        at the extremes of the data.
        """
        quantities = self._analysis.create_quantities(level)
        return self._evaluate_several(quantities.compute_stationary_density, x)

    def compute_first_passage_time(
        self, start: ArrayLike, target: ArrayLike, level: float = DEFAULT_LEVEL
    ) -> Arrays:
        """Compute the mean time until a path from `start` first reaches `target`.

        Parameters
        ----------
        start, target : array_like
            States, whose shapes broadcast together.
        level : float
            The confidence level.

        Returns
        -------
        estimate, lower, upper : ndarray, of the broadcast shape
        """
        quantities = self._analysis.create_quantities(level)
        starts = self._wrap_angles(as_numbers(start, "start"))
        targets = self._wrap_angles(as_numbers(target, "target"))
        try:
            starts, targets = np.broadcast_arrays(starts, targets)
        except ValueError:
            raise InputError(
                f"start and target have the incompatible shapes {starts.shape} and {targets.shape}"
            ) from None
        values, present = np.full((3, *starts.shape), np.nan), ~np.isnan(starts + targets)
        for state in np.unique(targets[present]):
            selected = present & (targets == state)
            values[:, selected] = quantities.compute_first_passage_time(starts[selected], state)
        return tuple(values)

    def compute_relaxation_time(self, level: float = DEFAULT_LEVEL) -> Arrays:
        """Compute the time constant of the slowest approach to the stationary density.

        In one harmonic well it is 1 / |b'|. With several wells, it is set by hops between them.

        Parameters
        ----------
        level : float
            The confidence level.

        Returns
        -------
        estimate, lower, upper : float
        """
        return tuple(self._analysis.create_quantities(level).compute_relaxation_time())

    def simulate_paths(
        self,
        start: ArrayLike,
        times: ArrayLike,
        count: int = 1,
        seed: int | np.random.Generator | None = None,
    ) -> Array:
        """Simulate the fitted diffusion in continuous time, without measurement noise.

        Parameters
        ----------
        start : array_like
            The state at time zero, or one for each path.
        times : array_like, shape (n,)
            Increasing, and not negative.
        count : int
            The number of paths.
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        ndarray, shape (count, n), or (count, n, d) for vector states
            An angle is not wrapped.
        """
        starts, times = as_numbers(start, "start"), np.atleast_1d(as_numbers(times, "times"))
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"count must be a positive integer, not {count!r}")
        if times.ndim != 1 or not len(times) or not (np.diff(times, prepend=0) >= 0).all():
            raise InputError("times must be an increasing sequence that starts at or after 0")
        require_within_limit(count * len(times))
        shape = count, *(size * (1 + self._has_inertia) for size in self._state_shape)
        if starts.shape not in (shape, shape[1:]) or np.isnan(starts).any():
            raise InputError(f"start must have the shape {shape[1:]} or {shape}, without NaN")
        rng = np.random.default_rng(seed)
        wrapped = self._wrap_angles(starts := np.broadcast_to(starts, shape))
        return self._analysis.simulate_paths(wrapped, times, rng) + (starts - wrapped)[:, None]

    @property
    def panels(self) -> tuple[str, ...]:
        return *(
            FIELD_PANELS if self._state_shape else CURVE_PANELS
        ), *self._analysis.component_panels

    @property
    def converged(self) -> bool:
        return bool(self._result.converged and self._analysis.reference.converged)

    @property
    def bandwidth(self) -> float | None:
        """The numerator's bandwidth of a scalar Nadaraya-Watson fit."""
        return getattr(self._result, "bandwidth", None)

    @property
    def density_bandwidth(self) -> float | None:
        """The denominator's bandwidth of a scalar Nadaraya-Watson fit."""
        return getattr(self._result, "density_bandwidth", None)

    @property
    def selections(self) -> dict[str, Any]:
        """The `Selection` of each bandwidth that was selected, by name."""
        return getattr(self._result, "selections", {})

    @property
    def noise_deviations(self) -> Array:
        """The standard deviation of the measurement noise in each observed coordinate."""
        return self._analysis.reference.noise_deviations.copy()

    @property
    def components(self) -> dict[str, dict[str, Any]]:
        """The default estimator's components by name, with their estimates and 95% intervals."""
        return deepcopy(self._reference.components or {})

    @property
    def parameters(self) -> pd.DataFrame:
        """Those of the formula by name, with `estimate` and the 95% limits `lower` and `upper`."""
        rows = self.components.get("formula", {}).get("parameters", {})
        return pd.DataFrame.from_dict(rows, "index", float, ["estimate", "lower", "upper"])

    @property
    def equation(self) -> str | None:
        """A formula that was given or selected as text, with its estimates written in."""
        return format_equation(self.components.get("formula", {}))

    @property
    def individuals(self) -> pd.DataFrame:
        """Each path's `offset` and its `diffusion_factor` on s, as far as they were found."""
        return pd.DataFrame(self._analysis.findings.get("individuals", {"path": []}))

    @property
    def jumps(self) -> pd.DataFrame:
        """The `path`, `time`, `size` and `probability` of each likely jump."""
        if self.reading is None or "jumps" not in self._analysis.findings:
            return pd.DataFrame({name: [] for name in ("path", "time", "size", "probability")})
        return self._convert_table(self._analysis.findings["jumps"], self.reading.time_kind)

    @property
    def effects(self) -> pd.DataFrame:
        """Each covariate's effects over its values, with 95% limits."""
        tables = self._effects.tabulate(DEFAULT_LEVEL) if self._effects else [{}]
        return pd.concat(map(pd.DataFrame, tables), ignore_index=True)

    @property
    def log_likelihood(self) -> float:
        """The default estimator's log density of each observation given the earlier ones."""
        return float(self._analysis.reference.log_likelihood)

    @property
    def fixed_points(self) -> list[dict[str, Any]]:
        """The zeros of the drift where there are data, with their stability and intervals."""
        return self._analysis.fixed_points

    @property
    def model_check(self) -> dict[str, Any]:
        """The comparison of the data with simulations of the fit, and the cause of a failure."""
        return combine_checks(resolve(self._analysis.checks)).to_dict()

    @property
    def markov_check(self) -> dict[str, Any] | None:
        """Whether scalar positions as measured are a Markov diffusion. None for vector states."""
        return self._analysis.markov_check

    @property
    def gradient_test(self) -> dict[str, Any] | None:
        """The test of b = -D grad U, with D the mean diffusion matrix, for a field of order 1."""
        return self._analysis.gradient_test

    def to_frame(self, x: ArrayLike | None = None, level: float = DEFAULT_LEVEL) -> pd.DataFrame:
        """Tabulate the drift, the diffusion and their bands.

        Parameters
        ----------
        x : array_like, optional
            The states. By default, a grid over the central range of the data.
        level : float
            The confidence level of the bands.
        """
        analysis = self._analysis
        states = self._parse_states(analysis.build_grid() if x is None else x)[0]
        rows = states.reshape(len(states), len(self.coordinate_names))
        table = dict(zip(analysis.state_columns, rows.T, strict=True))
        table |= self._evaluate_named(lambda finite: analysis.tabulate(finite, level), states)
        return pd.DataFrame(table | {"sparse": self.is_sparse(states)})

    def to_tables(self) -> dict[str, pd.DataFrame]:
        tables = {
            f"{name}.csv": getattr(self, name) for name in ("individuals", "jumps", "effects")
        }
        return super().to_tables() | {name: table for name, table in tables.items() if len(table)}

    def to_dict(self) -> dict[str, Any]:
        analysis, log = self._analysis, self.log.to_dict()
        if analysis.is_reference and analysis.reference.outlier_count:
            log["left_out"]["outlying steps"] = analysis.reference.outlier_count
        log["notes"] += analysis.list_notes()
        return {
            "format_version": SUMMARY_FORMAT_VERSION,
            "method": self.method,
            "scheme": self.scheme,
            "converged": self.converged,
            "time_unit": self.time_unit,
            "paths": analysis.path_count,
            "increments": analysis.increment_count,
            "smoothing": analysis.result.describe_smoothing(),
            **analysis.describe(self.coordinate_names),
            "components": self.components,
            "effects": self._effects.describe() if self._effects else {},
            "model_check": self.model_check,
        } | log

    def summary(self) -> str:
        return format_drift_summary(self.to_dict())

    @property
    def _analysis(self) -> DriftAnalysis:
        return resolve(self.analysis)

    @property
    def _reference(self) -> Any:
        return self.estimate if hasattr(self.estimate, "model") else self._analysis.reference

    @property
    def _effects(self) -> Any:
        """The fitted effects of covariates, or None."""
        return self._reference.model and self._reference.model.effects

    def _adjust(self, x: ArrayLike, covariates: Covariates, time: Any) -> CovariateValues:
        """Compute what these values of the covariates change at the states `x`."""
        values, result = (
            dict(covariates or {}) | ({} if time is None else {TIME: time}),
            CovariateValues(),
        )
        if values and not self._effects:
            raise InputError("covariates and time need a fit with the option covariates or season")
        if values:
            states, shape = self._parse_states(x)
            states = self._wrap_angles(states).reshape(len(states), -1)
            result = CovariateValues.compute(
                self._reference.model, states, shape, values, self.time_unit
            )
        if (velocities := self._split_velocities(x)[1]) is None:
            return result
        return result.add_friction(self._reference.model.find_component(Inertia), velocities)

    @property
    def _has_inertia(self) -> bool:
        """Whether a vector position has the order 2. Its curves then take no velocity."""
        return self.order == 2 and self._reference.frictions is not None

    def _split_velocities(self, x: ArrayLike) -> tuple[Array, Array | None]:
        """Split the states `x` into what the curves take, and any further velocities."""
        states, k = as_numbers(x, "x"), len(self.coordinate_names)
        if self._has_inertia and states.shape[-1:] == (2 * k,):
            return states[..., :k], states[..., k:]
        return states, None

    @property
    def _result(self) -> DriftResult:
        return self.estimate or self._analysis.result

    @property
    def _state_shape(self) -> tuple[int, ...]:
        return (len(self.coordinate_names),) if self.coordinate_names[1:] else ()

    def _wrap_angles(self, states: Array) -> Array:
        """Shift the angles that were fitted on an arc by whole periods, towards that arc."""
        if (arcs := getattr(self._result, "arcs", None)) is None:
            return states
        padding = states.shape[-1] - arcs.shape[1] if self.order == 2 else 0
        return wrap_to_arcs(states, np.pad(arcs, ((0, 0), (0, padding))).squeeze())

    def _parse_states(self, x: ArrayLike) -> tuple[Array, tuple[int, ...]]:
        """Return the states `x` along one axis, and the shape that this axis had."""
        states, state_shape = self._split_velocities(x)[0], self._state_shape
        shape = states.shape[: states.ndim - len(state_shape)]
        if states.shape != shape + state_shape:
            raise InputError(
                f"x must have the shape (..., {state_shape[0]}), for "
                f"{' and '.join(self.coordinate_names)}, not {states.shape}"
            )
        return states.reshape(-1, *state_shape), shape

    def _evaluate_named[Key](
        self, function: Callable[[Array], dict[Key, Array]], x: ArrayLike
    ) -> dict[Key, Array]:
        """Apply a function of m finite states to `x`. Each of its arrays has a first axis of m."""
        states, shape = self._parse_states(x)
        states = self._wrap_angles(states)
        present = ~find_missing_rows(states.reshape(len(states), len(self.coordinate_names)))
        arrays = function(states[present] if present.any() else np.zeros((1, *states.shape[1:])))
        for key, values in arrays.items():
            filled = np.full((len(states), *values.shape[1:]), np.nan)
            filled[present] = values
            arrays[key] = filled.reshape(
                shape + values.shape[1:] * (self.order == 1 or self._has_inertia)
            )[()]
        return arrays

    def _evaluate_several(
        self, function: Callable[..., Iterable[Array]], x: ArrayLike, *arguments: Any
    ) -> Arrays:
        arrays = self._evaluate_named(
            lambda states: dict(enumerate(function(states, *arguments))), x
        )
        return tuple(arrays.values())

    def _evaluate(self, function: Callable[[Array], Array], x: ArrayLike) -> Array:
        return self._evaluate_several(lambda states: [function(states)], x)[0]

    @property
    def _plots(self) -> Any:
        """The module that draws this kind of state."""
        return field_plots if self._state_shape else curve_plots

    def _prepare_plot(
        self, label: str | None, difference: dict[str, Array] | None = None
    ) -> PlottedFit:
        return PlottedFit(self._analysis, self.to_dict(), label, difference)

    def _draw_figure(self, figure: Figure) -> None:
        plot = self._prepare_plot(None)
        if self._analysis.component_panels:
            component_plots.draw_figure(figure, plot, self._plots.draw_figure)
        else:
            self._plots.draw_figure(figure, [plot])

    def _draw_panel(self, axes: Axes, panel: str, label: str | None, color: Any) -> None:
        plots = component_plots if panel in self._analysis.component_panels else self._plots
        plots.draw_panel(axes, panel, self._prepare_plot(label), color)


VectorFit = DriftFit
