"""The report's charts, as SVG that stands in the page.

They hold figures and our own words only. Names from the data stay in the HTML around
them, which the template escapes.
"""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from zlib import crc32

import numpy as np
from markupsafe import Markup
from matplotlib import dates, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from koil._core.state import State
from koil._metrics import Floats

Lines = Mapping[str, Sequence[float]]  # of "koil" and "against"

# In points. Narrow enough to be read on a phone; a desktop shows two side by side.
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _BOTTOM, _TOP = 400, 250, 58, 18, 44, 10
_INK, _MUTED, _RULE, _SHADE = "#1b2430", "#56616f", "#dfe3e8", "#eceff3"
_KOIL, _RIVAL = "#0b5cad", "#b4530a"
_LOOKS: dict[str, State] = {
    "koil": {"color": _KOIL, "zorder": 4},
    "against": {"color": _RIVAL, "zorder": 3, "dashes": (3, 1.5)},
}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "koil",
    "font.size": 12,
    "lines.linewidth": 2,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.edgecolor": _MUTED,
    "axes.labelcolor": _MUTED,
    "grid.color": _RULE,
    "ytick.left": False,
    **dict.fromkeys(["xtick.color", "ytick.color"], _MUTED),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
}
_SHARE = ticker.FuncFormatter(lambda share, _: f"{100 * share:.3g}%")
_NUMBER = ticker.FuncFormatter(lambda number, _: f"{number:,.10g}")


def by_capacity(counts: Sequence[int], lines: Lines, chosen: int, per: str) -> Markup:
    """Shares against capacity, with a marker that the page's control moves."""
    with _axes(f"Reviews {per}") as ax:
        for name, shares in lines.items():
            ax.plot(counts, shares, clip_on=False, **_LOOKS[name])
        ax.set(xscale="log", xlim=(counts[0], counts[-1]), ylim=(0, 1))
        between = [1, 2, 5] if counts[-1] / counts[0] <= 50 else [1]
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=between))
        ax.xaxis.set_major_formatter(_NUMBER)
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
        ax.axvline(chosen, color=_INK, linewidth=1, clip_on=False, gid="marker")
        return _svg(ax)


def marker_shifts(counts: Sequence[int], chosen: int) -> list[float]:
    """How far from its first place the marker of `by_capacity` is at each count."""
    scale = (_WIDTH - _LEFT - _RIGHT) / np.log(counts[-1] / counts[0])
    return (scale * np.log(np.divide(counts, chosen))).round(2).tolist()


def over_time(
    edges: Floats, lines: Lines, judged: Floats, *, is_time: bool, is_share: bool
) -> Markup:
    """A figure for each period between the edges, shaded outside the `judged` span."""

    def placed(ticks: Floats) -> Floats:
        return dates.date2num(ticks.astype("M8[s]")) if is_time else ticks

    x, (start, stop) = placed(edges), placed(judged)
    with _axes("" if is_time else "Events") as ax:
        for name, values in lines.items():
            middles, size = (x[:-1] + x[1:]) / 2, 7 if len(values) < 30 else 3
            ax.plot(middles, values, marker=".", ms=size, clip_on=False, **_LOOKS[name])
        for span in ((x[0], start), (stop, x[-1])):
            ax.axvspan(*span, color=_SHADE, linewidth=0, zorder=0)
        ax.set(xlim=(x[0], x[-1]), ylim=(0, 1))
        if is_time:
            locator = dates.AutoDateLocator(minticks=3, maxticks=6)
            ax.xaxis.set_major_locator(locator)
            formatter = dates.ConciseDateFormatter(locator, show_offset=False)
            formatter.formats[2] = formatter.zero_formats[2] = "%d %b"
            formatter.zero_formats[3] = "%d %b"
            ax.xaxis.set_major_formatter(formatter)
        else:
            ax.xaxis.set_major_locator(ticker.MaxNLocator(4))
            ax.xaxis.set_major_formatter(_NUMBER)
        if not is_share:
            ax.yaxis.set_major_formatter("{x:.1f}")
        return _svg(ax)


def calibration(said: Floats, seen: Floats, intervals: Floats) -> Markup:
    """The share of cases against the mean probability, in groups of events."""
    least = 10 ** np.floor(np.log10(np.clip(min(*said, *seen[seen > 0]), 1e-4, 0.1)))
    with _axes("Probability given") as ax:
        ax.plot([least, 1], [least, 1], color=_MUTED, linewidth=1, linestyle=":")
        said, seen, ends = (np.maximum(v, least) for v in (said, seen, intervals.T))
        ax.vlines(said, *ends, color=_KOIL, linewidth=1)
        ax.plot(said, seen, "o", markersize=5, clip_on=False, color=_KOIL)
        ax.set(xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1))
        ax.minorticks_off()
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(_SHARE)
        return _svg(ax)


def delays(lengths: ArrayLike, shares: ArrayLike, unit: str) -> Markup:
    """The share of the reports that has come by each delay."""
    with _axes(f"{unit.capitalize()}s after the event") as ax:
        ax.plot(lengths, shares, clip_on=False, color=_KOIL)
        ax.fill_between(lengths, shares, color=_KOIL, alpha=0.08, linewidth=0)
        ax.set(xlim=(0, np.max(lengths)), ylim=(0, 1))
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(_NUMBER)
        return _svg(ax)


@contextmanager
def _axes(xlabel: str) -> Iterator[Axes]:
    with style.context(["default", _STYLE]):  # whatever the user's own style is
        figure = Figure(figsize=(_WIDTH / 72, _HEIGHT / 72))
        width, height = _WIDTH - _LEFT - _RIGHT, _HEIGHT - _BOTTOM - _TOP
        box = _LEFT / _WIDTH, _BOTTOM / _HEIGHT, width / _WIDTH, height / _HEIGHT
        ax = figure.add_axes(box, xlabel=xlabel)
        ax.yaxis.set_major_formatter(_SHARE)
        yield ax


def _svg(ax: Axes) -> Markup:
    text = io.StringIO()
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    ax.figure.figure.savefig(text, format="svg", transparent=True, metadata=unsigned)
    svg = text.getvalue()
    # A page holds several charts, and may not hold an ID twice.
    svg = re.sub(r'<g id="([^"]*)"', r'<g class="\1"', svg[svg.index("<svg") :])
    suffix = f"{crc32(svg.encode()):x}"
    return Markup(re.sub(r'(id="|#)[mp][0-9a-f]{10}', rf"\g<0>-{suffix}", svg))
