"""Listening, and running the routes on uvicorn until asked to stop."""

import asyncio
import gc
import socket
from collections.abc import Callable
from typing import Any

import uvicorn

from koil._serve.app import make_app
from koil._serve.follower import Follower
from koil._serve.guard import TOKEN_VARIABLE, Guard, is_loopback
from koil._serve.keeper import Keeper

_SECONDS_A_TICK = 0.1
_SECONDS_TO_FINISH = 3  # for the requests under way at a stop


def find_address(host: str, port: int, guard: Guard) -> tuple[Any, Any]:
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


def listen(family: Any, address: Any) -> socket.socket:
    listener = socket.create_server(address, family=family, backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def configure(app: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than proxies keep an idle connection
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )


def run_server(
    model: Keeper | Follower,
    listener: socket.socket,
    guard: Guard,
    should_stop: Callable[[], bool],
) -> None:
    server = uvicorn.Server(configure(make_app(model, guard)))

    async def serve_and_tend() -> None:
        serving = asyncio.create_task(server.serve([listener]))
        while not serving.done():
            server.should_exit |= should_stop()
            await model.tend()
            await asyncio.wait([serving], timeout=_SECONDS_A_TICK)
        await serving

    # Else the collector keeps looking through the libraries, and the requests in hand.
    gc.freeze()
    gc.set_threshold(20_000)
    loop_factory = server.config.get_loop_factory()
    with model.notices.catching(), asyncio.Runner(loop_factory=loop_factory) as runner:
        runner.run(serve_and_tend())
