"""A detector in use: events now, their labels later, reasons and health."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from koil._detector.events import Outcome
from koil._detector.explaining import explain_row
from koil._detector.ids import is_many, to_id, to_ids
from koil._detector.owner import StateOwner
from koil._detector.reasons import Explanation
from koil._detector.recipe import has_tokens, is_sparse
from koil._detector.state import State, n_rows_in
from koil._detector.verdicts import (
    WARNINGS,
    Verdict,
    answer_retry,
    probability_of,
    refuse_clashes,
    verdict_of,
    warn_of,
    warn_of_losses,
)
from koil._detector.warm_up import dense_row
from koil._features import Table, as_record
from koil._parameters import check_integer
from koil._rankers.base import Rows


class LiveMixin(StateOwner):
    """The methods of `Detector` that rise towards the positive label."""

    def observe(self, record: Any, id: Any = None) -> Any:
        """Score an event, count it in its entities' history, and await its label.

        Parameters
        ----------
        record : dict, or for a batch a frame or a list of dicts
        id : str or int, or a list of them, optional
            By which `label` finds the event. The same record under the same ID again
            counts once; another record under a waiting ID is an error.

        Returns
        -------
        Verdict, or a list of them
        """
        with self._lock:
            state = self._to_learn()
            if type(record) is not dict and _is_batch(record):
                return self._observe_many(state, record, id)
            return self._observe_one(state, state.to_record(record), to_id(id))

    def label(self, id: Any, label: Any) -> Any:
        """Give an observed event its label, or several events theirs.

        Parameters
        ----------
        id : str or int, or a list of them
        label : a label, or a list of them

        Returns
        -------
        str, or a list of them
            "learned", or "held" if it waits for its turn. With an
            `EventWarning`: "repeated", "corrected", "too late" or "unknown".
        """
        with self._lock:
            state = self._up_to_date()
            if is_many(id) or is_many(label) or type(label) is tuple:
                return self._label_many(state, id, label)
            labelling = state.labelling or self._labelling(state, np.array([label]))
            id = to_id(id)
            state.labelling, y = labelling.after_one(label)
            outcome = state.engine.label(id, y)
            if outcome in WARNINGS:
                warn_of(state.engine.stream, outcome, id)
            return outcome

    def explain(self, record: Any, *, n_similar: int = 5) -> Explanation:
        """Take a record's score apart by column, and find the stored cases like it.

        It changes nothing, so call it before `observe` to explain that very score.
        """
        check_integer("n_similar", n_similar, at_least=0)
        with self._lock:
            state = self._fitted()
            record = state.to_record(record)
            x = state.engine.encode_one(record, learning=False)
            values = {} if is_sparse(state.engine.schema) else as_record(record)
            if type(record) is dict:
                values |= record
            return explain_row(state, x, values, n_similar)

    def health(self) -> dict[str, Any]:
        """Report on the latest 10,000 events and labels, and on what waits."""
        with self._lock:
            stream = self._fitted().engine.stream
            events, ranker = stream.events, stream.ranker
            counted = ["expired", *WARNINGS]
            return {
                "observed": stream.n_rows,
                "learned": ranker.learner.n_samples_seen_,
                "waiting": len(events.waiting) + sum(map(len, stream.backlogs)),
                "held": sum(map(len, events.held)),
                **stream.recent.measure(calibrated=stream.is_calibrated),
                "moved": {} if stream.drift is None else stream.drift.moved(),
                "memory": getattr(ranker, "fullness", None),
                "out_of_order": stream.clock.n_out_of_order,
                **{
                    name.replace(" ", "_"): events.counts[str(name)] for name in counted
                },
            }

    def _preview(self, record: Any) -> Verdict:
        """Judge a record as `observe` does, but change nothing."""
        with self._lock:
            state = self._up_to_date()
            stream = state.engine.stream
            x = state.engine.encode_one(state.to_record(record), learning=False)
            score = stream.ranker.score_one(x)
            alert = bool(stream.exceeds(np.array([score]))[0])
            return Verdict(score, probability_of(stream, score), alert)

    def _label_many(self, state: State, ids: Any, label: Any) -> list[Outcome]:
        ids = to_ids(ids)
        labels = np.asarray(label if np.ndim(label) else [label] * len(ids))
        if labels.shape != (len(ids),):
            raise ValueError(f"Got {labels.size} labels for {len(ids)} IDs.")
        if not ids:
            return []
        state.labelling, y = self._labelling(state, labels).after(labels)
        outcomes = state.engine.label_many(ids, y.tolist())
        for id, outcome in zip(ids, outcomes, strict=True):
            if outcome in WARNINGS:
                warn_of(state.engine.stream, outcome, id)
        return outcomes

    def _observe_one(self, state: State, record: Any, id: Hashable) -> Verdict:
        engine = state.engine
        is_young = engine.warm_up is not None
        if (not is_young or state.is_started) and id in engine.stream.events:
            x = engine.encode_one(record, learning=False)
            if (verdict := answer_retry(engine.stream, x, id)) is not None:
                return verdict
        event = engine.observe(record, id)
        if is_young:
            self._keep(state)
        warn_of_losses(engine.stream)
        return verdict_of(engine.stream, event)

    def _observe_many(
        self,
        state: State,
        X: Any,
        ids: Any,
        before: Callable[[int], object] = lambda row: None,
    ) -> list[Verdict]:
        """Check the whole batch, then observe each row, just after calling `before`."""
        engine, rows = state.engine, state.to_rows(X)
        ids = to_ids(ids, n_rows_in(rows))
        verdicts: list[Verdict] = []
        if ids and engine.warm_up is not None:
            _check_batch(state, ids, engine.preview(rows))
        while engine.warm_up is not None and len(verdicts) < len(ids):
            part = slice(len(verdicts), len(verdicts) + engine.warm_up.room)
            records = rows[part].to_records() if isinstance(rows, Table) else rows[part]
            for record, id in zip(records, ids[part], strict=True):
                before(len(verdicts))
                verdicts.append(self._observe_one(state, record, id))
        if rest := ids[len(verdicts) :]:
            stream = engine.stream
            encoded = engine.encode(rows[len(verdicts) :], learning=True)
            _check_batch(state, rest, encoded)
            for row, id in enumerate(rest):
                before(len(verdicts))
                x = dense_row(encoded, row)
                retried = answer_retry(stream, x, id) if id in stream.events else None
                verdicts.append(retried or verdict_of(stream, stream.observe(x, id)))
            warn_of_losses(stream)
        return verdicts


def _check_batch(state: State, ids: list[Hashable], X: Rows) -> None:
    """Raise now what any row would raise in its turn."""
    refuse_clashes(state, ids, X)
    if state.is_started and not has_tokens(state.engine.schema):
        state.engine.stream.ranker.score(X)  # a bare learner may take no gaps


def _is_batch(record: Any) -> bool:
    if isinstance(record, list | tuple):
        return not record or hasattr(record[0], "items") or np.ndim(record[0]) > 0
    return isinstance(record, Iterator) or len(getattr(record, "shape", ())) == 2
