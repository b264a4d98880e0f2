"""The style that all figures share, and saving them."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from driftvol.files import write_atomically

TRUTH, MEDIAN, BEAM, MUTED = "black", "#d62728", "#4c78a8", "#777777"
PALETTE = ("#1f5fa8", "#e08214", "#1b9e77", "#7b3294", "#c51b7d", "#8c510a", "#17becf", "#666666")
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 5),
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,
    "svg.hashsalt": "driftvol",
    "text.usetex": False,
}
# Without a timestamp, equal figures give equal files.
_METADATA = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
_style_lock = RLock()


@contextmanager
def apply_style() -> Iterator[None]:
    """Use the project's style. rcParams are process-wide, so one thread at a time may do so."""
    with _style_lock, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # Matplotlib draws a placeholder for a character that no configured font has.
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")
        yield


def escape_label(text: object) -> str:
    """Escape a user's text, so that matplotlib neither parses it as mathtext nor hides it."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def get_colour(index: int) -> str:
    """Get the palette's colour number `index`, cyclically."""
    return PALETTE[index % len(PALETTE)]


def find_unused_colour(axes: Axes) -> str:
    """Find the first colour of the palette that no line or bar in `axes` has."""
    used = {to_hex(line.get_color()) for line in axes.lines}
    used |= {to_hex(patch.get_facecolor()) for patch in axes.patches}
    return next((colour for colour in PALETTE if colour not in used), PALETTE[0])


def save_figure(figure: Figure, targets: Iterable[str | Path], dpi: int) -> None:
    """Write `figure` atomically to each of `targets`, in the format of its suffix."""
    if engine := figure.get_layout_engine():
        # With an engine, each savefig solves the layout again and draws twice.
        FigureCanvasAgg(figure)  # its renderer caches the text metrics
        figure.set_dpi(dpi)
        engine.execute(figure)
        figure.set_layout_engine(None)
    for target in map(Path, targets):
        with write_atomically(target) as temporary:
            figure.savefig(temporary, dpi=dpi, metadata=_METADATA.get(target.suffix))
