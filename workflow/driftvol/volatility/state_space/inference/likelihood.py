"""The log-likelihood, with its gradient and information from the score of each return."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.numerics.threads import map_items
from driftvol.volatility.state_space.inference.filter_kernel import LANE_CAPACITY
from driftvol.volatility.state_space.inference.filtering import Filter
from driftvol.volatility.state_space.model import Model

# The linear extension to other lanes has an error of the order of this step, and rounding one of
# its inverse times 1e-16.
DIFFERENCE_STEP = 1e-6
SEGMENT_LENGTH = 1 << 15  # the filter restarts after this many steps, which bounds its memory
VECTOR_WIDTH = 4  # lanes are padded to a multiple of this, as a remainder runs as scalar code


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The log-likelihood at `values` (p,), its `gradient`, and the scores' outer products."""

    values: Array
    log_likelihood: float
    gradient: Array
    information: Array


@dataclass(frozen=True, eq=False)
class Sample:
    """Standardised `returns` and log `measurements`. The filter restarts in each of `segments`."""

    returns: Array
    measurements: Array | None
    rounding_variance: float
    segments: Sequence[slice]

    def select_segments(self, step_count: int, length: int = SEGMENT_LENGTH) -> Self:
        """Select evenly spaced segments of `length`, with about `step_count` steps or all."""
        size = len(self.returns)
        if size <= step_count:
            return replace(self, segments=list(iter_chunks(size, SEGMENT_LENGTH)))
        starts = np.linspace(0, size - length, step_count // length).astype(int).tolist()
        return replace(self, segments=[slice(start, start + length) for start in starts])

    @property
    def step_count(self) -> int:
        """The total length of the segments."""
        return sum(segment.stop - segment.start for segment in self.segments)

    def build_model(self, names: Sequence[str], values: Array, step: float = 0.0) -> Model:
        """Build the model at `values`. With a `step`, lane i + 1 adds it to parameter i."""
        lanes = values[:, None] + (step * np.eye(len(names), len(names) + 1, 1) if step else 0)
        return Model.from_parameters(dict(zip(names, lanes, strict=True)), self.rounding_variance)

    def compute_log_likelihood(self, model: Model) -> float:
        """Compute the log-likelihood of a `model` with one lane."""
        parts = (self.filter_segment(Filter(model), segment)[0] for segment in self.segments)
        return sum(float(np.log(densities).sum()) for densities in parts)

    def evaluate(self, names: Sequence[str], values: Array) -> Evaluation:
        """Evaluate the model whose parameters `names` have these `values`."""
        passes = []
        for block in iter_chunks(len(names), LANE_CAPACITY - 1):
            count = block.stop - block.start
            lane_count = (count // VECTOR_WIDTH + 1) * VECTOR_WIDTH
            lanes = np.repeat(values[:, None], lane_count, axis=1)
            lanes[block] += DIFFERENCE_STEP * np.eye(count, lane_count, 1)
            named = dict(zip(names, lanes, strict=True))
            passes.append((count, Filter(Model.from_parameters(named, self.rounding_variance))))

        def sum_scores(segment: slice) -> tuple[float, Array, Array]:
            parts = [self.filter_segment(run, segment)[0][:, : count + 1] for count, run in passes]
            scores = np.hstack([part[:, 1:] / part[:, :1] - 1 for part in parts]) / DIFFERENCE_STEP
            return np.log(parts[0][:, 0]).sum(), scores.sum(axis=0), scores.T @ scores

        sums = zip(*map_items(sum_scores, self.segments, "Fitting"), strict=True)
        log_likelihood, gradient, information = (np.sum(terms, axis=0) for terms in sums)
        return Evaluation(values, float(log_likelihood), gradient, information)

    def filter_segment(
        self, model_filter: Filter, segment: slice, record: bool = False
    ) -> tuple[Array, Array, Array]:
        """Call `Filter.run` on a `segment`, from the stationary law."""
        measurements = None if self.measurements is None else self.measurements[segment]
        state = model_filter.stationary_state
        return model_filter.run(self.returns[segment], measurements, state, record)
