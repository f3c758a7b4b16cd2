"""The service's description in OpenAPI 3.1, from the types of its messages."""

from typing import Any

import msgspec

import koil
from koil._detector.pipeline import Pipeline
from koil._serve import messages
from koil._serve.messages import Complaint, Count, Judgement, Options, Receipt
from koil._serve.monitoring import COUNTERS, GAUGES

Json = dict[str, Any]

_POSTS: dict[str, tuple[str, type]] = {
    "events": (
        "Score events, and keep them for their labels. A retry counts once.",
        Judgement,
    ),
    "labels": ("Give events their labels.", Receipt),
    "score": ("Score records, and change nothing.", Judgement),
    "forget": ("Erase an entity, on disk too.", Count),
    "withdraw": ("Take back the labels of a faulty feed.", Count),
}
_REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The request is from a web page, or would change a read-only server.",
    408: "The request stalled.",
    409: "Another record waits under this ID.",
    413: f"Over {messages.MAX_BYTES:,} bytes, {messages.MAX_ITEMS:,} items or "
    f"{messages.MAX_EXPLAINED:,} with reasons.",
    422: "The model cannot read a field or a label, or a member is wrong.",
    507: "The disk cannot be written. Send the request again later.",
}
_PLACE = "#/components/schemas/{name}"


def describe(pipeline: Pipeline, *, has_token: bool) -> Json:
    health = {"$ref": _PLACE.format(name="Health")}
    text = {"description": "Prometheus's text format.", "content": {"text/plain": {}}}
    paths = {f"/{route}": _post(route) for route in _POSTS} | {
        "/health": _get(
            "health",
            "How the model and the server fare.",
            {
                "200": _json("All is well.", health),
                "503": _json("A file or a broker cannot be reached.", health),
            },
        ),
        "/metrics": _get("metrics", "The same, and timings.", {"200": text}),
    }
    description: Json = {
        "openapi": "3.1.0",
        "info": {"title": "koil", "version": koil.__version__},
        "paths": paths,
        "components": {"schemas": _schemas(pipeline)},
    }
    if has_token:
        bearer = {"type": "http", "scheme": "bearer"}
        description["components"]["securitySchemes"] = {"token": bearer}
        description["security"] = [{"token": []}]
    return description


def _schemas(pipeline: Pipeline) -> Json:
    kinds = [*messages.ITEMS.values(), Options, Judgement, Receipt, Count, Complaint]
    _, schemas = msgspec.json.schema_components(kinds, ref_template=_PLACE)
    schema, labelling = pipeline.schema, pipeline.labelling
    columns = {} if schema.is_sparse else schema.kinds
    schemas["Event"]["properties"]["record"] |= {
        "description": "Fields by name or, for LIBSVM, by place from 0. One that is "
        "absent or null is missing.",
        "properties": {name: {"description": kind} for name, kind in columns.items()},
    }
    if labelling is not None:
        schemas["Feedback"]["properties"]["label"]["examples"] = labelling.pair.tolist()
    figures = {
        name: {"type": ["number", "null"], "description": meaning}
        for name, meaning in (COUNTERS | GAUGES).items()
    }
    properties = figures | {
        "status": {"enum": ["ok", "failing"]},
        "fault": {"type": ["string", "null"]},
        "read_only": {"type": "boolean"},
        "moved": {"type": "object", "additionalProperties": {"type": "string"}},
    }
    return schemas | {"Health": {"type": "object", "properties": properties}}


def _post(route: str) -> Json:
    summary, kind = _POSTS[route]
    item, answer, parameters = _ref(messages.ITEMS[route]), _ref(kind), []
    if route in messages.TAKE_LISTS:
        item = {"oneOf": [item, _list(item)]}
        answer = {"oneOf": [answer, _list({"oneOf": [answer, _ref(Complaint)]})]}
        parameters = ["partial", "reasons"] if kind is Judgement else ["partial"]
    warning = {"description": "What was odd about it.", "schema": {"type": "string"}}
    answers = _json("An answer for each item.", answer)
    operation = {
        "operationId": route,
        "summary": summary,
        "parameters": [_parameter(name) for name in parameters],
        "requestBody": _json("Taken whole or not at all, unless partial.", item)
        | {"required": True},
        "responses": {"200": answers | {"headers": {"Koil-Warning": warning}}}
        | _refusals(*_REFUSALS),
    }
    return {"post": operation}


def _get(name: str, summary: str, responses: Json) -> Json:
    responses = responses | _refusals(401, 403)
    return {"get": {"operationId": name, "summary": summary, "responses": responses}}


def _parameter(name: str) -> Json:
    place = f"{_ref(Options)['$ref']}/properties/{name}"
    return {"name": name, "in": "query", "schema": {"$ref": place}}


def _refusals(*statuses: int) -> Json:
    return {str(code): _json(_REFUSALS[code], _ref(Complaint)) for code in statuses}


def _json(description: str, schema: Json) -> Json:
    content = {"application/json": {"schema": schema}}
    return {"description": description, "content": content}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items, "maxItems": messages.MAX_ITEMS}


def _ref(kind: type) -> Json:
    return {"$ref": _PLACE.format(name=kind.__name__)}
