"""Plots of the results of `koil.evaluation`."""

from typing import TYPE_CHECKING

import numpy as np

from koil._extras import require
from koil._metrics import Evaluator, Ranking

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_UNIT_RANGE = (-0.02, 1.02)


def auc_over_time(
    evaluator: Evaluator, *, label: str = "model", ax: "Axes | None" = None
) -> "Axes":
    """Plot the AUC of a sliding window along the stream.

    Parameters
    ----------
    evaluator : Evaluator
        One that keeps a window. The line has gaps where that held a single class.
    label : str, default="model"
        The name in the legend.
    ax : matplotlib Axes, optional
        Where to draw; pass the same one again to compare. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    rows, auc = evaluator.auc_over_time()
    ax = axes_or_new(ax)
    # Markers keep a point visible when it has a gap on both sides.
    ax.plot(rows, auc, marker=".", markersize=3, label=label)
    _as_chance(ax.axhline(0.5))
    ax.set(xlabel="Rows seen", ylabel="AUC over the window")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.locator_params(axis="x", nbins=5)
    add_legend(ax, loc="best")
    return ax


def roc(
    ranking: Ranking,
    *,
    label: str = "model",
    log_scale: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot recall against the false-positive rate.

    Parameters
    ----------
    ranking : Ranking
        From `koil.evaluation.rank` or an `Evaluator`.
    label : str, default="model"
        The name in the legend, which adds the AUC.
    log_scale : bool, default=False
        Stretch the low false-positive rates, where alerts on rare events operate.
    ax : matplotlib Axes, optional
        Where to draw; pass the same one again to compare. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    rates, recall = ranking.roc_curve()
    one_negative = min(1 / ranking.n_negatives, 0.1)
    chance = np.geomspace(one_negative, 1, 100)
    if log_scale:
        # A tie is a straight stretch of the curve, which this scale must bend.
        between = np.setdiff1d(chance, rates)
        places = np.searchsorted(rates, between)
        recall = np.insert(recall, places, np.interp(between, rates, recall))
        rates = np.insert(rates, places, between)

    ax = axes_or_new(ax)
    ax.plot(rates, recall, label=f"{label} (AUC {ranking.auc:.3f})")
    _as_chance(*ax.plot(chance, chance, color="none"))
    if log_scale:
        ax.set(xscale="log", xlim=(one_negative, 1))
    ax.set(xlabel="False-positive rate", ylabel="Recall", ylim=_UNIT_RANGE)
    add_legend(ax, loc="upper left" if log_scale else "lower right")
    return ax


def precision_recall(
    ranking: Ranking, *, label: str = "model", ax: "Axes | None" = None
) -> "Axes":
    """Plot precision against recall, over a dotted line at the share of positives.

    Parameters
    ----------
    ranking : Ranking
        From `koil.evaluation.rank` or an `Evaluator`.
    label : str, default="model"
        The name in the legend, which adds the average precision.
    ax : matplotlib Axes, optional
        Where to draw; pass the same one again to compare. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    recall, precision = ranking.precision_recall_curve()
    ax = axes_or_new(ax)
    # Drawn as steps from recall 0, the area under the line is the average precision.
    ax.step(
        np.append(0.0, recall),
        np.append(precision[0], precision),
        where="pre",
        label=f"{label} (average precision {ranking.average_precision:.3f})",
    )
    _as_chance(ax.axhline(precision[-1]))
    ax.set(xlabel="Recall", ylabel="Precision", xlim=_UNIT_RANGE, ylim=_UNIT_RANGE)
    add_legend(ax, loc="best")
    return ax


def _as_chance(line: "Line2D") -> None:
    line.set(color="0.6", linestyle=":", linewidth=1)


def add_legend(ax: "Axes", **options: str) -> None:
    """Add the legend. Names come from data, so a "$" in one starts no mathematics."""
    for text in (*ax.legend(**options).get_texts(), ax.xaxis.label, ax.yaxis.label):
        text.set_parse_math(False)


def axes_or_new(ax: "Axes | None") -> "Axes":
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    return require("matplotlib.pyplot", extra="plot").subplots(layout="constrained")[1]
