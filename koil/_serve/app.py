"""The routes."""

import time
from collections.abc import Sequence
from functools import lru_cache, partial
from urllib.parse import parse_qsl

from prometheus_client import CONTENT_TYPE_LATEST

from koil._serve.answers import answer
from koil._serve.connection import Call
from koil._serve.guard import Guard
from koil._serve.keeper import Keeper, Reply
from koil._serve.messages import (
    ITEMS,
    Options,
    Refusal,
    encode,
    read_options,
    read_request,
)
from koil._serve.monitoring import Feed, Monitor, Served
from koil._serve.openapi import describe

_LONGEST_WARNING = 400
_POSTS = {f"/{route}".encode(): route for route in ITEMS}
_METHODS = {
    **dict.fromkeys(_POSTS, (b"POST",)),
    **dict.fromkeys([b"/health", b"/metrics", b"/openapi.json"], (b"GET", b"HEAD")),
}
_JSON = b"content-type: application/json\r\n"
_METRICS = f"content-type: {CONTENT_TYPE_LATEST}\r\n".encode()


class App:
    def __init__(self, model: Served, guard: Guard, feed: Feed | None = None) -> None:
        self._model, self._guard, self._monitor = model, guard, Monitor(model, feed)

    def screen(self, call: Call) -> None:
        self._guard.check(call.headers)
        if call.path not in _METHODS:
            raise Refusal(404, "There is no such route. GET /openapi.json lists them.")
        if call.method not in _METHODS[call.path]:
            raise Refusal(405, f"Use {_METHODS[call.path][0].decode()}.")

    def handle(self, call: Call) -> None:
        try:
            if call.refusal is not None:
                self._fail(call, call.refusal)
            elif call.method == b"POST":
                self._post(call)
            else:
                self._get(call)
        except Exception as error:
            self._fail(call, error)

    def _post(self, call: Call) -> None:
        model, route, options = self._model, _POSTS[call.path], _read_query(call.query)
        request = read_request(
            route, call.body, reasons=options.reasons, is_partial=options.partial
        )
        if route == "score":
            try:
                content = answer(model.pipeline, request)
            finally:
                warnings = model.notices.take()
            self._send_json(call, 200, content, warnings)
        elif isinstance(model, Keeper):
            model.submit(request, call.body, partial(self._reply, call))
        else:
            raise Refusal(
                403, "This server is read-only: it answers POST /score alone."
            )

    def _get(self, call: Call) -> None:
        if call.path == b"/metrics":
            self._send(call, 200, _METRICS, self._monitor.metrics())
        elif call.path == b"/health":
            health = self._monitor.health()
            self._send_json(call, 200 if health["fault"] is None else 503, health)
        else:
            content = describe(self._model.pipeline, has_token=bool(self._guard.token))
            self._send_json(call, 200, content)

    def _reply(self, call: Call, reply: Reply) -> None:
        if isinstance(reply, Exception):
            self._fail(call, reply)
            return
        try:
            self._send_json(call, 200, *reply)
        except Exception as error:
            self._fail(call, error)

    def _fail(self, call: Call, error: Exception) -> None:
        if not isinstance(error, Refusal):
            fault = f"{call.path.decode()} failed. {type(error).__name__}: {error}"
            self._model.notices.tell(fault, error)
            error = Refusal(507 if isinstance(error, OSError) else 500, fault)
        status, headers = error.complaint.status, _JSON
        if status == 401:
            headers += b"www-authenticate: Bearer\r\n"
        elif status == 405:
            headers += b"allow: %b\r\n" % b", ".join(_METHODS[call.path])
        self._send(call, status, headers, encode(error.complaint) + b"\n")

    def _send_json(
        self, call: Call, status: int, content: object, warnings: Sequence[str] = ()
    ) -> None:
        """Warnings go in a header, so that a retry's body is the first answer's."""
        headers = _JSON
        for text in warnings:
            line = text[:_LONGEST_WARNING].encode("unicode_escape").strip()
            headers += b"koil-warning: %b\r\n" % line
        self._send(call, status, headers, encode(content) + b"\n")

    def _send(self, call: Call, status: int, headers: bytes, body: bytes) -> None:
        path = call.path.decode() if call.path in _METHODS else "other"
        self._monitor.durations(path, status).observe(time.monotonic() - call.start)
        call.answer(status, headers, body)


@lru_cache(maxsize=16)
def _read_query(query: bytes) -> Options:
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
    names = [name for name, _ in pairs]
    for name in Options.__struct_fields__:
        if names.count(name) > 1:
            raise Refusal(422, f"{name!r} is given more than once.", name)
    return read_options(dict(pairs))
