"""`koil serve` under wrk on loopback, against an empty route.

python -m benchmarks.serve [--seconds 6] [--waiting 1000000] [--write]

The empty route is a `Starlette` application with one POST route, which returns an empty
`Response` and does not read the body. It runs on uvicorn with httptools and uvloop,
with no log, lifespan or proxy headers, and gets the same requests. koil has the same
parser and loop but neither framework, so an empty answer from its own `Connection` is
measured too.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import uvicorn
import uvloop
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.report import machine, table, write_section
from koil import Detector
from koil._serve.connection import Call, Connection
from koil._serve.guard import Guard
from koil._serve.server import find_address, listen, url_of
from koil.datasets import payment_stream

CONNECTIONS = 32
ROWS = 20_000
OFTEN = "--checkpoint-every", "2"

# Every event has a new ID, and time goes on. If asked, each request for an event is
# followed by one for the label of the event 1,000 before it.
SCRIPT = """
local records, labels, n, with_labels, label_is_next, first, time = {}, {}
function init(args)
  for line in io.lines(args[1]) do
    labels[#labels + 1], records[#records + 1] = line:sub(1, 1), line:sub(3)
  end
  first, with_labels = tonumber(args[2]), args[3] == "True"
  n = first
end
local function post(path, body)
  return "POST " .. path .. " HTTP/1.1\\r\\nHost: localhost\\r\\nContent-Length: "
    .. #body .. "\\r\\n\\r\\n" .. body
end
function request()
  if label_is_next then
    label_is_next = false
    local k = n - 1000
    return post("/labels",
      '{"id":"tx-' .. k .. '","label":' .. labels[k % #labels + 1] .. "}")
  end
  if not time or n % 64 == 0 then time = os.date("!%Y-%m-%d %H:%M:%S", 1.9e9 + n) end
  n = n + 1
  label_is_next = with_labels and n > first + 1001
  return post("/events", '{"id":"tx-' .. n .. '","record":{"time":"' .. time .. '",'
    .. records[n % #records + 1] .. "}")
end
function done(summary, latency)
  local errors = summary.errors
  print(summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e3,
    latency.max / 1e3, errors.status + errors.read + errors.write + errors.timeout)
end
"""


@dataclass
class Load:
    n_requests: float
    seconds: float
    p99_ms: float
    slowest_ms: float
    cpu_seconds: float


@dataclass
class Target:
    folder: Path
    url: str
    process: psutil.Process
    n_sent: int = 0

    def load(self, seconds: int, *, with_labels: bool = False) -> Load:
        command = [
            *("wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "60s"),
            *("-s", self.folder / "load.lua", self.url, "--", self.folder / "records"),
            *(self.n_sent, with_labels),
        ]
        before = sum(self.process.cpu_times()[:2])
        output = subprocess.check_output(list(map(str, command)), text=True)
        cpu_seconds = sum(self.process.cpu_times()[:2]) - before
        n, took, p99, slowest, n_errors = map(float, output.splitlines()[-1].split())
        if n_errors:
            raise RuntimeError(output)
        self.n_sent += int(n) + 2 * CONNECTIONS
        return Load(n, took, p99, slowest, cpu_seconds)


class Nothing:
    def screen(self, call: Call) -> None:
        pass

    def handle(self, call: Call) -> None:
        call.answer(200, b"", b"")


def serve_nothing(kind: str) -> None:
    async def route(request: Request) -> Response:
        return Response()

    async def serve_bare() -> None:
        connect = partial(Connection, Nothing(), set())
        server = await asyncio.get_running_loop().create_server(connect, sock=listener)
        await server.serve_forever()

    listener = listen(*find_address("127.0.0.1", 0, Guard("", b"")))
    print(url_of(listener), flush=True)
    if kind == "bare":
        uvloop.run(serve_bare())
    config = uvicorn.Config(
        Starlette(routes=[Route("/events", route, methods=["POST"])]),
        http="httptools",
        loop="uvloop",
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
    uvicorn.Server(config).run([listener])


@contextmanager
def started(folder: Path, *arguments: str) -> Iterator[Target]:
    with subprocess.Popen(
        [sys.executable, "-m", *arguments],
        env=os.environ | {"KOIL_TOKEN": ""},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout is not None
            url = process.stdout.readline().split()[-1]
            yield Target(folder, url, psutil.Process(process.pid))
        finally:
            process.kill()


def koil_serve(folder: Path, name: str, *flags: str) -> AbstractContextManager[Target]:
    model = str(folder / name)
    return started(folder, "koil", "serve", model, "--port", "0", *flags)


def prepare(folder: Path, n_waiting: int) -> None:
    stream = payment_stream(batch_size=ROWS, random_state=0)
    detector = Detector(alert_rate=0.01, random_state=0).fit(*next(stream))
    for name in ("events.koil", "labels.koil"):
        detector.save(folder / name)
    records, labels = next(stream)
    frame = pd.DataFrame(records)
    for first in range(0, n_waiting, ROWS):
        frame["time"] = pd.to_datetime(
            1.9e9 - n_waiting + first + frame.index, unit="s"
        )
        detector.observe(frame, id=range(first, first + ROWS))
    detector.save(folder / "full.koil")
    with open(folder / "records", "w") as file:
        for record, y in zip(records, labels, strict=True):
            del record["time"]
            print(y, json.dumps(record)[1:], file=file)
    (folder / "load.lua").write_text(SCRIPT)


def measure_rates(folder: Path, seconds: int) -> str:
    """In turns, so that a busy moment falls on all alike."""
    with (
        started(folder, "benchmarks.serve", "--empty", "route") as empty,
        started(folder, "benchmarks.serve", "--empty", "bare") as bare,
        koil_serve(folder, "events.koil") as events,
        koil_serve(folder, "labels.koil", *OFTEN) as labels,
    ):
        targets = {
            "an empty Starlette route on uvicorn": empty,
            "an empty answer from koil's server": bare,
            "events": events,
            "events and labels, saving every 2 s": labels,
        }
        loads: dict[str, list[Load]] = {name: [] for name in targets}
        for _ in range(2):
            for name, target in targets.items():
                load = target.load(max(seconds // 2, 1), with_labels=target is labels)
                loads[name].append(load)
    rows, rates = [], []
    for name, runs in loads.items():
        n_requests = sum(run.n_requests for run in runs)
        rates.append(n_requests / sum(run.seconds for run in runs))
        cpu = 1e6 * sum(run.cpu_seconds for run in runs) / n_requests
        p99 = max(run.p99_ms for run in runs)
        share = rates[-1] / rates[0]
        rows.append(
            [name, f"{rates[-1]:,.0f}", f"{share:.0%}", f"{cpu:.0f}", f"{p99:.1f}"]
        )
    header = ["", "requests/s", "share", "CPU µs each", "99th percentile, ms"]
    return table(header, rows)


def measure_saves(folder: Path, n_waiting: int) -> str:
    with koil_serve(folder, "full.koil", *OFTEN) as server:
        slowest = server.load(6, with_labels=True).slowest_ms
    return (
        f"With {n_waiting:,} events waiting, the slowest answer during saves took "
        f"{slowest:.0f} ms."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=6, help="for each rate")
    parser.add_argument("--waiting", type=int, default=1_000_000, help="during saves")
    parser.add_argument("--write", action="store_true", help="update the docs")
    parser.add_argument("--empty", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.empty:
        serve_nothing(args.empty)
        return
    with tempfile.TemporaryDirectory() as name:
        prepare(folder := Path(name), args.waiting)
        parts = [measure_rates(folder, args.seconds)] if args.seconds else []
        parts += [measure_saves(folder, args.waiting)] if args.waiting else []
    print(text := "\n\n".join([*parts, machine("uvicorn")]))
    if args.write:
        write_section("serving.md", "serve", text)


if __name__ == "__main__":
    main()
