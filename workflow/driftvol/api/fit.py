"""The base class of the fit objects, and loading a saved fit."""

from abc import ABC, abstractmethod
from inspect import isfunction
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from driftvol.errors import InputError, require_one_of
from driftvol.numerics.threads import limit_blas_threads
from driftvol.storage import Storable
from driftvol.storage.archive import read_archive, write_archive
lazy from driftvol.plotting.style import apply_style

SUMMARY_FORMAT_VERSION = 1  # of to_dict(), and so of summary.json


def _limit_public_members[T: type](cls: T) -> T:
    """Run each public method and property that `cls` defines with one BLAS thread."""
    for name, member in list(vars(cls).items()):
        if name == "__call__" or not name.startswith("_"):
            if isfunction(member):
                setattr(cls, name, limit_blas_threads()(member))
            elif isinstance(member, property) and member.fget:
                setattr(cls, name, member.getter(limit_blas_threads()(member.fget)))
    return cls


@_limit_public_members
class Report(ABC):
    """What a command writes and prints."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the contents of `summary.json`."""

    @abstractmethod
    def summary(self) -> str:
        """Describe the main findings in words."""

    @abstractmethod
    def to_tables(self) -> dict[str, pd.DataFrame]:
        """Return every table that the commands write, by file name."""

    def plot(self, figure: Figure | None = None) -> Figure:
        """Draw every panel.

        Parameters
        ----------
        figure : matplotlib.figure.Figure, optional
            An empty figure. By default, a new one from pyplot.

        Returns
        -------
        matplotlib.figure.Figure
        """
        with apply_style():
            if figure is None:
                figure = pyplot.figure()
            figure.set_layout_engine("constrained")
            self._draw_figure(figure)
        return figure

    @abstractmethod
    def _draw_figure(self, figure: Figure) -> None: ...

    def __str__(self) -> str:
        return self.summary()

    __repr__ = __str__


@_limit_public_members
class Fit(Storable, Report):
    """An estimator's result, with the log of its data and ways to inspect it."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _limit_public_members(cls)

    @property
    @abstractmethod
    def panels(self) -> tuple[str, ...]:
        """The names that `plot_panel` accepts. The first is the default."""

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether every iteration of the estimator met its tolerance."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Tabulate the estimate and its bands: the contents of `estimate.csv`."""

    def to_tables(self) -> dict[str, pd.DataFrame]:
        return {"estimate.csv": self.to_frame()}

    def save(self, path: str | Path) -> None:
        """Write the fit, without its raw data, to a file that `load_fit` reads.

        Parameters
        ----------
        path : str or Path
            By convention it ends in `.npz`. An existing file is replaced atomically.
        """
        write_archive(self, path)

    def plot_panel(
        self,
        axes: Axes | None = None,
        panel: str | None = None,
        *,
        label: str | None = None,
        color: Any = None,
    ) -> Axes:
        """Draw one panel into existing axes, so that several fits can be overlaid.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            By default, pyplot's current axes.
        panel : str, optional
            One of `panels`. By default the first: the estimate with its band.
        label : str, optional
            The legend entry of this fit.
        color : matplotlib colour, optional
            By default, a colour that differs from those of the fits already in `axes`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        panel = self.panels[0] if panel is None else panel
        require_one_of(panel, self.panels, "panel")
        axes = pyplot.gca() if axes is None else axes
        self._draw_panel(axes, panel, label, color)
        return axes

    @abstractmethod
    def _draw_panel(self, axes: Axes, panel: str, label: str | None, color: Any) -> None: ...


def format_closing_lines(summary: dict[str, Any]) -> list[str]:
    """Format the keys `converged`, `left_out` and `notes` of a fit's `to_dict()`."""
    lines = []
    if not summary["converged"]:
        lines.append("The fit did not converge: the estimate and its bands may be inaccurate.")
    if counts := [f"{reason}: {count:,}" for reason, count in summary["left_out"].items()]:
        lines.append(f"Left out: {', '.join(counts)}.")
    return lines + summary["notes"]


@limit_blas_threads()
def load_fit(path: str | Path) -> Any:
    """Load a fit that `fit.save` or a command wrote. No code in the file is run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Fit
        Of the class that was saved. It evaluates, summarises and plots as the original does.

    Raises
    ------
    InputError
        If the file is damaged, is not a saved fit, or has a newer format version.
    """
    fit = read_archive(path)
    if not isinstance(fit, Fit):
        raise InputError(f"{path} is not a saved fit")
    return fit
