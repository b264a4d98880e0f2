"""The object that `fit_drift_by_group` returns."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from driftvol.api.drift.fit import DriftFit
from driftvol.api.fit import SUMMARY_FORMAT_VERSION, Fit, format_closing_lines
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.drift.analysis.base import DEFAULT_LEVEL
from driftvol.errors import InputError, require_one_of
from driftvol.numerics.arrays import Array
lazy from driftvol.plotting.drift_axes import PlottedFit


@dataclass(eq=False, repr=False)
class GroupedFits(Fit, Mapping[str, DriftFit]):
    """A mapping from each group's label to its fit. The first group is the baseline."""

    fits: dict[str, DriftFit]
    log: PreprocessingLog

    def __getitem__(self, label: object) -> DriftFit:
        return self.fits[str(label)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.values())

    def to_frame(self) -> pd.DataFrame:
        frames = [fit.to_frame().assign(group=label) for label, fit in self.items()]
        return pd.concat(frames, ignore_index=True)

    @property
    def panels(self) -> tuple[str, ...]:
        return (*self._first.panels, "difference")

    def compute_difference(
        self,
        group: object,
        baseline: object,
        x: ArrayLike | None = None,
        level: float = DEFAULT_LEVEL,
    ) -> pd.DataFrame:
        """Tabulate the drift of `group` minus that of `baseline`.

        Parameters
        ----------
        group, baseline : labels
        x : array_like, optional
            The states. By default, a grid over the range that both groups cover.
        level : float
            The confidence level of the bands.

        Returns
        -------
        pandas.DataFrame
            With the columns `x`, `difference`, `lower`, `upper`, `simultaneous_lower`,
            `simultaneous_upper` and `sparse`. A field has the first six for each coordinate.
        """
        for name, label in (("group", group), ("baseline", baseline)):
            require_one_of(str(label), self.fits, name)
        if str(group) == str(baseline):
            raise InputError(f"group and baseline are both {group!r}")
        states = None if x is None else self._first._wrap_angles(self._first._parse_states(x)[0])
        if states is not None and (not len(states) or np.isnan(states).any()):
            raise InputError("x must have one or more states, and no NaN")
        table = self[group]._analysis.tabulate_difference(self[baseline]._analysis, states, level)
        if not table:
            raise InputError(f"groups {group!r} and {baseline!r} share no range of states: give x")
        return pd.DataFrame(table)

    def to_tables(self) -> dict[str, pd.DataFrame]:
        frames = [
            pd.DataFrame(table).assign(group=label, baseline=self._baseline)
            for label, table in self._differences.items()
        ]
        differences = {"difference.csv": pd.concat(frames, ignore_index=True)} if frames else {}
        parts = defaultdict(list)
        for label, fit in self.items():
            for name, table in fit.to_tables().items():
                parts[name].append(table.assign(group=label))
        return {name: pd.concat(x, ignore_index=True) for name, x in parts.items()} | differences

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": SUMMARY_FORMAT_VERSION,
            "converged": self.converged,
            "groups": {label: fit.to_dict() for label, fit in self.items()},
            "differences": self._test_differences(),
        } | self.log.to_dict()

    def summary(self) -> str:
        sections = [f"Group {label}\n{fit.summary()}" for label, fit in self.items()]
        comparisons = "\n".join(
            f"The drift of group {label} "
            f"{'differs' if test['significant'] else 'does not differ significantly'} from that of "
            f"group {test['baseline']} (95% simultaneous band)"
            for label, test in self._test_differences().items()
        )
        # A failure to converge is reported in the section of its group.
        closing_lines = format_closing_lines(self.log.to_dict() | {"converged": True})
        return "\n\n".join(filter(None, [*sections, comparisons, *closing_lines]))

    def _test_differences(self) -> dict[str, dict[str, Any]]:
        differences = {}
        for label, table in self._differences.items():
            lower, upper = (
                np.array([table[name] for name in table if name.startswith(f"simultaneous_{side}")])
                for side in ("lower", "upper")
            )
            differs = (lower > 0) | (upper < 0)
            significant = bool(np.any(differs & ~table["sparse"]))
            differences[label] = {"baseline": self._baseline, "significant": significant}
        return differences

    @property
    def _baseline(self) -> str:
        return next(iter(self))

    @property
    def _first(self) -> DriftFit:
        return self[self._baseline]

    @cached_property
    def _differences(self) -> dict[str, dict[str, Array]]:
        """Each later group's difference from the first, if they share a range of states."""
        baseline = self._first._analysis
        return {
            label: table
            for label, fit in list(self.items())[1:]
            if (table := fit._analysis.tabulate_difference(baseline, None, DEFAULT_LEVEL))
        }

    def _prepare_plots(self, label: str | None) -> list[PlottedFit]:
        return [
            fit._prepare_plot(
                group if label is None else f"{label}: {group}", self._differences.get(group)
            )
            for group, fit in self.items()
        ]

    def _draw_figure(self, figure: Figure) -> None:
        self._first._plots.draw_figure(figure, self._prepare_plots(None))

    def _draw_panel(self, axes: Axes, panel: str, label: str | None, color: Any) -> None:
        if panel == "difference":
            self._first._plots.draw_differences(axes, self._prepare_plots(label), color)
        else:
            for plot in self._prepare_plots(label):
                self._first._plots.draw_panel(axes, panel, plot, color)
