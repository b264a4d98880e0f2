"""Running the filter of a fitted model over whole paths, through their gaps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from driftvol.datasets.increments import iter_chunk_bounds
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.components.base import Particles
from driftvol.drift.components.extension import HiddenState
from driftvol.drift.components.jumps import Jumps
from driftvol.drift.components.mobility import Mobility
from driftvol.drift.likelihoods.filter import Tape, run_filter
from driftvol.drift.likelihoods.gaussian import BATCH_SIZE, count_substeps
from driftvol.drift.model import add_components, create_filter_model
from driftvol.drift.results.fitted_model import FittedModel
from driftvol.drift.workspace import create_workspace
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, find_missing_rows, iter_chunks
from driftvol.numerics.bands import compute_symmetric_root
from driftvol.progress import track_items

# In standard deviations: the values of an individual's log variance that are weighed.
MOBILITY_LEVELS = np.linspace(-4, 4, 25)
PERTURBATION = 0.05  # of a draw of the errors: small enough for its effect to be linear


@dataclass(frozen=True, eq=False)
class FilterRun:
    """The fields of a `Tape` for the m steps of a `PathFilter`, and the predicted means (m, k)."""

    laws: Array
    last_entries: Array
    residuals: Array
    whiteners: Array
    log_densities: Array
    predicted_means: Array


class PathFilter:
    """The filter of `model` on m `rows` of `dataset`, which are whole tracks.

    One step starts at each row. A track's last one has no duration and no observation.

    Attributes
    ----------
    model : FittedModel
    dataset : Trajectories
    rows : ndarray of int, shape (m,)
    positions : ndarray, shape (m, k)
        In the user's units, with angles made continuous.
    follows, is_observed : ndarray of bool, shape (m,)
        Whether a step follows the one before it, and whether it ends at an observation.
    dt : ndarray, shape (m,)
        In standard units.
    """

    def __init__(
        self, model: FittedModel, dataset: Trajectories, rows: Array, follows: Array
    ) -> None:
        self.model, self.dataset, self.rows, self.follows = model, dataset, rows, follows
        self.positions = positions = dataset.states[rows]
        is_present, continues = ~find_missing_rows(positions), np.append(follows[1:], False)
        positions[~is_present] = np.nan
        for values, period in zip(positions.T, model.basis.periods, strict=False):
            if period:
                values[is_present] = np.unwrap(values[is_present], period=period)
        start, self.dt = model.units.convert_positions(positions), np.zeros(len(rows))
        self.dt[continues] = np.broadcast_to(dataset.steps, len(dataset.path) - 1)[rows[continues]]
        self.dt /= model.units.time
        self.is_observed = continues & np.roll(is_present, -1)
        end = np.where(continues[:, None], np.roll(start, -1, axis=0), np.nan)
        self._steps = start, end, self.dt, follows, count_substeps(self.dt, model.max_substep)

    def run(self, log_scales: Array | float, model: FittedModel | None = None) -> FilterRun:
        """Filter with `log_scales` (m,) added to the log variances, under any other `model`."""
        model, parts, entry_count = model or self.model, [], 0
        basis, is_euler = model.units.convert_basis(model.basis), model.max_substep is None
        arguments = create_filter_model(basis, model.coefficients, model.first_law, is_euler)
        arguments = add_components(arguments, model.components, model.units)
        effects = model.compute_effects(self.dataset, self.rows, self.dt * model.units.time)
        effects[..., -1] += np.reshape(log_scales, (-1, 1))
        work = create_workspace(arguments)
        for batch in iter_chunks(len(self.rows), BATCH_SIZE):
            steps = tuple(array[batch] for array in self._steps)
            tape = Tape.allocate(work, steps, has_laws=True)
            run_filter(work, arguments.coefficients, steps, effects[batch], tape)
            entries, entry_count = tape.last_entries + entry_count, entry_count + len(tape.laws)
            means = tape.laws[tape.last_entries, 1, : model.observed_count, -1]
            parts.append(
                (tape.laws, entries, tape.residuals, tape.whiteners, tape.log_densities, means)
            )
        return FilterRun(*map(np.concatenate, zip(*parts, strict=True)))

    def get_row_entries(self, run: FilterRun) -> Array:
        """Get the entry of `run.laws` at the time of each row."""
        return run.last_entries - self._steps[-1]

    @cached_property
    def levels(self) -> Array:
        """The possible values of a path's log variance, which are evenly spaced."""
        mobility = self.model.find_component(Mobility)
        return MOBILITY_LEVELS * np.sqrt(mobility.total_variance) if mobility else np.zeros(1)

    @cached_property
    def level_runs(self) -> list[FilterRun]:
        """A run at each of `levels`, without its laws, which would take much memory."""
        return [replace(self.run(level), laws=np.empty(0)) for level in self.levels]

    @cached_property
    def level_weights(self) -> Array:
        """The probabilities (levels, m) of `levels`, given the track up to each row."""
        if (mobility := self.model.find_component(Mobility)) is None:
            return np.ones((1, len(self.rows)))
        logs = np.array([self._compute_log_densities(run) for run in self.level_runs])
        totals = np.cumsum(np.pad(logs * self.is_observed, ((0, 0), (1, 0))), axis=1)[:, :-1]
        firsts = np.maximum.accumulate(np.arange(len(self.rows)) * ~self.follows)
        means = mobility.parameters[1] * mobility.compute_remoteness(self._steps[0][firsts])
        log_priors = -((self.levels[:, None] - means) ** 2) / (2 * mobility.variance)
        return softmax(totals - totals[:, firsts] + log_priors, axis=0)

    @cached_property
    def log_scales(self) -> Array:
        """The mean (m,) of a path's log variance, given the track up to each row."""
        return self.levels @ self.level_weights

    @cached_property
    def last_indices(self) -> Array:
        """The index in `rows` of each track's last row."""
        return np.flatnonzero(np.append(~self.follows[1:], True))

    @cached_property
    def central_run(self) -> FilterRun:
        """The run at `log_scales`."""
        return self.run(self.log_scales)

    def compute_error_covariances(
        self, function: Callable[[FilterRun], Array], log_scales: Array
    ) -> Array:
        """Propagate the parameters' errors to the values (j, k) of `function`, giving (j, k, k)."""
        count, centre = len(self.model.errors[0]), function(self.run(log_scales))
        models = (self.model.perturb(index, PERTURBATION) for index in range(count))
        changes = (
            (function(self.run(log_scales, model)) - centre) / PERTURBATION for model in models
        )
        return sum(change[:, None] * change[..., None] for change in changes) / np.array(count)

    def draw_particles(self, indices: Array, count: int, rng: np.random.Generator) -> Particles:
        """Draw `count` times each individual at the rows with these `indices`, given its past."""
        model, run, k = self.model, self.central_run, self.model.observed_count
        laws, d = run.laws[self.get_row_entries(run)[indices], 2], len(model.basis.axes)
        normal = rng.standard_normal((count, *laws.shape[:2]))
        draws = laws[..., -1] + np.matvec(compute_symmetric_root(laws[..., :-1]), normal)
        states, hidden = np.split(draws.reshape(-1, draws.shape[-1]), [d], axis=1)
        particles = Particles.from_states(
            model.units.origins[:d] + states * model.units.lengths[:d], k
        )
        for index, component in enumerate(
            x for x in model.components if isinstance(x, HiddenState)
        ):
            component.assign_hidden(particles, hidden[:, index * k : (index + 1) * k])
        cumulative = np.cumsum(self.level_weights[:-1, indices], axis=0)[:, None]
        selected = np.sum(cumulative < rng.random((count, len(indices))), axis=0)
        particles.log_scales += self.levels[selected].reshape(-1, 1)
        return particles

    def _compute_log_densities(self, run: FilterRun) -> Array:
        if (jumps := self.model.find_component(Jumps)) is None:
            return run.log_densities
        logs = jumps.score_innovations(run.residuals.T, np.where(self.dt, self.dt, 1))[0]
        return logs + np.log(np.diagonal(run.whiteners, 0, 1, 2)).sum(axis=1)


