"""What a fit's extensions show about its own data: each individual's effects, and the jumps."""

from dataclasses import replace
from functools import partial

import numpy as np

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.components.base import Particles
from driftvol.drift.components.extension import LEVEL
from driftvol.drift.components.jumps import Jumps
from driftvol.drift.components.mobility import Mobility
from driftvol.drift.components.offset import Offset
from driftvol.drift.forecasts.filtering import iter_path_filters
from driftvol.drift.forecasts.smoothing import estimate_individuals, find_jumps
from driftvol.drift.forecasts.tables import Table, tabulate_paths
from driftvol.drift.results.fitted_model import FittedModel
from driftvol.drift.steps import Steps
from driftvol.numerics.arrays import Array


def hide_unused_rows(dataset: Trajectories, steps: Steps) -> Trajectories:
    """Mark as missing the observations at which none of `steps` starts or ends."""
    is_used = np.zeros((len(dataset.path), 1), dtype=bool)
    is_used[steps.rows] = is_used[steps.rows + 1] = True
    return replace(dataset, states=np.where(is_used, dataset.states, np.nan))


def tabulate_findings(model: FittedModel, dataset: Trajectories) -> dict[str, Table]:
    """Tabulate the "individuals" and the "jumps" of `dataset`, if `model` has such components."""
    tables = {}
    if model.find_component(Offset) or model.find_component(Mobility):
        function = partial(estimate_individuals, level=LEVEL)
        tables["individuals"] = tabulate_paths(
            iter_path_filters([model], dataset), function, dataset
        )
        del tables["individuals"]["time"]
    if model.find_component(Jumps):
        tables["jumps"] = tabulate_paths(iter_path_filters([model], dataset), find_jumps, dataset)
    return tables


def remove_offsets(steps: Steps, findings: dict[str, Table]) -> Steps:
    """Subtract from `steps` the offsets that `tabulate_findings` estimated from them."""
    table = findings["individuals"]
    columns = [x for name, x in table.items() if name.rstrip("123") == "offset"]
    offsets = np.pad(np.transpose(columns), ((0, 0), (0, steps.dimension - len(columns))))
    offsets = offsets[np.unique(steps.path, return_inverse=True)[1]]
    return replace(steps, start=steps.start - offsets, end=steps.end - offsets)


def draw_individuals(
    model: FittedModel, dataset: Trajectories, rows: Array, count: int
) -> Particles:
    """Draw `count` times the individuals at these j `rows`, given their past: count * j in all."""
    rng, parts, order = np.random.default_rng(1), [], []
    for paths in iter_path_filters([model], dataset):
        if len(selected := np.flatnonzero((rows >= paths.rows[0]) & (rows <= paths.rows[-1]))):
            indices = np.searchsorted(paths.rows, rows[selected])
            particles = paths.draw_particles(indices, count, rng)
            parts.append([x.reshape(count, len(selected), -1) for x in vars(particles).values()])
            order.append(selected)
    fields = (
        np.hstack(arrays)[:, np.argsort(np.concatenate(order))]
        for arrays in zip(*parts, strict=True)
    )
    return Particles(*(values.reshape(count * len(rows), -1) for values in fields))
