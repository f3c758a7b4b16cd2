"""Bringing the document of an older file up to today's format, one format at a time.

A migration describes the past, so it uses no name that today's learners may change.
The values that it is given may be damaged; the learner checks what it returns.
"""

import hashlib
from collections import Counter
from collections.abc import Callable

import numpy as np

from koil._core.state import State
from koil._matrices import Matrix, csr, is_sparse
from koil._persistence.bayesian_format_1 import upgrade_bayesian_state
from koil._persistence.sections import TooNewError


def migrate(document: State, format: int) -> State:
    """The sections of a decoded document of any format."""
    if format == 1:
        document = _from_format_1(document)
    if not isinstance(sections := document.get("sections"), dict):
        raise ValueError("The file is corrupt: it has no sections.")
    return _from_format_2(sections) if format <= 2 else sections


# From format 1 to 2


def _from_format_1(document: State) -> State:
    """The document was one learner's fields, with the rest in its metadata."""
    learner = dict(document)
    release, metadata = learner.pop("koil", None), learner.pop("metadata")
    name = learner["class"] = learner.pop("learner")
    learner["history"] = _guess_history(learner["state"])
    if name in _STATES_FROM_FORMAT_1:
        learner["state"] = _STATES_FROM_FORMAT_1[name](learner["state"])
    lifted = _lift_command_entries(metadata)
    users = {key: value for key, value in metadata.items() if key not in lifted}
    sections = {"learner": learner, "metadata": users, **lifted}
    return {"koil": release, "learner": name, "sections": sections}


def _guess_history(state: State) -> State:
    """Format 1 kept none, but models with a common past still store some of its rows.

    So each stored row, with its time of arrival, stands for a share of its class.
    """
    buffers = state.get("members", [state])[0]["buffers"]
    vectors = state.get("raw", buffers["vectors"])
    rows = [_row_bytes(vectors[i : i + 1]) for i in range(vectors.shape[0])]
    sides, arrivals = buffers["positive"].tolist(), buffers["arrivals"].tolist()
    n_equal, n_stored = Counter(rows), Counter(sides)
    earlier = {
        _digest(row, b"%d" % arrival): int(buffers["n_seen"][int(side)])
        // n_stored[side]
        for row, side, arrival in zip(rows, sides, arrivals, strict=True)
        if n_equal[row] == 1  # a common row may come to two models at the same time
    }
    whole = _digest(*rows, buffers["weights"].tobytes(), b"%d" % state["n_rows"])
    if state["n_rows"]:
        earlier[whole] = max(state["n_rows"] - sum(earlier.values()), 0)
    return {"earlier": earlier, "n_rows": 0, "digests": np.array([whole], np.uint64)}


def _row_bytes(row: Matrix) -> bytes:
    if is_sparse(row):
        return row.indices.astype("<i8").tobytes() + row.data.tobytes()
    return row.tobytes()


def _digest(*parts: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(b"".join(parts), digest_size=8).digest())


def _ensemble_from_format_1(state: State) -> State:
    """The classes' rates start afresh, which leaves the scores as they were.

    When the stored rows came was not recorded, so each gets a negative number.
    """
    numbers: dict[tuple[object, ...], int] = {}
    arrivals = []
    for member in state["members"]:
        keys = _distinguish_rows(member["buffers"])
        held = [numbers.setdefault(key, -1 - len(numbers)) for key in keys]
        arrivals.append(np.array(held, dtype=np.int64))
    rates = {"counts": np.zeros(2, dtype=np.int64), "recent": np.zeros(2)}
    return state | {"arrivals": arrivals, "rates": rates}


def _distinguish_rows(buffers: State) -> list[tuple[object, ...]]:
    """Keys that are equal for equal rows of one class."""
    rows = csr(buffers["vectors"])
    parts = map(slice, rows.indptr[:-1], rows.indptr[1:])
    return [
        (side, *rows.indices[part].tolist(), rows.data[part].tobytes())
        for part, side in zip(parts, buffers["positive"], strict=True)
    ]


