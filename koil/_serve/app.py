"""The routes.

Scoring an event costs little more than Starlette's request, response and error
middleware do, so the endpoints are plain ASGI under its router.
"""

import json
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.datastructures import QueryParams
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from koil._serve.answers import answer
from koil._serve.follower import Follower
from koil._serve.guard import Guard
from koil._serve.keeper import Keeper
from koil._serve.messages import MAX_BYTES, Refusal, count_reasons, read_message
from koil._serve.metrics import Metrics, health
from koil._serve.notices import Notices
from koil._serve.openapi import describe

_LONGEST_WARNING = 400
_WORDS = {"true": True, "false": False}


class Response(NamedTuple):
    status: int
    body: bytes
    headers: list[tuple[bytes, bytes]]


Headers = Mapping[bytes, bytes]
Handler = Callable[[Scope, Headers, Receive], Awaitable[Response]]


def make_app(model: Keeper | Follower, guard: Guard) -> Router:
    metrics = Metrics(model)

    async def post(
        name: str, scope: Scope, headers: Headers, receive: Receive
    ) -> Response:
        body, query = await _read_body(headers, receive), scope["query_string"]
        n_reasons = _reasons_in(query) if query and name != "labels" else 0
        message = read_message(name, body, n_reasons)
        if name != "score":
            content, warnings = await model.submit(message)
        else:
            try:
                content = answer(model.detector, message)
            finally:
                warnings = model.notices.take()
        return _json(content, 200, warnings)

    async def get_health(*_: object) -> Response:
        return _json(health(model), 200 if model.fault is None else 503)

    async def get_metrics(*_: object) -> Response:
        kind = b"content-type", CONTENT_TYPE_LATEST.encode()
        return Response(200, metrics.render(), [kind])

    async def get_description(*_: object) -> Response:
        return _json(describe(model.detector, has_token=bool(guard.token)))

    async def get_nothing(*_: object) -> Response:
        raise Refusal(404, "There is no such route. GET /openapi.json lists them.")

    endpoint = partial(Endpoint, guard, metrics, model.notices)
    handlers: list[tuple[str, str, Handler]] = [
        ("POST", "/events", partial(post, "events")),
        ("POST", "/labels", partial(post, "labels")),
        ("POST", "/score", partial(post, "score")),
        ("GET", "/health", get_health),
        ("GET", "/metrics", get_metrics),
        ("GET", "/openapi.json", get_description),
    ]
    return Router(
        [Route(path, endpoint(path, f), methods=[verb]) for verb, path, f in handlers],
        default=endpoint("other", get_nothing),
        redirect_slashes=False,
    )


@dataclass
class Endpoint:
    """Guards a handler, times it, and words its failures."""

    guard: Guard
    metrics: Metrics
    notices: Notices
    path: str
    handler: Handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, asked = time.perf_counter(), dict(scope["headers"])
        try:
            self.guard.check(asked)
            status, body, headers = await self.handler(scope, asked, receive)
        except Refusal as refusal:
            status, body, headers = _json(refusal.to_json(), refusal.status)
            if status == 401:
                headers.append((b"www-authenticate", b"Bearer"))
        except Exception as error:
            fault = f"{self.path} failed. {type(error).__name__}: {error}"
            self.notices.tell(fault, error)
            status, body, headers = _json(Refusal(500, fault).to_json(), 500)
        self.metrics.durations(self.path, status).observe(time.perf_counter() - start)
        headers.append((b"content-length", b"%d" % len(body)))
        await send(
            {"type": "http.response.start", "status": status, "headers": headers}
        )
        await send({"type": "http.response.body", "body": body})


async def _read_body(headers: Headers, receive: Receive) -> bytes:
    """Stop at the limit, and read nothing if the body is declared to be over it."""
    size, chunks = 0, []
    declared = int(headers.get(b"content-length", 0))
    while declared <= MAX_BYTES:
        part = await receive()
        if part["type"] == "http.disconnect":
            raise Refusal(400, "The body was cut short.")
        chunks.append(chunk := part.get("body", b""))
        if (size := size + len(chunk)) > MAX_BYTES:
            break
        if not part.get("more_body"):
            return b"".join(chunks)
    raise Refusal(413, f"A body may have {MAX_BYTES:,} bytes at most.")


def _reasons_in(query: bytes) -> int:
    text, *others = QueryParams(query).getlist("reasons") or ["0"]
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


def _json(content: Any, status: int = 200, warnings: Sequence[str] = ()) -> Response:
    """Warnings go in a header, so that a retry's body is that of the first answer."""
    headers = [(b"content-type", b"application/json")]
    for text in warnings:
        line = text[:_LONGEST_WARNING].encode("unicode_escape").strip()
        headers.append((b"koil-warning", line))
    return Response(status, f"{_encode(content)}\n".encode(), headers)
