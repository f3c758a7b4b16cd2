"""A picture of why a record has its score."""

from typing import TYPE_CHECKING

import numpy as np

from koil._detector.reasons import Explanation
from koil._parameters import check_integer
from koil.plot._metrics import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RAISES, _LOWERS = "tab:red", "tab:blue"


def reasons(
    explanation: Explanation, *, top: int = 8, ax: "Axes | None" = None
) -> "Axes":
    """Plot the steps from the baseline to a record's score, one bar a column.

    Parameters
    ----------
    explanation : Explanation
        From `Detector.explain`.
    top : int, default=8
        How many columns get a bar of their own; the others share one.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    terms = explanation.terms(check_integer("top", top))
    sizes = np.array([size for _, size in terms])
    places = np.arange(len(terms))
    ax = axes_or_new(ax)
    bars = ax.barh(
        places,
        sizes,
        left=explanation.score - np.cumsum(sizes),
        color=[_RAISES if size > 0 else _LOWERS for size in sizes],
    )
    ax.bar_label(bars, [f"{size:+.2f}" for size in sizes], padding=3)
    ax.set_yticks(places, [caption for caption, _ in terms], parse_math=False)
    ax.yaxis.set_inverted(True)
    for name, style in (("baseline", ":"), ("score", "-")):
        value = getattr(explanation, name)
        label = f"{name} {value:.2f}"
        ax.axvline(value, color="0.5", linestyle=style, zorder=0, label=label)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    ax.set_xlabel("Score")
    ax.legend(loc="best")
    return ax