def _lift_command_entries(metadata: State) -> State:
    """The sections that `koil train` kept in the metadata of format 1, if it did."""
    encoding = metadata.get("feature_encoding")
    if not (isinstance(encoding, dict) and {"schema", "scaler"} <= encoding.keys()):
        return {}  # the user's own entry of that name, or none
    names = "feature_encoding", "command_line"
    return {name: metadata[name] for name in names if name in metadata}


_STATES_FROM_FORMAT_1: dict[str, Callable[[State], State]] = {
    "BayesianKOILClassifier": upgrade_bayesian_state,
    "MKLClassifier": _ensemble_from_format_1,
}


# From format 2 to 3

# Format 3's statuses, by label: none, 0 and 1.
_WAITING, _LEARNED = np.array([0, 2, 3]), np.array([6, 6, 7])
_ADJUSTABLE = {"C", "eta", "learning_rate", "loss", "n_neighbors"}
_ADJUSTABLE |= {"combine", "discount", "half_life"}


def _from_format_2(sections: State) -> State:
    if "stream" in sections:
        return _detector_from_format_2(sections)
    if "feature_encoding" in sections:
        return _trained_from_format_2(sections)
    return sections


def _trained_from_format_2(sections: State) -> State:
    """The first `koil train` saved a learner with its encoding. That is a Detector."""
    learner, encoding = sections["learner"], sections["feature_encoding"]
    run = sections.get("command_line") or {"version": 1}  # a merge left it out
    if run["version"] != 1:
        raise TooNewError(f"settings of version {run['version']!r}")
    schema, alerts = encoding["schema"], run.get("alerts") or {}
    classes, n_rows = schema["classes"], learner["state"]["n_rows"]
    labels = classes and {
        "classes": {
            "positives": [classes["positive"]],
            "negatives": [] if classes["negative"] is None else [classes["negative"]],
            "one_vs_rest": classes["one_vs_rest"],
            "blank_is_negative": classes["blank_is_negative"],
        },
        "seen": None,
    }
    return {
        "parameters": {
            "learner": {name: learner[name] for name in ("class", "parameters")},
            "false_positive_rate": alerts.get("false_positive_rate"),
            "alert_rate": alerts.get("alert_rate"),
        },
        "metadata": sections["metadata"],
        "learner": learner,
        "ranker": {"kind": "scaled", "state": {"fixed_scaling": encoding["scaler"]}},
        "encoding": {
            "schema": schema,
            "names": None if schema["kind"] == "libsvm" else [],
            "labels": labels,
            "weighing": {},
            "scales_columns": True,
            "is_bare_learner": False,
        },
        "stream": {
            **dict.fromkeys(["clock", "recent", "drift"]),
            "seed": 0,
            "n_rows": n_rows,
            "n_learned": n_rows,
            "n_named": 0,
            "mishaps": {},
            "cases": {},
            "told": np.empty((0, 3)),
            "threshold": alerts or None,
            "backlogs": [None, None],
        },
        "ledger": {"events": [[], np.empty((0, 8)), [], []], "taught": [0, 0]},
        "warm_up": None,
        "bookmarks": {name: run.get(name) for name in ("last_run", "unfinished")},
    }


