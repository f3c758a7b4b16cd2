"""The routes."""

import json
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from koil._serve.answers import answer
from koil._serve.follower import Follower
from koil._serve.guard import Guard
from koil._serve.keeper import Keeper
from koil._serve.messages import MAX_BYTES, Refusal, count_reasons, read_message
from koil._serve.metrics import Metrics, health
from koil._serve.openapi import describe

Headers = Mapping[bytes, bytes]
Handler = Callable[[Request, Headers], Awaitable[Response]]

_LONGEST_WARNING = 400
_WORDS = {"true": True, "false": False}


def make_app(model: Keeper | Follower, guard: Guard) -> Starlette:
    metrics = Metrics(model)

    async def post(name: str, request: Request, headers: Headers) -> Response:
        body = await _read_body(request, headers)
        message = read_message(name, body, _reasons_in_query(request, name))
        if name != "score":
            content, warnings = await model.submit(message)
        else:
            try:
                content = answer(model.detector, message)
            finally:
                warnings = model.notices.take()
        response = _json(content)
        # In a header, so that a retry's body is that of the first answer.
        for text in warnings:
            line = text[:_LONGEST_WARNING].encode("unicode_escape")
            response.raw_headers.append((b"koil-warning", line.strip()))
        return response

    async def get_health(request: Request, headers: Headers) -> Response:
        return _json(health(model), 200 if model.fault is None else 503)

    async def get_metrics(request: Request, headers: Headers) -> Response:
        return Response(metrics.render(), media_type=CONTENT_TYPE_LATEST)

    async def get_description(request: Request, headers: Headers) -> Response:
        return _json(describe(model.detector, has_token=bool(guard.token)))

    def route(method: str, path: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            start, headers = time.perf_counter(), dict(request.scope["headers"])
            try:
                guard.check(headers)
                response = await handler(request, headers)
            except Refusal as refusal:
                response = _refuse(refusal)
            except Exception as error:
                fault = f"{method} {path} failed. {type(error).__name__}: {error}"
                model.notices.tell(fault, error)
                response = _refuse(Refusal(500, fault))
            seconds = time.perf_counter() - start
            metrics.durations(path, response.status_code).observe(seconds)
            return response

        return Route(path, endpoint, methods=[method])

    routes = [
        route("POST", "/events", partial(post, "events")),
        route("POST", "/labels", partial(post, "labels")),
        route("POST", "/score", partial(post, "score")),
        route("GET", "/health", get_health),
        route("GET", "/metrics", get_metrics),
        route("GET", "/openapi.json", get_description),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _no_such_route})


async def _read_body(request: Request, headers: Headers) -> bytes:
    """Stop at the limit, and read nothing if the body is declared to be over it."""
    size, chunks = 0, []
    declared = int(headers.get(b"content-length", 0))
    while declared <= MAX_BYTES:
        part = await request.receive()
        if part["type"] == "http.disconnect":
            raise Refusal(400, "The body was cut short.")
        chunks.append(part.get("body", b""))
        if (size := size + len(chunks[-1])) > MAX_BYTES:
            break
        if not part.get("more_body"):
            return b"".join(chunks)
    raise Refusal(413, f"A body may have {MAX_BYTES:,} bytes at most.")


def _reasons_in_query(request: Request, route: str) -> int:
    if route == "labels" or not request.scope["query_string"]:
        return 0
    text, *others = request.query_params.getlist("reasons") or ["0"]
    if others:
        raise Refusal(422, "'reasons' is given more than once.", "reasons")
    is_count = text.isascii() and text.isdigit() and len(text) < 10
    return count_reasons(int(text) if is_count else _WORDS.get(text.lower()))


def _plain(value: Any) -> Any:
    """A model made in Python may name its cases by anything."""
    return value.item() if isinstance(value, np.generic) else str(value)


_encode = json.JSONEncoder(
    allow_nan=False, check_circular=False, separators=(",", ":"), default=_plain
).encode


def _json(content: Any, status: int = 200) -> Response:
    return Response(_encode(content) + "\n", status, media_type="application/json")


def _refuse(refusal: Refusal) -> Response:
    response = _json(refusal.to_json(), refusal.status)
    if refusal.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _no_such_route(request: Request, error: Any) -> Response:
    text = f"{error.detail}. GET /openapi.json describes the routes."
    response = _refuse(Refusal(error.status_code, text))
    response.headers.update(error.headers or {})
    return response
