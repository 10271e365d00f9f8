"""The look that all figures share, without touching matplotlib's global state."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from scipy.ndimage import gaussian_filter1d

from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Indices, Vector
from priorlens.wording import printable

WIDTH, NARROW = 8.0, 4.0
INK, GREY, PALE = "#1a1a1a", "#666666", "#c8c8c8"
# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_CJK_FONTS = ("Noto Sans CJK KR", "Noto Sans CJK JP", "Malgun Gothic", "Apple SD Gothic Neo")


@cache
def _style() -> dict[Any, Any]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return {
        "font.family": ["DejaVu Sans", *[name for name in _CJK_FONTS if name in installed][:1], "sans-serif"],
        "font.size": 9,
        "text.usetex": False,
        "text.parse_math": True,
        "axes.titlesize": 9,
        "axes.titlelocation": "left",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.prop_cycle": cycler(color=PALETTE),
        "legend.frameon": False,
        "legend.fontsize": 8.5,
        "savefig.dpi": 150,
        "svg.fonttype": "none",  # the browser then draws any script
        "svg.hashsalt": "priorlens",
    }


class Canvas(Figure):
    """A Figure that keeps its style when saved, and shows itself in a notebook. `finding` is its title, as given."""

    finding = ""

    def for_page(self, narrow: bool = True) -> None:
        """Take its title off, for the page to set. If `narrow`, stack its panels so that it can be read on a phone."""
        title = self.texts[0]
        title.set_visible(False)
        title.set_in_layout(False)
        height = self.get_figheight() - 0.19 * (self.finding.count("\n") + 1)
        if narrow and self.get_figwidth() > NARROW:
            rows, columns, *_ = self.axes[0].get_subplotspec().get_geometry()  # type: ignore[union-attr]
            if columns > 1:
                grid, height = self.add_gridspec(len(self.axes), 1), len(self.axes) * min(height / rows, 2.9)
                for k, axes in enumerate(self.axes):
                    axes.set_subplotspec(grid[k])
            if self.legends:
                labels = [text.get_text() for text in self.legends.pop().get_texts()]
                with mpl.rc_context(_style()):
                    legend_below(self, 1 if max(map(len, labels), default=0) > 24 else 2)
                height += 0.3
            for axes in self.axes:
                if axes.get_xscale() == "linear" and not 0.05 < max(map(abs, axes.get_xlim())) < 1000:  # long labels
                    axes.locator_params(axis="x", nbins=3)
            self.set_figwidth(NARROW)
        self.set_figheight(height)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(_style()), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            super().savefig(*args, **kwargs)

    def _repr_svg_(self) -> str:
        text = io.StringIO()
        self.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        return text.getvalue()


@contextmanager
def canvas(title: str | Sequence[str], height: float, fit: Result | None = None) -> Iterator[Canvas]:
    """Start a figure in the reports' style, which holds inside the `with` block and when the figure is saved.

    Args:
        title: The finding that the figure shows; or several, a line for each.
        height: In inches.
        fit: The fit that a single finding is about, whose prior is then named before it.

    Yields:
        An empty matplotlib figure.

    Example:
        >>> with priorlens.plots.canvas("Progression rises with BMI", 3) as figure:
        ...     points = figure.subplots().scatter(X["bmi"], y)
    """
    lines = [title if fit is None else headline(fit, title)] if isinstance(title, str) else title
    text = "\n".join(textwrap.fill(line, 88) for line in lines)
    with mpl.rc_context(_style()):
        figure = Canvas(figsize=(WIDTH, height + 0.19 * (len(lines) - 1)), layout="constrained")
        figure.finding = "\n".join(lines)
        figure.suptitle(escaped(text, None), x=0.01, ha="left", fontsize=10.5, fontweight="bold")
        yield figure


def headline(fit: Result, finding: str) -> str:
    finding = finding if fit.converged else "sampling did not converge, so this figure supports no conclusion"
    return f"{fit.settings.prior.label}: {finding}"


def legend_below(figure: Figure, columns: int) -> None:
    """Put one legend under the figure, with each label of its axes once."""
    keys = {label: key for axes in figure.axes for key, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns)


def escaped(text: str, most: int | None = 36) -> str:
    """A user's name as matplotlib will draw it: two dollar signs would start a formula."""
    return printable(text, most).replace("$", r"\$")


def name_rows(axes: Axes, rows: Indices, names: Iterable[str], most: int = 36) -> None:
    """Label the rows of an interval plot, and draw its line at zero."""
    axes.axvline(0, color=PALE, lw=1, zorder=0)
    axes.set_yticks(rows, [escaped(str(name), most) for name in names])
    axes.tick_params(axis="y", length=0)


def effect_label(fit: Result) -> str:
    """The axis label of effects that are scaled by their terms' sds."""
    eta = escaped(fit.settings.likelihood.eta_name(fit.target), 24)
    return f"change in {eta}\nfor one sd of the term"


def thinned(count: int, most: int) -> slice:
    """Evenly spaced positions among `count`, and at most `most` of them."""
    return slice(None, None, math.ceil(count / most))


def log_ticks(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_major_locator(LogLocator(numticks=6))
    low, high = sorted(axis.get_view_interval())
    axis.set_minor_formatter(axis.get_major_formatter())
    if high > 10 * low:  # each tick is slow to make
        axis.set_minor_locator(NullLocator())


def density(draws: Vector, points: int = 100) -> tuple[Vector, Vector]:
    """A smoothed histogram of all but the outermost draws, with a peak of 1."""
    low, high = np.quantile(draws, [0.002, 0.998])
    if high - low <= 1e-12 * abs(high):
        return np.array([low, high]), np.zeros(2)
    counts, edges = np.histogram(draws, points, (low, high))
    spread = np.subtract(*np.quantile(draws, [0.75, 0.25])) / 1.35
    smooth = gaussian_filter1d(counts.astype(float), max(spread * len(draws) ** -0.2 / (edges[1] - edges[0]), 0.5))
    return (edges[1:] + edges[:-1]) / 2, smooth / smooth.max()


def tame_range(values: Vector, bars: Vector, times: float) -> tuple[float, float]:
    """Of the values with their bars, but for what is so many `times` a short bar from the value with the shortest."""
    bars = np.where(np.isfinite(bars), bars, 0.0)
    usual = float(np.quantile(bars[bars > 0], 0.25, method="lower")) if bars.any() else np.inf
    centre = values[np.argmin(np.where(np.isfinite(values), bars, np.inf))]
    tame = np.abs(values - centre) <= times * usual
    bars = np.minimum(bars, times * usual)
    low, high = float(np.min((values - bars)[tame])), float(np.max((values + bars)[tame]))
    return (low, high) if low < high else (low - 0.5, high + 0.5)
