"""The object that `fit_density` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from driftvol.api.fit import SUMMARY_FORMAT_VERSION, Fit, format_closing_lines
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_numbers
from driftvol.storage import Deferred, define_transient, resolve
from driftvol.volatility.mellin.result import MellinResult
lazy from driftvol.plotting.style import escape_label, find_unused_colour

# Conventions of the table, the figure and the summary.
POINT_COUNT, RANGE_LEVELS, SUMMARY_LEVELS = 200, (0.001, 0.999), (0.1, 0.5, 0.9)


@dataclass(eq=False, repr=False)
class DensityFit(Fit):
    """An estimated density of X.

    Points have shape (m,) for one coordinate and (m, 2) for two. `pdf` is the estimator itself,
    which can be negative. The other methods use its positive part, normalised.

    Attributes
    ----------
    log : PreprocessingLog
    result : MellinResult or Deferred
        With its uncertainty.
    estimate : MellinResult or None
        Without it, so that evaluating the density needs no `result`.
    """

    log: PreprocessingLog
    result: Deferred[MellinResult] | MellinResult
    estimate: MellinResult | None = define_transient()

    @property
    def panels(self) -> tuple[str, ...]:
        return ("density",)

    @property
    def cutoff(self) -> tuple[float, ...]:
        """The cut-off of each coordinate."""
        return self._result.cutoff

    @property
    def converged(self) -> bool:
        return self._result.converged

    def pdf(self, points: ArrayLike) -> Array:
        """Evaluate the density of X, which is zero unless all coordinates are positive."""
        logs, jacobian = self._transform_points(points)
        return self._result(logs.reshape(-1, len(self.cutoff))).reshape(jacobian.shape) * jacobian

    def band(self, points: ArrayLike, level: float = 0.95) -> Array:
        """Compute pointwise limits of `pdf`, shape (2, m). They omit the bias of the cut-off."""
        logs, jacobian = self._transform_points(points)
        limits = resolve(self.result).band(logs.reshape(-1, len(self.cutoff)), level)
        return limits.reshape(2, *jacobian.shape) * jacobian

    def cdf(self, points: ArrayLike) -> Array:
        """Evaluate the distribution function of X."""
        logs, jacobian = self._transform_points(points)
        values = self._result.law.cdf(logs.reshape(-1, len(self.cutoff)))
        return values.reshape(jacobian.shape) * np.sign(jacobian)

    def quantile(self, levels: ArrayLike) -> Array:
        """Compute marginal quantiles: shaped like `levels`, with a last axis if two coordinates."""
        levels = as_numbers(levels, "levels")
        if not np.all((levels >= 0) & (levels <= 1)):
            raise InputError(f"levels must be from 0 to 1, not {levels}")
        law = self._result.law
        logs = [law.marginal(index).quantile(levels) for index in range(len(self.cutoff))]
        return np.exp(np.stack(logs, axis=-1) if logs[1:] else logs[0])

    def to_frame(self) -> pd.DataFrame:
        """Tabulate each marginal density: `coordinate`, `x`, `density`, `lower` and `upper`."""
        result, frames = resolve(self.result), []
        for index in range(len(self.cutoff)):
            law = result.law.marginal(index)
            low, high = law.quantile(np.array(RANGE_LEVELS))
            logs = np.linspace(low, high, POINT_COUNT)[:, None]
            x, (lower, upper) = np.exp(logs[:, 0]), result.band(logs, series=index)
            columns = {"density": law.pdf(logs), "lower": np.maximum(lower, 0), "upper": upper}
            columns = {name: values / x for name, values in columns.items()}
            frames.append(pd.DataFrame({"coordinate": index + 1, "x": x, **columns}))
        return pd.concat(frames, ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        quantiles = self.quantile(SUMMARY_LEVELS).reshape(len(SUMMARY_LEVELS), -1).tolist()
        return {
            "format_version": SUMMARY_FORMAT_VERSION,
            "observations": self._result.spectrum.size,
            "smoothing": {"cutoff": list(self.cutoff), "at_boundary": self._result.at_boundary},
            "quantiles": dict(zip(map(str, SUMMARY_LEVELS), quantiles, strict=True)),
            "converged": self.converged,
            **self.log.to_dict(),
        }

    def summary(self) -> str:
        values, cutoff = self.to_dict(), ", ".join(f"{value:.3g}" for value in self.cutoff)
        lines = [f"Density from {values['observations']:,} observations, with cut-off {cutoff}."]
        for level, quantiles in values["quantiles"].items():
            lines.append(f"Quantile {level}: {', '.join(f'{value:.4g}' for value in quantiles)}.")
        if self._result.at_boundary:
            lines.append("The cut-off is on the boundary of those that the rule admits.")
        return "\n".join(lines + format_closing_lines(values))

    def _transform_points(self, points: ArrayLike) -> tuple[Array, Array]:
        """Return log x with the coordinates in a last axis, and 1 / prod(x): 0 off the support."""
        x = as_numbers(points, "points")
        if len(self.cutoff) == 1:
            x = x if x.ndim == 2 and x.shape[1] == 1 else x[..., None]
        elif x.shape[-1:] != (2,):
            raise InputError(f"points must have shape (m, 2), not {x.shape}")
        positive = np.where(x > 0, x, 1)
        return np.log(positive), np.prod(np.heaviside(x, 0) / positive, axis=-1)

    @property
    def _result(self) -> MellinResult:
        return self.estimate or resolve(self.result)

    def _draw_figure(self, figure: Figure) -> None:
        self._draw_panel(figure.add_subplot(), "density", None, None)

    def _draw_panel(self, axes: Axes, panel: str, label: str | None, color: Any) -> None:
        color = find_unused_colour(axes) if color is None else color
        for (number, rows), style in zip(
            self.to_frame().groupby("coordinate"), ("-", "--"), strict=False
        ):
            name = ", ".join(filter(None, [label, f"coordinate {number}" * (len(self.cutoff) > 1)]))
            axes.plot(rows.x, rows.density, style, color=color, label=escape_label(name) or None)
            axes.fill_between(rows.x, rows.lower, rows.upper, color=color, alpha=0.2, linewidth=0)
        axes.set(xlabel="x", ylabel="density, with its 95% sampling error")
        if axes.get_legend_handles_labels()[1]:
            axes.legend()
