"""Why a record has its score: each column's part in it, and the cases most like it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from koil._events.lessons import Floats, Integers
from koil._model.base import Ranker

if TYPE_CHECKING:
    from koil._detector.pipeline import Pipeline

# A row with more columns than the root of this has them ablated in runs.
_MOST_CELLS = 2**22
_FEWEST_RUNS = 16
_SHOWN = 8
_WIDEST_TEXT = 40
_WIDEST_HISTORY = 200


@dataclass(frozen=True)
class Reason:
    """What one column's value adds to a score, against a typical value.

    For an entity, `history` may say in words what it has been doing.
    """

    column: str
    value: object
    contribution: float
    history: str | None = None

    def __repr__(self) -> str:
        history = f", history={self.history!r}" if self.history else ""
        return (
            f"Reason(column={self.column!r}, value={self.value!r}, "
            f"contribution={self.contribution:+.3g}{history})"
        )


@dataclass(frozen=True)
class Case:
    """A row that the learner has stored, and its kernel's similarity to the record."""

    id: Hashable | None
    label: object
    similarity: float

    def __repr__(self) -> str:
        return (
            f"Case(id={self.id!r}, label={self.label!r}, "
            f"similarity={self.similarity:.3g})"
        )


@dataclass(frozen=True)
class Explanation:
    """A score taken apart. Print it for a table.

    Attributes
    ----------
    baseline : float
        The score of a record whose every value is typical.
    reasons : tuple of Reason
        Each `column`, its `value`, `contribution` and `history`, the largest first.
    similar : tuple of Case
        The `id`, `label` and `similarity` of stored rows, the most alike first.
    score : float
        The baseline plus the contributions.
    """

    baseline: float
    reasons: tuple[Reason, ...]
    similar: tuple[Case, ...]

    @property
    def score(self) -> float:
        return self.baseline + sum(reason.contribution for reason in self.reasons)

    def terms(self, n: int) -> list[tuple[str, float]]:
        """Return a caption and a size for the `n` weightiest reasons, then the rest."""
        by_size = sorted(self.reasons, key=lambda reason: -abs(reason.contribution))
        shown = sorted(by_size[:n], key=lambda reason: -reason.contribution)
        terms = [(_caption(reason), reason.contribution) for reason in shown]
        if rest := by_size[n:]:
            caption = f"{len(rest):,} other column{'s' * (len(rest) > 1)}"
            terms.append((caption, sum(reason.contribution for reason in rest)))
        return terms

    def __str__(self) -> str:
        terms = [
            *self.terms(_SHOWN),
            ("baseline", self.baseline),
            ("score", self.score),
        ]
        lines = [f"{size:+8.3f}  {caption}" for caption, size in terms]
        lines += [
            f"like {case.id!r}, labelled {case.label!r}: {case.similarity:.3f}"
            for case in self.similar
        ]
        return "\n".join(lines)


def explain_trace(
    pipeline: "Pipeline",
    trace: Floats,
    values: Mapping[str, object],
    n_similar: int,
    score: float | None = None,
) -> Explanation:
    """Explain a row whose columns had these `values`, and that got this `score`."""
    model, schema, labelling = pipeline.model, pipeline.schema, pipeline.labelling
    baseline, parts = contributions(model, trace, score)
    if schema.is_sparse:
        places = parts.nonzero()[0]
        found = [Reason(str(j), trace.item(j), parts.item(j)) for j in places]
    else:
        names, facts = dict.fromkeys(f.name for f in schema.fields), model.facts(trace)
        found = [
            Reason(name, values.get(name), part, facts.get(name))
            for name, part in zip(names, parts.tolist(), strict=True)
        ]
    found.sort(key=lambda reason: -reason.contribution)

    cases = []
    if n_similar and labelling:
        labels = labelling.negative, labelling.positive
        similar = (part.tolist() for part in model.similar(trace, n_similar))
        for lesson, y, similarity in zip(*similar, strict=True):
            cases.append(Case(pipeline.stream.cases.get(lesson), labels[y], similarity))
    return Explanation(baseline, tuple(found), tuple(cases))


def contributions(
    ranker: Ranker, x: Floats, total: float | None = None
) -> tuple[float, Floats]:
    """A baseline and each source column's part, which add up to the trace's score.

    A column's part is the mean of what it adds to a typical row and what the row loses
    without it. That is its Shapley value if columns act at most in pairs, for two
    scores a column. What is left over is shared in proportion to the parts' sizes.
    """
    places = ranker.ablatable(x)
    runs, masks = _plan(len(places), _MOST_CELLS)
    scores, n = ranker.ablate(x, masks), len(masks) // 2 - 1
    score, baseline = scores[0], scores[n + 1]

    losses, gains = score - scores[1 : n + 1], scores[n + 2 :] - baseline
    parts = (losses + gains) / 2
    sizes = np.abs(losses) + np.abs(gains)
    if not sizes.any():
        sizes += 1.0
    score = score if total is None else total
    parts += (score - baseline - parts.sum()) * sizes / sizes.sum()

    by_column = np.zeros(ranker.n_columns)
    by_column[places] = (parts / np.bincount(runs))[runs]
    return float(baseline), by_column


@lru_cache(maxsize=1)
def _plan(n_columns: int, most_cells: int) -> tuple[Integers, NDArray[np.bool_]]:
    """Each column's run; and masks that hide none, each run, all, and all but each."""
    n_runs = min(n_columns, max(most_cells // max(n_columns, 1), _FEWEST_RUNS))
    runs = np.arange(n_columns) * n_runs // max(n_columns, 1)
    without = np.arange(-1, n_runs)[:, None] == runs
    return runs, np.concatenate([without, ~without])


def _caption(reason: Reason) -> str:
    value = reason.value
    if value is None or (isinstance(value, float) and np.isnan(value)):
        text = "missing"
    elif isinstance(value, float):
        text = f"{value:.10g}"
    else:
        text = str(value)
    if reason.history:
        history = _plain(reason.history, _WIDEST_HISTORY)
        return f"{_plain(reason.column)} {_plain(text)}: {history}"
    return f"{_plain(reason.column)} = {_plain(text)}"


def _plain(text: str, width: int = _WIDEST_TEXT) -> str:
    """Short, on one line, and with nothing that a terminal would act on."""
    if len(text) > width:
        text = text[: width - 1] + "…"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
