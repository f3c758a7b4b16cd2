"""One caller's connection. llhttp parses it, and its calls are answered in turn.

An ASGI server's task, timers and two writes for each request would cost twice as much
as scoring its event, so the application is called straight from the parser.
"""

import asyncio
import time
from collections import deque
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import Protocol, cast

import httptools

from koil._serve.messages import MAX_BYTES, Refusal

# A request may pause for the first, and take the second in all.
SECONDS_OF_SILENCE, SECONDS_OF_REQUEST = 10.0, 60.0
_SECONDS_IDLE = 75.0  # longer than proxies keep an idle connection
MAX_HEAD = 2**19
# A body that is too long is read on, so that its sender gets to read the refusal.
_MOST_READ = 16 * MAX_BYTES


class Call:
    """A request, which is complete unless it has a `refusal`. Answer it once."""

    method = path = query = body = b""
    refusal: Refusal | None = None
    is_last = False

    def __init__(self, connection: "Connection") -> None:
        self.answer = connection.answer
        self.headers: dict[bytes, bytes] = {}
        self.start = time.monotonic()


class Application(Protocol):
    def screen(self, call: Call) -> None:
        """Raise a `Refusal` if the head is enough to turn it away."""

    def handle(self, call: Call) -> None:
        """Answer it, now or later."""


class Connection(asyncio.Protocol):
    """It is in `everyone` while it is open. Call `check_time` every so often."""

    def __init__(self, app: Application, everyone: set["Connection"]) -> None:
        self._app, self._everyone = app, everyone
        self._parser = httptools.HttpRequestParser(self)
        self._coming: Call | None = None
        self._chunks: list[bytes] = []
        self._n_read = self._n_body_bytes = 0
        self._calls: deque[Call] = deque()  # the first is being handled, unless held
        self._is_held = self._is_congested = False
        self._last_heard = time.monotonic()

    @property
    def is_busy(self) -> bool:
        return bool(self._calls or self._coming or self._is_congested)

    def answer(self, status: int, headers: bytes, body: bytes) -> None:
        """Each line of `headers` ends in CRLF."""
        call, transport = self._calls.popleft(), self._transport
        call.body = b""  # an idle connection keeps its last call
        if transport.is_closing():
            return
        if call.is_last:
            headers += b"connection: close\r\n"
        start = _start_of(status, int(time.time()))
        content = b"" if call.method == b"HEAD" else body
        transport.write(
            b"%b%bcontent-length: %d\r\n\r\n%b" % (start, headers, len(body), content)
        )
        self._last_heard = time.monotonic()
        if call.is_last:
            self.close()
        elif self._calls:
            self._is_held = True
            asyncio.get_running_loop().call_soon(self._go_on)

    def check_time(self, now: float) -> None:
        silence, call = now - self._last_heard, self._coming
        if self._is_congested or self._transport.is_closing():
            if silence > SECONDS_OF_REQUEST:  # the caller does not read
                self._transport.abort()
        elif self._calls:
            return
        elif call is None:
            if silence > _SECONDS_IDLE:
                self.close()
        elif silence > SECONDS_OF_SILENCE or now - call.start > SECONDS_OF_REQUEST:
            self._give_up(Refusal(408, "The request stalled."))

    def close(self) -> None:
        self._transport.close()

    # What the event loop calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._everyone.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._everyone.discard(self)
        self._chunks = []
        del self._parser  # which refers back to this

    def data_received(self, data: bytes) -> None:
        self._last_heard = time.monotonic()
        self._n_read += len(data)
        while data:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade(data[upgrade.args[0] :])
            except httptools.HttpParserError:
                self._give_up(Refusal(400, "The request is not valid HTTP/1.1."))
                return
        call = self._coming
        if call and self._n_read > (_MOST_READ if call.method else MAX_HEAD):
            self._give_up(Refusal(431, "The request is too long."))

    def eof_received(self) -> bool:
        """A caller that has no more to say may still be listening."""
        if self._calls:
            self._calls[-1].is_last = True
        return bool(self._calls)

    def pause_writing(self) -> None:
        self._is_congested = True

    def resume_writing(self) -> None:
        self._is_congested = False
        self._go_on()

    # What the parser calls

    def on_message_begin(self) -> None:
        self._call = self._coming = Call(self)
        self._n_read = self._n_body_bytes = 0

    def on_url(self, url: bytes) -> None:
        self._call.path += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._call.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        call, parser = self._call, self._parser
        if parser.should_upgrade():
            return
        call.method, url = parser.get_method(), httptools.parse_url(call.path)
        call.path, call.query = url.path or b"/", url.query or b""
        call.is_last = (
            not parser.should_keep_alive() or parser.get_http_version() == "1.0"
        )
        is_asking = call.headers.get(b"expect", b"").lower() == b"100-continue"
        try:
            self._app.screen(call)
            _check_size(int(call.headers.get(b"content-length", 0)))
        except Refusal as refusal:
            call.is_last |= is_asking  # its body may or may not follow
            self._refuse(refusal)
        else:
            if is_asking and not self._calls:
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, chunk: bytes) -> None:
        if self._call.refusal is None:
            self._chunks.append(chunk)
            self._n_body_bytes += len(chunk)
            try:
                _check_size(self._n_body_bytes)
            except Refusal as refusal:
                self._refuse(refusal)

    def on_message_complete(self) -> None:
        call, self._coming = self._call, None
        if call.method and call.refusal is None:
            call.body, self._chunks = b"".join(self._chunks), []
            self._enter(call)

    def _decline_upgrade(self, rest: bytes) -> bytes:
        """Java and `curl --http2` offer HTTP/2, and the parser stops before the body.

        Returns the request without its offer, for a new parser to read.
        """
        call, method = self._call, self._parser.get_method()
        if call.headers.pop(b"upgrade", None) is None:  # it is a CONNECT
            self._give_up(Refusal(400, "This server is no proxy."))
            return b""
        lines = [b"%b %b HTTP/1.1" % (method, call.path)]
        lines += [b"%b: %b" % header for header in call.headers.items()]
        self._parser = httptools.HttpRequestParser(self)
        return b"\r\n".join([*lines, b"", rest])

    def _refuse(self, refusal: Refusal) -> None:
        self._call.refusal, self._chunks = refusal, []
        self._enter(self._call)

    def _give_up(self, refusal: Refusal) -> None:
        """Read no more. Answer the calls so far, refuse this one, and hang up."""
        call, self._coming = self._coming or Call(self), None
        self._transport.pause_reading()
        if call.refusal is None:
            self._call, call.is_last = call, True
            self._refuse(refusal)
        elif not self.eof_received():
            self.close()

    def _enter(self, call: Call) -> None:
        if self._transport.is_closing():
            return
        self._calls.append(call)
        if len(self._calls) > 1:
            self._transport.pause_reading()
        elif self._is_congested:
            self._is_held = True
            self._transport.pause_reading()
        else:
            self._app.handle(call)

    def _go_on(self) -> None:
        """Handle the next of several calls that were sent without waiting."""
        if not self._is_held or self._is_congested or self._transport.is_closing():
            return
        self._is_held = False
        if len(self._calls) == 1 and not self._calls[0].is_last:
            self._transport.resume_reading()
        self._app.handle(self._calls[0])


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise Refusal(413, f"A body may have {MAX_BYTES:,} bytes at most.")


@lru_cache(maxsize=16)
def _start_of(status: int, second: int) -> bytes:
    date = formatdate(second, usegmt=True)
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ndate: {date}\r\n".encode()
