"""Plots of what `koil.evaluation.compare` found."""

from typing import TYPE_CHECKING

import numpy as np

from koil._extras import require
from koil._metrics import Floats
from koil._parameters import check_choice
from koil.evaluation import Comparison
from koil.plot._metrics import add_legend, axes_or_new
from koil.plot._models import auc_against

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

_CLASSES = [("negatives", "tab:blue"), ("positives", "tab:red")]
_PANEL_INCHES = 3.6, 2.5
# Weights are coloured from this share of the largest up.
_FAINTEST = 1e-3


def auc_against_budget(comparison: Comparison, *, ax: "Axes | None" = None) -> "Axes":
    """Plot each candidate's mean AUC against its budget, with its standard error.

    Parameters
    ----------
    comparison : Comparison
        Of several `budgets`. Candidates with no limit are left out.
    ax : matplotlib Axes, optional
    """
    families: dict[str, dict[int, Floats]] = {}
    for result in comparison:
        if isinstance(result.budget, int | np.integer):
            runs = np.mean([each.runs for each in result.streams.values()], axis=0)
            families.setdefault(result.family, {})[int(result.budget)] = runs
    ax = axes_or_new(ax)
    for family, by_budget in families.items():
        budgets = sorted(by_budget)
        auc = [by_budget[budget] for budget in budgets]
        auc_against(budgets, auc, xlabel="Budget", label=family, log_scale=True, ax=ax)
        ax.set_xticks(budgets)
    ax.set_xticks([], minor=True)
    return ax


def auc_along_stream(
    comparison: Comparison, stream: str | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot each candidate's mean AUC in each tenth of a stream.

    Parameters
    ----------
    comparison : Comparison
    stream : str, optional
        By default the first.
    ax : matplotlib Axes, optional
    """
    stream, ax = _choose(comparison, stream), axes_or_new(ax)
    for result in comparison:
        measured = result.streams[stream]
        auc = np.ma.masked_invalid(measured.segments).mean(axis=0).filled(np.nan)
        rows = np.linspace(0, measured.n_rows, len(auc) + 1)[1:]
        auc_against(rows, auc, xlabel="Rows seen", label=result.name, ax=ax)
    ax.set_title(stream, parse_math=False)
    _count_rows(ax.xaxis)
    return ax


def buffers_over_time(comparison: Comparison, stream: str | None = None) -> "Figure":
    """Picture which rows each candidate keeps, and their ages and weights, over time.

    Each candidate gets a column, drawn from its first run. In the upper panels a line
    is a kept row, which ends when that row leaves; a darker one weighs more. The lower
    ones show the median, and the range from the 10th to the 90th percentile.

    Parameters
    ----------
    comparison : Comparison
    stream : str, optional
        By default the first.
    """
    stream = _choose(comparison, stream)
    figure, grid = new_panels(4, len(comparison), sharex=True, sharey="row")
    histories = [result.streams[stream].history for result in comparison]
    largest = max(np.abs(each["weight"]).max(initial=0) for each in histories) or 1.0
    colours = require("matplotlib.colors", extra="plot")
    norm = colours.LogNorm(_FAINTEST * largest, largest, clip=True)
    style = {"s": 3, "marker": "s", "lw": 0, "cmap": "viridis_r", "norm": norm}
    for result, history, column in zip(comparison, histories, grid.T, strict=True):
        column[0].set_title(result.name, parse_math=False)
        for side, (name, colour) in enumerate(_CLASSES):
            kept = history[history["positive"] == side]
            now, weights = kept["n_seen"], np.abs(kept["weight"])
            shades = np.maximum(weights, norm.vmin)
            dots = column[side].scatter(now, kept["row"], c=shades, **style)
            dots.set_rasterized(True)
            _draw_spread(column[2], now, now - kept["row"], name, colour)
            _draw_spread(column[3], now, weights, name, colour)
        column[3].set(xlabel="Rows seen")
    labels = ["Negatives kept (row)", "Positives kept (row)", "Age (rows)", "|Weight|"]
    for ax, label in zip(grid[:, 0], labels, strict=True):
        ax.set_ylabel(label)
    for axis in [grid[0, 0].xaxis, *(ax.yaxis for ax in grid[:3, 0])]:
        _count_rows(axis)
    add_legend(grid[2, 0], loc="upper left")
    figure.colorbar(dots, ax=grid[:2], label="|Weight|")
    figure.suptitle(stream, parse_math=False)
    return figure


def new_panels(
    n_rows: int, n_columns: int, **options: object
) -> tuple["Figure", np.ndarray]:
    """A figure of a size that suits its grid of axes."""
    width, height = _PANEL_INCHES
    return require("matplotlib.pyplot", extra="plot").subplots(
        n_rows,
        n_columns,
        figsize=(width * n_columns + 1, height * n_rows + 0.5),
        layout="constrained",
        squeeze=False,
        **options,
    )


def _draw_spread(
    ax: "Axes", now: Floats, values: Floats, name: str, colour: str
) -> None:
    if len(now):
        times, starts = np.unique(now, return_index=True)
        groups = np.split(values, starts[1:])
        low, median, high = np.array([np.percentile(g, [10, 50, 90]) for g in groups]).T
        ax.plot(times, median, color=colour, label=name)
        ax.fill_between(times, low, high, fc=colour, alpha=0.15)


def _count_rows(axis: "Axis") -> None:
    axis.set_major_formatter("{x:,.0f}")
    axis.set_major_locator(require("matplotlib.ticker", extra="plot").MaxNLocator(4))


def _choose(comparison: Comparison, stream: str | None) -> str:
    names = list(comparison[0].streams)
    return names[0] if stream is None else check_choice("stream", stream, names)
