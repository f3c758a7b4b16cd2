"""An explanation in the caller's terms: columns, their values, and IDs."""

from collections.abc import Mapping
from typing import Any

from koil._detector.reasons import Case, Explanation, Reason, contributions
from koil._detector.recipe import is_sparse
from koil._detector.state import State
from koil._rankers.base import Floats


def explain_row(
    state: State,
    x: Floats,
    values: Mapping[str, Any],
    n_similar: int,
    sign: float = 1.0,
) -> Explanation:
    """Explain an encoded row, whose columns had these `values`."""
    schema, stream = state.engine.schema, state.engine.stream
    baseline, parts = contributions(stream.ranker, x)
    baseline, parts = sign * baseline, sign * parts
    if is_sparse(schema):
        found = [Reason(str(j), x.item(j), parts.item(j)) for j in parts.nonzero()[0]]
    else:
        names = dict.fromkeys(field.name for field in stream.fields)
        pairs = zip(names, parts.tolist(), strict=True)
        found = [Reason(name, values.get(name), part) for name, part in pairs]
    found.sort(key=lambda reason: -reason.contribution)

    cases = []
    if n_similar and (labelling := state.labelling):
        labels = labelling.negative, labelling.positive
        similar = (part.tolist() for part in stream.ranker.similar(x, n_similar))
        for lesson, y, similarity in zip(*similar, strict=True):
            cases.append(Case(stream.cases.get(lesson), labels[y], similarity))
    return Explanation(baseline, tuple(found), tuple(cases))
