"""The service's description in OpenAPI 3.1."""

from typing import Any

import koil
from koil._detector.detector import Detector
from koil._detector.events import Outcome
from koil._detector.recipe import is_sparse
from koil._serve import messages
from koil._serve.metrics import COUNTERS, GAUGES

Schema = dict[str, Any]

_NUMBER = {"type": "number"}
_TEXT = {"type": "string"}
_NAME = {"minLength": 1, "maxLength": messages.MAX_NAME}
_ID = {"type": ["string", "integer"], "description": '17 and "17" are one.', **_NAME}
_LABEL = {"type": ["string", "number", "boolean"], **_NAME}
_REASONS = {
    "description": "How many columns to name, by their part in the score; true is "
    f"{messages.USUAL_REASONS}. A retried event's reasons are worked out anew.",
    "anyOf": [
        {"type": "integer", "minimum": 0, "maximum": messages.MAX_REASONS},
        {"type": "boolean"},
    ],
}
_REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The request is from a web page, or would change a read-only server.",
    409: "Another record waits under this ID.",
    413: f"Over {messages.MAX_BYTES:,} bytes, {messages.MAX_ITEMS:,} items or "
    f"{messages.MAX_EXPLAINED:,} with reasons.",
    422: "The model cannot read a field or a label, or a member is wrong.",
    507: "The journal cannot be written. Send the request again later.",
}


def describe(detector: Detector, *, has_token: bool) -> Schema:
    text = {"description": "Prometheus's text format.", "content": {"text/plain": {}}}
    paths = {
        "/events": _post(
            "events",
            "Score events, and keep them until their labels come. A retry counts once.",
            "Verdict",
            [409, 507],
        ),
        "/labels": _post("labels", "Give events their labels.", "Outcome", [507]),
        "/score": _post("score", "Score records, and change nothing.", "Verdict", []),
        "/health": _get(
            "health",
            "How the model and the server fare.",
            {
                "200": _json("All is well.", _ref("Health")),
                "503": _json("A file cannot be written or read.", _ref("Health")),
            },
        ),
        "/metrics": _get("metrics", "The same, and timings.", {"200": text}),
    }
    description: Schema = {
        "openapi": "3.1.0",
        "info": {"title": "koil", "version": koil.__version__},
        "paths": paths,
        "components": {"schemas": _schemas(detector)},
    }
    if has_token:
        bearer = {"type": "http", "scheme": "bearer"}
        description["components"]["securitySchemes"] = {"token": bearer}
        description["security"] = [{"token": []}]
    return description


def _schemas(detector: Detector) -> dict[str, Schema]:
    is_named = not is_sparse(detector._fitted().engine.schema)
    kinds = detector.columns_ if is_named else {}
    members = {
        "id": _ID,
        "record": _ref("Record"),
        "label": _LABEL | {"examples": detector.classes_.tolist()},
        "reasons": _REASONS,
    }
    items = {
        f"{route.title()}Item": {
            "type": "object",
            "properties": {name: members[name] for name in sorted(allowed)},
            "required": sorted(required),
            "additionalProperties": False,
        }
        for route, (required, allowed) in messages.MEMBERS.items()
    }
    verdict = _object(
        score=_NUMBER | {"description": "Higher for the positive label."},
        probability=_or_null("number"),
        alert={"type": "boolean"},
    )
    verdict["properties"] |= {
        "baseline": _NUMBER,
        "reasons": _list(_object(column=_TEXT, value={}, contribution=_NUMBER)),
        "similar": _list(_object(id={}, label={}, similarity=_NUMBER)),
    }
    figures = {
        name: _or_null("number") | {"description": meaning}
        for name, meaning in (COUNTERS | GAUGES).items()
    }
    return items | {
        "Record": {
            "type": "object",
            "description": "Fields by name or, for LIBSVM, by place from 0. One that "
            "is absent or null is missing.",
            "properties": {name: {"description": kind} for name, kind in kinds.items()},
        },
        "Verdict": verdict,
        "Outcome": _object(id=_ID, outcome=_TEXT | {"enum": list(Outcome)}),
        "Refusal": _object(
            error=_TEXT, field=_or_null("string"), index=_or_null("integer")
        ),
        "Health": _object(
            status=_TEXT | {"enum": ["ok", "failing"]},
            fault=_or_null("string"),
            read_only={"type": "boolean"},
            moved={"type": "object", "additionalProperties": _TEXT},
            **figures,
        ),
    }


def _post(route: str, summary: str, answer: str, statuses: list[int]) -> Schema:
    answers = _json("An answer for each item.", _one_or_many(answer))
    warning = {"description": "What was odd about the request.", "schema": _TEXT}
    body = _json(
        "A list is taken whole or not at all.", _one_or_many(f"{route.title()}Item")
    )
    operation: Schema = {
        "operationId": route,
        "summary": summary,
        "requestBody": body | {"required": True},
        "responses": {"200": answers | {"headers": {"Koil-Warning": warning}}}
        | _refusals([400, 413, 422, *statuses]),
    }
    if answer == "Verdict":
        reasons = {"name": "reasons", "in": "query", "schema": _REASONS}
        operation["parameters"] = [reasons]
    return {"post": operation}


def _get(name: str, summary: str, responses: Schema) -> Schema:
    responses = responses | _refusals([])
    return {"get": {"operationId": name, "summary": summary, "responses": responses}}


def _refusals(statuses: list[int]) -> Schema:
    return {
        str(status): _json(_REFUSALS[status], _ref("Refusal"))
        for status in sorted([401, 403, *statuses])
    }


def _json(description: str, schema: Schema) -> Schema:
    content = {"application/json": {"schema": schema}}
    return {"description": description, "content": content}


def _one_or_many(name: str) -> Schema:
    return {"oneOf": [_ref(name), _list(_ref(name)) | {"maxItems": messages.MAX_ITEMS}]}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _or_null(kind: str) -> Schema:
    return {"type": [kind, "null"]}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}
