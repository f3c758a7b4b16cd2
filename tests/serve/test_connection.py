"""HTTP as clients really speak it, byte by byte."""

import json
import re
import shutil
import socket
import time
from contextlib import suppress

import pytest

from koil._serve import connection
from tests.serve.servers import Server, event, label

pytestmark = pytest.mark.xdist_group("serve")

HEALTH = b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n"


def lose_patience():
    connection.SECONDS_OF_SILENCE, connection.SECONDS_OF_REQUEST = 1.0, 3.0


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    model = shutil.copy(trained, tmp_path_factory.mktemp("shared"))
    server = Server(model, prepare=lose_patience)
    yield server
    server.kill()


@pytest.fixture
def caller(server):
    address = "127.0.0.1", int(server.url.rpartition(":")[2])
    with socket.create_connection(address, 60) as caller:
        yield caller


def post(path, content, headers=""):
    body = json.dumps(content)
    head = f"POST {path} HTTP/1.1\r\n{headers}Content-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def hear(caller):
    """All that the server says before it hangs up."""
    heard = b""
    with suppress(ConnectionError):
        while part := caller.recv(2**16):
            heard += part
    return heard


def statuses(heard):
    return [int(code) for code in re.findall(rb"HTTP/1\.1 (\d+) ", heard)]


def test_calls_sent_without_waiting_are_answered_in_order(caller):
    calls = [
        post("/events", event(0)),
        post("/nowhere", event(0)),
        post("/labels", label(0)),
        b"HEAD /metrics HTTP/1.1\r\n\r\n",
        post("/events", {}),
    ]
    caller.sendall(b"".join(calls * 40) + HEALTH)
    heard = hear(caller)
    assert statuses(heard) == [200, 404, 200, 200, 422] * 40 + [200]
    assert b'unknown"}' not in heard
    assert b"koil_observed" not in heard


def test_a_caller_that_reads_late_gets_every_answer(caller):
    caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    caller.sendall(b"GET /openapi.json HTTP/1.1\r\n\r\n" * 400 + HEALTH)
    time.sleep(1.5)
    assert statuses(hear(caller)) == [200] * 401


def test_a_call_may_come_in_any_pieces(server, caller):
    caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    call = post("http://localhost/score?reasons=1", event(1))
    for start in range(0, len(call), 7):
        caller.sendall(call[start : start + 7])
        time.sleep(0.001)
    caller.shutdown(socket.SHUT_WR)
    body = hear(caller).partition(b"\r\n\r\n")[2]
    assert json.loads(body) == server.post("/score?reasons=1", event(1))


def test_an_offer_of_http_2_is_declined_and_the_body_read(caller):
    offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n"
    caller.sendall(post("/score", event(1), offer) * 2 + HEALTH)
    assert statuses(hear(caller)) == [200] * 3


def test_a_caller_that_asks_first_is_told_to_go_on(caller):
    head, _, body = post("/score", event(1), "Expect: 100-continue\r\n").partition(b"{")
    caller.sendall(head)
    assert statuses(caller.recv(100)) == [100]
    caller.sendall(b"{" + body + HEALTH)
    assert statuses(hear(caller)) == [200, 200]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (b"GET /health HTTP/1.0\r\n\r\n", [200]),
        (b"POST /score HTTP/1.1\r\nContent-Len", [408]),
        (post("/score", event(1))[:-1], [408]),
        (post("/nowhere", event(1))[:-1], [404]),
        (post("/nowhere", {}, "Expect: 100-continue\r\n"), [404]),
        (post("/events", event(2)) + b"hello\r\n", [200, 400]),
        (post("/score", {}, "Content-Length: 1\r\n"), [400]),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", [400]),
        (HEALTH.replace(b"\r\n", b"\r\nA: %b\r\n" % (b"a" * 500_000), 1), [200]),
        (b"GET /health HTTP/1.1\r\nA: " + b"a" * 2**20, [431]),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_it_answers_and_hangs_up(server, caller, sent, expected):
    with suppress(ConnectionError):
        caller.sendall(sent)
    assert statuses(hear(caller)) == expected
    assert "Traceback" not in server.log


def test_a_body_that_trickles_times_out(caller):
    caller.sendall(b"POST /score HTTP/1.1\r\nContent-Length: 999\r\n\r\n")
    caller.settimeout(0.2)
    for _ in range(300):
        with suppress(TimeoutError):
            assert statuses(caller.recv(100)) == [408]
            return
        caller.sendall(b" ")
    pytest.fail("it is still waiting")


def test_an_event_counts_though_its_caller_has_left(server, caller):
    observed = server.health()["observed"]
    caller.sendall(post("/events", event(3)))
    caller.close()
    server.post("/events", event(3))
    assert server.health()["observed"] == observed + 1
