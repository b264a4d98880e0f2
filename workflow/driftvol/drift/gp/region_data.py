"""The increments, basis and priors of one connected region of states, for both scalar solvers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from driftvol.datasets.increments import MIN_INCREMENTS, Increments, iter_chunk_bounds
from driftvol.drift.gp.equations import LocatedIncrements
from driftvol.drift.gp.priors import Priors
from driftvol.drift.gp.splines import Spline, SplineBasis
from driftvol.drift.measurement import Measurement, compute_jump_variance, detect_field_of_view
from driftvol.numerics.arrays import CHUNK_SIZE, Array, iter_chunks
from driftvol.numerics.threads import map_items

SUMMARY_QUANTILES = np.linspace(0.005, 0.995, 100)  # the states over which curves are averaged
CONSTANT_STEP_TOLERANCE = 1e-9  # relative: allows for rounding in differences of times


class RegionData:
    """A region's increments, located in `basis`, with time in units of the median step.

    Attributes
    ----------
    data, original : Increments
        The latter is in the user's unit of time. It has the cached statistics of the states.
    basis : SplineBasis
    priors : Priors
    time_unit : float
        The median step, in the user's unit.
    measurement : Measurement
        With `exposure` in median steps.
    initial_log_variance : Spline or None
        Of the steps, before any drift is fitted. The first solver sets it, and others reuse it.
    """

    def __init__(self, data: Increments, basis: SplineBasis, measurement: Measurement) -> None:
        self.basis, self.priors, self.original = basis, Priors(basis), data
        tolerance = CONSTANT_STEP_TOLERANCE * data.dt[0]
        if data.constant_step is not None or np.ptp(data.dt) < tolerance:
            self.time_unit, self.data = float(data.dt[0]), data.with_constant_step(1.0)
        else:
            self.time_unit = float(np.median(data.dt))
            self.data = replace(data, dt=data.dt / self.time_unit)
        self.measurement = replace(measurement, exposure=measurement.exposure / self.time_unit)
        self.initial_log_variance: Spline | None = None
        self._located = LocatedIncrements(self.data, data.cluster_bounds, basis)

    def __len__(self) -> int:
        return len(self.data)

    def map_chunks[T](self, function: Callable[[LocatedIncrements], T], label: str) -> Iterator[T]:
        """Yield `function` of each chunk, in order, with a progress bar that shows `label`.

        To bound memory, locations are cached only if there is one chunk.
        """
        if len(self) <= CHUNK_SIZE:
            return map(function, [self._located])
        chunks = list(iter_chunk_bounds(self._located.bounds))

        def apply_function(chunk: tuple[slice, Array]) -> T:
            rows, bounds = chunk
            return function(LocatedIncrements(self.data[rows], bounds, self.basis))

        return map_items(apply_function, chunks, label)

    @cached_property
    def summary_states(self) -> Array:
        """Quantiles of the states, over which curves are averaged."""
        return self.original.quantile(SUMMARY_QUANTILES)

    @cached_property
    def length_unit(self) -> float:
        """The mean size of a step."""
        change = self.original.change
        return sum(np.abs(change[rows]).sum() for rows in iter_chunks(len(self))) / len(self)

    @cached_property
    def can_test_noise(self) -> bool:
        """Whether enough steps follow another one."""
        return bool(np.count_nonzero(self.data.follows) >= MIN_INCREMENTS)

    @cached_property
    def chain_fraction(self) -> float:
        """Among the steps that follow another one, the fraction that follow two."""
        follows = self.data.follows
        return int(np.sum(follows[1:] & follows[:-1])) / max(int(follows.sum()), 1)

    @cached_property
    def field_of_view(self) -> Array | None:
        """The result of `detect_field_of_view`."""
        return None if self.basis.period else detect_field_of_view(self.original)

    @cached_property
    def jump_variance(self) -> float:
        """The result of `compute_jump_variance`."""
        return compute_jump_variance(self.original)
