"""Plots of a model: its boundary, its AUC against a setting, and a score's reasons."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from koil._detector.reasons import Explanation
from koil._estimators import Estimator
from koil._matrices import Matrix
from koil._metrics import Floats
from koil._parameters import check_integer
from koil.plot._metrics import add_legend, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CLASS_COLOURS = ("tab:blue", "tab:red")
_LOWERS, _RAISES = _CLASS_COLOURS


def decision_boundary(
    model: Estimator, X: ArrayLike, y: ArrayLike, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot rows of two features, a model's boundary, and its support vectors.

    Parameters
    ----------
    model : a fitted koil learner
        The region where it predicts `classes_[1]` is shaded.
    X : array-like of shape (n_samples, 2)
    y : array-like of shape (n_samples,)
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
    """
    check_is_fitted(model)
    rows, labels = check_array(X), column_or_1d(y)
    if rows.shape != (len(labels), 2):
        raise ValueError(
            f"A boundary is drawn for two features and a label for each row, but X has "
            f"shape {rows.shape} and y has {len(labels)} labels."
        )
    vectors = model.support_vectors_

    ax = axes_or_new(ax)
    margin = 0.05 * np.ptp(rows, axis=0)
    margin[margin == 0] = 0.5
    axes = np.linspace(rows.min(axis=0) - margin, rows.max(axis=0) + margin, 200).T
    first, second = np.meshgrid(*axes)
    scores = _score_grid(model, X, first, second)
    if scores.max() > 0:
        shade = [_CLASS_COLOURS[1]]
        ax.contourf(first, second, scores, [0, scores.max()], colors=shade, alpha=0.12)
    if scores.min() < 0 < scores.max():
        ax.contour(first, second, scores, [0], colors="black", linewidths=1.2)
    for label, colour in zip(model.classes_, _CLASS_COLOURS, strict=True):
        points = rows[labels == label]
        ax.scatter(points[:, 0], points[:, 1], s=6, c=colour, label=f"class {label}")
    rings = ax.scatter(vectors[:, 0], vectors[:, 1], s=36, c="none", edgecolors="0.1")
    rings.set(linewidth=0.6, label="support vectors")
    names = getattr(X, "columns", ["Feature 1", "Feature 2"])
    ax.set(xlabel=names[0], ylabel=names[1])
    add_legend(ax, loc="upper right", fontsize="small")
    return ax


def auc_against(
    values: ArrayLike,
    auc: ArrayLike,
    *,
    xlabel: str = "",
    label: str = "model",
    log_scale: bool = False,
    ax: "Axes | None" = None,
    **style: object,
) -> "Axes":
    """Plot the mean AUC of several runs against a setting, with its standard error.

    Parameters
    ----------
    values : array-like of shape (n_values,)
        For example budgets, values of `n_neighbors`, or numbers of rows learned.
    auc : array-like of shape (n_values, n_runs) or (n_values,)
        Shaped as scikit-learn's `validation_curve` and `learning_curve` return it.
    xlabel : str, optional
    label : str, default="model"
        The name in the legend.
    log_scale : bool, default=False
        Whether `values` go on a logarithmic axis.
    ax : matplotlib Axes, optional
        Where to draw; pass the same one again to compare. By default, a new figure.
    **style
        Properties of the line, such as `color` and `linestyle`.

    Returns
    -------
    matplotlib Axes
    """
    values, runs = np.asarray(values), np.asarray(auc, dtype=np.float64)
    if runs.ndim not in (1, 2) or runs.shape[:1] != values.shape or not runs.size:
        raise ValueError(
            f"auc needs a row for each value, but its shape is {runs.shape} and that "
            f"of values is {values.shape}."
        )
    runs = runs.reshape(len(values), -1)
    mean, n_runs = runs.mean(axis=1), runs.shape[1]

    ax = axes_or_new(ax)
    (line,) = ax.plot(values, mean, label=label, marker=".")
    line.update(style)
    if n_runs > 1:
        error = runs.std(axis=1, ddof=1) / np.sqrt(n_runs)
        colour = line.get_color()
        ax.fill_between(values, mean - error, mean + error, fc=colour, alpha=0.12)
    if log_scale:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel=xlabel, ylabel="AUC")
    add_legend(ax, loc="best")
    return ax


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
    add_legend(ax, loc="best")
    return ax


def _score_grid(model: Estimator, X: Matrix, first: Floats, second: Floats) -> Floats:
    points = np.column_stack([first.ravel(), second.ravel()])
    if hasattr(X, "columns"):  # the model checks the names of a data frame
        points = type(X)(dict(zip(X.columns, points.T, strict=True)))
    return model.decision_function(points).reshape(first.shape)
