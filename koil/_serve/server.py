"""Listening, and running a served model's event loop until asked to stop."""

import asyncio
import gc
import socket
import sys
import time
from collections.abc import Callable, Coroutine, Sequence
from functools import partial

from koil._serve.connection import Application, Connection
from koil._serve.guard import TOKEN_VARIABLE, Guard, is_loopback
from koil._serve.monitoring import Served

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

_BACKLOG = 2048
_SECONDS_A_TICK = 0.1
_SECONDS_TO_FINISH = 3  # for the requests under way at a stop

Address = tuple[socket.AddressFamily, tuple[object, ...]]


def find_address(host: str, port: int, guard: Guard) -> Address:
    """The family and the address to listen on, if the guard is enough for it."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ValueError(f"Cannot listen on {host!r}: {error}.") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not guard.token and not is_loopback(str(address[0])):
        raise ValueError(
            f"Other machines could reach {host}, and teach the model. Set "
            f"{TOKEN_VARIABLE} to a secret, which callers then send as a bearer token."
        )
    return family, address


def listen(family: socket.AddressFamily, address: tuple[object, ...]) -> socket.socket:
    listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_until_stopped(
    model: Served,
    app: Application,
    listener: socket.socket | None,
    should_stop: Callable[[], bool],
    jobs: Sequence[Callable[[], Coroutine[None, None, None]]] = (),
) -> None:
    """Answer on `listener`, tend the model, and run endless `jobs` beside them."""
    connections: set[Connection] = set()

    async def tick() -> None:
        await model.tend()
        await asyncio.sleep(_SECONDS_A_TICK)
        now = time.monotonic()
        for connection in list(connections):
            connection.check_time(now)

    async def run() -> None:
        server = listener and await asyncio.get_running_loop().create_server(
            partial(Connection, app, connections), sock=listener, backlog=_BACKLOG
        )
        tasks = [asyncio.create_task(job()) for job in jobs]
        while not should_stop() and not any(task.done() for task in tasks):
            await tick()
        if server:
            server.close()
        # A job that failed may have left the model halfway through a batch. Then only
        # the journal is right, and nothing more must be saved.
        for task in tasks:
            if not task.cancel():
                task.result()
        end = time.monotonic() + _SECONDS_TO_FINISH
        while time.monotonic() < end and any(each.is_busy for each in connections):
            await tick()
        for connection in list(connections):
            connection.close()

    # Else the collector keeps looking through the libraries, and the requests in hand.
    gc.freeze()
    gc.set_threshold(20_000)
    # Each write to a socket lets a saving thread have the interpreter for this long.
    sys.setswitchinterval(0.0005)
    with (
        model.notices.catching(),
        asyncio.Runner(loop_factory=new_event_loop) as runner,
    ):
        runner.run(run())