def iter_path_filters(models: Sequence[FittedModel], dataset: Trajectories) -> Iterator[PathFilter]:
    """Yield filters over chunks of the tracks in `dataset`, each under the nearest of `models`.

    A track here is a path from its first observation. Only an unknown time interrupts it.
    """
    if dataset.dimension != models[0].observed_count:
        raise InputError(
            f"the paths have {dataset.dimension} coordinate(s), and the fit has "
            f"{models[0].observed_count}"
        )
    indices, is_present = np.arange(len(dataset.path)), ~find_missing_rows(dataset.states)
    is_first = np.append(True, (np.diff(dataset.path) != 0) | np.isnan(dataset.steps))
    has_begun = np.maximum.accumulate(np.where(is_present, indices, -1)) >= np.maximum.accumulate(
        indices * is_first
    )
    rows, follows = np.flatnonzero(has_begun), (np.roll(has_begun, 1) & ~is_first)[has_begun]
    if not len(rows):
        raise InputError("the paths have no observation")
    bounds = np.append(np.flatnonzero(~follows), len(rows))
    firsts = dataset.states[rows[bounds[:-1]], 0]
    distances = [np.abs(firsts - firsts.clip(*model.basis.limits[:, 0])) for model in models]
    nearest = np.argmin(distances, axis=0)
    chunks = [
        (models[nearest[first]], slice(bounds[first] + chunk.start, bounds[first] + chunk.stop))
        for first, last in pairwise(np.flatnonzero(np.diff(nearest, prepend=-1, append=-1)))
        for chunk, _ in iter_chunk_bounds(bounds[first : last + 1] - bounds[first])
    ]
    for model, chunk in track_items(chunks, "Filtering the paths"):
        yield PathFilter(model, dataset, rows[chunk], follows[chunk])
