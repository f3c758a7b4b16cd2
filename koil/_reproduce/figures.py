"""The paper's figures, with a panel for each data set."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from koil import plot
from koil._core.state import State
from koil._extras import require
from koil._reproduce.data import DataSet
from koil._reproduce.experiments import Results
from koil._reproduce.protocol import (
    MAIN_VARIANT,
    POLICIES,
    UNLIMITED,
    make_with_policy,
    policy_title,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STYLES: dict[str, State] = {
    "rs": {"color": "tab:blue", "linestyle": "--"},
    "rs++": {"color": "tab:blue"},
    "fifo": {"color": "tab:orange", "linestyle": "--"},
    "fifo++": {"color": "tab:orange"},
    UNLIMITED: {"color": "black", "linestyle": ":"},
}
_X_LABELS = {
    "stream": "Rows learned",
    "budget": "Budget of each class",
    "n_neighbors": "n_neighbors",
}


def draw_figures(
    sets: Sequence[DataSet], results: Results, folder: Path
) -> Iterator[Path]:
    """Write each figure, and yield its path."""
    figures = {f"auc_{name}": _curves(sets, results, name) for name in _X_LABELS}
    if flat := [data for data in sets if data.X.shape[1] == 2]:
        figures["boundary"] = _boundaries(flat[0], results)
    for name, figure in figures.items():
        path = folder / f"{name}.png"
        figure.savefig(path, dpi=90)
        yield path


def _boundaries(data: DataSet, results: Results) -> "Figure":
    settings = results[data.name, MAIN_VARIANT.key]["settings"]
    y = np.where(data.y, 1, -1)
    policies = (*POLICIES, UNLIMITED)
    figure, panels = _panels(len(policies), n_columns=3, size=(3.4, 3.3))
    for policy, ax in zip(policies, panels, strict=True):
        model = make_with_policy(data, settings, policy).fit(data.X, y)
        plot.decision_boundary(model, data.X, y, ax=ax)
        ax.set(title=f"{data.name}, {policy_title(policy)}", xlabel="", ylabel="")
    return _share_legend(figure)


def _curves(sets: Sequence[DataSet], results: Results, name: str) -> "Figure":
    figure, panels = _panels(len(sets), 2 if len(sets) <= 4 else 4, size=(2.9, 2.2))
    for data, ax in zip(sets, panels, strict=True):
        result = results[data.name, name]
        values = result["values"]
        for policy, auc in result["auc"].items():
            plot.auc_against(
                values,
                auc,
                label=policy_title(policy),
                log_scale=name != "stream",
                ax=ax,
                **_STYLES[policy],
            )
        if name == "stream":
            ax.locator_params(axis="x", nbins=4)
        if name == "budget":
            auc = np.mean(results[data.name, "stream"]["auc"][UNLIMITED][-1])
            ax.axhline(auc, label=policy_title(UNLIMITED), **_STYLES[UNLIMITED])
        ax.set(title=data.name, ylabel="")
    figure.supxlabel(_X_LABELS[name])
    figure.supylabel("AUC on the test fold")
    return _share_legend(figure)


def _panels(
    n: int, n_columns: int, size: tuple[float, float]
) -> tuple["Figure", list["Axes"]]:
    n_columns = min(n, n_columns)
    n_rows = math.ceil(n / n_columns)
    # Not through pyplot, which would want a display and keep the figure open.
    figure = require("matplotlib.figure", extra="plot").Figure(
        (max(n_columns * size[0], 6.5), n_rows * size[1] + 0.9), layout="constrained"
    )
    return figure, [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n)]


def _share_legend(figure: "Figure") -> "Figure":
    handles, labels = figure.axes[0].get_legend_handles_labels()
    for ax in figure.axes:
        if legend := ax.get_legend():
            legend.remove()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels))
    return figure
