"""The style that all charts share, and their conversion to inline SVG."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

TEXT_COLOR, MUTED_COLOR, GRID_COLOR = "#1c2430", "#5d6877", "#e6e9ee"
BLUE, RED = "#2b6cb0", "#d1495b"
PALETTE = [BLUE, "#e8862a", "#1b9e85", "#9467bd", "#d1498b", "#7a8699"]
FULL_WIDTH, HALF_WIDTH, THIRD_WIDTH = 13.2, 6.3, 4.1  # inches that give every chart the same scale on the page

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # Text stays text, so the browser finds a font for every script.
    "svg.hashsalt": "sqlnb",
    "text.parse_math": False,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 11,
    "text.color": TEXT_COLOR,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.wspace": 0.06,
    "axes.edgecolor": "#c5ccd6",
    "axes.labelcolor": MUTED_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlepad": 10,
    "axes.formatter.useoffset": False,
    "grid.color": GRID_COLOR,
    "lines.linewidth": 2,
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.major.pad": 6 for axis in "xy"},
    **{f"{axis}tick.labelcolor": MUTED_COLOR for axis in "xy"},
}


@contextmanager
def apply_style() -> Iterator[None]:
    """Overrides the user's matplotlib settings until the block ends."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def set_row_labels(axes: Axes, labels: Sequence[str]) -> None:
    """Row 0 is at the top."""
    axes.set_yticks(range(len(labels)), labels, color=TEXT_COLOR)
    axes.set_ylim(len(labels) - 0.5, -0.5)


def render_svg(figure: Figure, description: str) -> Markup:
    buffer = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(buffer, format="svg", transparent=True, metadata=no_metadata)
    content = buffer.getvalue().partition("<svg ")[2].partition(">")[2]
    content = re.sub(r'<g id="[^"]*"', "<g", content)  # Every chart would have the same ids.
    width, height = figure.get_size_inches() * 72
    opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:.0f} {:.0f}">')
    return opening.format(description, width, height) + Markup(re.sub(r"\n +", "\n", content))
