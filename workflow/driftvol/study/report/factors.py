"""The factors of a study: the parameters and swept settings that distinguish its cells."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from driftvol.study.design.job import Variant

# The columns that every table of cells or replications may have.
RESERVED_COLUMNS = frozenset(
    (
        *("scenario", "model", "size", "method", "replication", "replications"),
        *("loss", "mise", "mcse", "published", "ratio", "verdict", "precision_reached"),
        *("converged", "not_converged", "at_boundary", "boundary_share"),
        *("failed", "message", "replay", "reference", "ratio_mcse", "ratio_count"),
    )
)


class Factor(NamedTuple):
    """A parameter called `name` of a `group`, which is "model", "sweep" or "method"."""

    group: str
    name: str

    def get_values(self, cell: Any) -> dict[str, Any]:
        """Get the mapping of `cell` that may hold this factor."""
        return cell.sweep if self.group == "sweep" else getattr(cell, self.group).parameters


def list_factors(cases: Iterable[Any], methods: Iterable[Variant]) -> dict[str, Factor]:
    """List the factors by column name: the factor's name, prefixed with its group on a clash.

    Each of `cases` has the attributes `model` and `sweep`.
    """
    cases = list(cases)
    factors = dict.fromkeys(
        [
            *(Factor("model", name) for case in cases for name in case.model.parameters),
            *(Factor("sweep", name) for case in cases for name in case.sweep),
            *(Factor("method", name) for method in methods for name in method.parameters),
        ]
    )
    counts = Counter([*RESERVED_COLUMNS, *(factor.name for factor in factors)])
    return {
        name if group == "sweep" or counts[name] == 1 else f"{group}_{name}": Factor(group, name)
        for group, name in factors
    }
