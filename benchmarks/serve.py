"""`koil serve` under wrk on loopback, against an empty route on the same stack.

python -m benchmarks.serve [--seconds 6] [--events 1000000] [--write]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.report import machine, table, write_section
from koil import Detector
from koil._serve.guard import Guard
from koil._serve.server import configure, find_address, listen, url_of
from koil.datasets import payment_stream

CONNECTIONS = 32
ROWS = 20_000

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

    def health(self) -> dict[str, Any]:
        connection = HTTPConnection(self.url.removeprefix("http://"))
        connection.request("GET", "/health")
        return json.load(connection.getresponse())


def serve_nothing() -> None:
    async def nothing(request: Request) -> Response:
        return Response()

    app = Starlette(routes=[Route("/events", nothing, methods=["POST"])])
    listener = listen(*find_address("127.0.0.1", 0, Guard("", b"")))
    print(url_of(listener), flush=True)
    uvicorn.Server(configure(app)).run([listener])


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


def koil_serve(folder: Path, name: str, *flags: str) -> Any:
    model = str(shutil.copy(folder / "trained.koil", folder / name))
    return started(folder, "koil", "serve", model, "--port", "0", *flags)


def prepare(folder: Path) -> None:
    stream = payment_stream(batch_size=ROWS, random_state=0)
    detector = Detector(alert_rate=0.01, random_state=0).fit(*next(stream))
    detector.save(folder / "trained.koil")
    with open(folder / "records", "w") as file:
        for record, y in zip(*next(stream), strict=True):
            del record["time"]
            print(y, json.dumps(record)[1:], file=file)
    (folder / "load.lua").write_text(SCRIPT)


def measure_rates(folder: Path, seconds: int) -> str:
    """In turns, so that a busy moment falls on all alike."""
    with (
        started(folder, "benchmarks.serve", "--empty") as empty,
        koil_serve(folder, "events.koil") as events,
        koil_serve(folder, "labels.koil", "--checkpoint-every", "2") as labels,
    ):
        targets = {
            "an empty route": empty,
            "events": events,
            "events and labels, saving every 2 s": labels,
        }
        loads: dict[str, list[Load]] = {name: [] for name in targets}
        for _ in range(3):
            for name, target in targets.items():
                loads[name].append(
                    target.load(max(seconds // 3, 1), with_labels=target is labels)
                )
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


def measure_memory(folder: Path, n_events: int) -> str:
    """With the store full, and each event learned as it leaves."""
    sizes = []
    loads: list[Load] = []
    with koil_serve(folder, "long.koil", "--negative-after", "99000") as server:
        while (n_sent := sum(load.n_requests for load in loads)) < n_events:
            loads.append(server.load(5))
            sizes.append((n_sent, server.process.memory_info().rss / 1e6))
        n_saves = server.health()["saves"]
    peaks = [
        max(size for n, size in sizes if n <= n_events * part / 4) for part in (2, 3, 4)
    ]
    return (
        f"Over {n_events:,} events, with 99,000 waiting and {n_saves} saves, memory "
        f"had peaked at {peaks[0]:.0f} MB halfway, {peaks[1]:.0f} MB at three quarters "
        f"and {peaks[2]:.0f} MB at the end. The slowest answer, during a save, took "
        f"{max(load.slowest_ms for load in loads):.0f} ms."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=9, help="for each rate")
    parser.add_argument("--events", type=int, default=1_000_000, help="for the memory")
    parser.add_argument("--write", action="store_true", help="update the docs")
    parser.add_argument("--empty", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.empty:
        serve_nothing()
        return
    with tempfile.TemporaryDirectory() as name:
        prepare(folder := Path(name))
        parts = [measure_rates(folder, args.seconds)] if args.seconds else []
        parts += [measure_memory(folder, args.events)] if args.events else []
    print(text := "\n\n".join([*parts, machine("uvicorn")]))
    if args.write:
        write_section("detector-speed.md", "serve", text)


if __name__ == "__main__":
    main()