def _detector_from_format_2(sections: State) -> State:
    """The waiting events were in the model's file, and now go to a ledger."""
    stream, encoding = sections["stream"], sections["encoding"]
    recipe, training = sections["settings"]["recipe"], sections["training"]
    parameters = sections["parameters"] | {"memory_size": recipe["memory_size"]}
    learner, warm_up = sections["learner"], sections["warm_up"]
    waiting, settled = stream["waiting"], stream["settled"]
    # Parameters that had been set since the last row were not yet in force.
    wanted = parameters["learner"]
    if isinstance(wanted, dict) and wanted["class"] == learner["class"]:
        adjusted = {k: v for k, v in wanted["parameters"].items() if k in _ADJUSTABLE}
        adjusted = learner["parameters"] | adjusted
        learner = learner | {"parameters": adjusted, "changed": True}
    told = waiting["told"] | settled["told"]
    # The ledger has the scores of the events that were settled.
    scores, y = stream["recent"]["scores"], stream["recent"]["y"]
    n_kept = max(len(y) - len(settled["id"]), 0)
    rows = stream["n_rows"] - len(waiting["id"]) - len(y) + np.arange(n_kept)
    n_negatives, n_positives = stream["pacer"]["taught"]
    if warm_up is not None:
        steps = [_step_from_format_2(n, *s) for n, s in enumerate(warm_up["steps"])]
        warm_up = warm_up | {
            "is_schema_open": encoding["is_open"],
            "steps": steps,
            "size": 0,
        }
    pace = {"stride": 43_200.0, "n_agreeing": stream["n_rows"], "rivals": [0, 0, 0]}
    return {
        "parameters": parameters,
        "metadata": sections["metadata"],
        "learner": learner,
        "ranker": sections["ranker"],
        "encoding": {
            **{key: encoding[key] for key in ("schema", "names", "labels", "weighing")},
            "scales_columns": recipe["scale"],
            "is_bare_learner": training["origin"] == "learner",
        },
        "stream": {
            **{key: stream[key] for key in ("n_rows", "threshold", "drift", "cases")},
            "seed": recipe["seed"],
            "n_learned": learner["state"]["n_rows"],
            "n_named": 0,
            "clock": stream["clock"] | pace,
            "backlogs": list(map(_backlog_from_format_2, stream["backlogs"])),
            "mishaps": stream["counts"],
            "recent": {
                "alerts": stream["recent"]["alerts"],
                "lessons": np.column_stack(
                    [rows, scores[:n_kept], y[:n_kept], np.nan * rows]
                ),
            },
            "told": np.array([[row, *told[row]] for row in told]).reshape(-1, 3),
        },
        "ledger": {
            "events": _events_from_format_2(waiting, settled),
            "taught": [n_negatives + n_positives, n_positives],
        },
        "warm_up": warm_up,
        "bookmarks": {name: training[name] for name in ("last_run", "unfinished")},
    }


def _backlog_from_format_2(rows: State | None) -> State | None:
    if rows is None:
        return None
    renamed = {"row": "rows", "weight": "weights", "id": "ids"}
    renamed |= {"score": "scores", "alert": "alerts", "trace": "traces"}
    added = {"entries": np.full(len(rows["y"]), -1), "times": np.nan * rows["due"]}
    return {renamed.get(name, name): part for name, part in rows.items()} | added


def _events_from_format_2(waiting: State, settled: State) -> list[object]:
    """IDs, facts, traces and statuses, by row. A settled event has no trace."""
    ids = [*waiting["id"], *settled["id"]]
    traces = [*waiting["traces"], *[np.empty(0)] * len(settled["id"])]
    facts = np.zeros((len(ids), 8))
    facts[:, 3] = 1.0  # the weight
    columns = {"row": 0, "time": 1, "score": 2, "alert": 4, "digest": 5}
    for name, column in columns.items():
        facts[:, column] = np.append(waiting[name], settled[name])
    statuses = np.append(_WAITING[waiting["y"] + 1], _LEARNED[settled["y"] + 1])
    order = np.argsort(facts[:, 0]).tolist()
    ids, traces = [ids[i] for i in order], [traces[i] for i in order]
    return [ids, facts[order], traces, statuses[order]]


def _step_from_format_2(number: int, kind: str, *parts: Matrix) -> list[object]:
    if kind == "replay":
        y, weights, ids, delay = parts
        return ["taught", y, weights, None if ids is None else ids.tolist(), delay]
    if kind == "observe":
        id = f"koil-{number}" if parts[0] is None else parts[0]
        return ["observed", [id], [], [], [], []]
    if kind == "label":
        ids, y = parts
        return ["observed", [], [0] * len(y), ids, y, [np.nan] * len(y)]
    return ["finished"]
