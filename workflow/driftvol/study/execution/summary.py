"""The file of a study's aggregated results, which is the only input of figures and tables."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from driftvol.errors import InputError
from driftvol.files import CORRUPTION_ERRORS, write_atomically
from driftvol.numerics.arrays import Array
from driftvol.study.design.job import Variant, format_label


class Failure(NamedTuple):
    """A failed `replication`, counted from 1, and the shell command that replays it."""

    replication: int
    message: str
    replay: str


@dataclass(frozen=True, eq=False)
class Cell:
    """The results of one method on one experiment.

    Attributes
    ----------
    model, method : Variant
    sweep : dict
        The value of each swept setting.
    size : int
    arrays : dict of str to ndarray
        `axes` (d, m), and tabulated on them `truth`, the pointwise `median`, and the first
        replications' curves in `curves`. Also one value per successful replication under
        "metric/NAME", "parameter/NAME" and "flag/NAME". If none succeeded, the curves are NaN.
    failures : list of Failure
    """

    model: Variant
    sweep: dict[str, Any]
    size: int
    method: Variant
    arrays: dict[str, Array]
    failures: list[Failure] = field(default_factory=list)

    @cached_property
    def case(self) -> str:
        """The label of the model and the swept settings."""
        return format_label(self.model.label, self.sweep)

    @property
    def loss(self) -> Array:
        """The integrated squared error of each successful replication."""
        return self.arrays["metric/loss"]

    @cached_property
    def is_successful(self) -> Array:
        """A boolean for each replication that was run."""
        mask = np.ones(len(self.loss) + len(self.failures), bool)
        mask[[failure.replication - 1 for failure in self.failures]] = False
        return mask

    def select_columns(self, group: str) -> dict[str, Array]:
        """Select the columns of a `group`: "metric", "parameter" or "flag"."""
        names = (name for name in self.arrays if name.startswith(f"{group}/"))
        return {name.partition("/")[2]: self.arrays[name] for name in names}


class Summary:
    """A study's `cells`, and its `design`: its section of the config, with `name` and `kind`."""

    def __init__(self, design: dict[str, Any], cells: list[Cell]) -> None:
        self.design, self.cells = design, cells
        self.name, self.kind, self.sizes = design["name"], design["kind"], design["sizes"]
        self.cases = list(dict.fromkeys(cell.case for cell in cells))
        self.methods = list(dict.fromkeys(cell.method.label for cell in cells))

    def get_cell(self, case: str, size: int, method: str) -> Cell:
        """Get a cell by the labels of its case and its method."""
        return self._index[case, size, method]

    @cached_property
    def _index(self) -> dict[tuple[str, int, str], Cell]:
        return {(cell.case, cell.size, cell.method.label): cell for cell in self.cells}

    def write(self, path: Path) -> None:
        """Write to `path` atomically."""
        # One archive member per array name, since opening a member dominates the read time.
        parts: dict[str, list[Array]] = defaultdict(list)
        labels = []
        for cell in self.cells:
            shapes = {name: values.shape for name, values in cell.arrays.items()}
            keys = [vars(cell.model), cell.sweep, cell.size, vars(cell.method)]
            labels.append([*keys, shapes, cell.failures])
            for name, values in cell.arrays.items():
                parts[name].append(values.ravel())
        arrays: dict[str, Any] = {name: np.concatenate(chunks) for name, chunks in parts.items()}
        with write_atomically(path) as temporary:
            np.savez(temporary, manifest=json.dumps([self.design, labels]), **arrays)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read `path`. A corrupted file is deleted, so that the next run writes it again."""
        with Path(path).open("rb") as stream:
            try:
                arrays = dict(np.lib.npyio.NpzFile(stream))
                design, labels = json.loads(arrays.pop("manifest").item())
            except CORRUPTION_ERRORS as error:
                Path(path).unlink()
                message = f"{path} is corrupted ({error}) and was deleted: rerun the workflow"
                raise InputError(message) from None
        cells = []
        for model, sweep, size, method, shapes, failures in labels:
            cells.append(cell := Cell(Variant(**model), sweep, size, Variant(**method), {}))
            cell.failures.extend(map(Failure._make, failures))
            for name, shape in shapes.items():
                count = math.prod(shape)
                cell.arrays[name] = arrays[name][:count].reshape(shape)
                arrays[name] = arrays[name][count:]
        return cls(design, cells)
