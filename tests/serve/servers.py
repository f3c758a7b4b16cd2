"""`koil serve` or `stream` in a process of its own, on loopback, and its events."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from koil._cli import main
from koil.datasets import payment_stream

httpx = pytest.importorskip("httpx")
pytest.importorskip("koil._serve.server")
if sys.platform == "win32":
    pytest.skip("needs POSIX signals", allow_module_level=True)

N_TRAINED = 2500
RECORDS, _y = next(payment_stream(batch_size=4000, n_customers=200, random_state=0))
RECORDS = [record | {"time": str(record["time"])} for record in RECORDS]
LABELS = ["fraud" if y else "ok" for y in _y]

# Forking a process that has done the imports saves seconds at each start.
_PROCESSES = multiprocessing.get_context("forkserver")
_IMPORTS = "filelock", "koil._cli.stream", "koil._kafka.drivers", "koil._serve.app"
_PROCESSES.set_forkserver_preload([__name__, *_IMPORTS])


def event(n):
    return {"id": f"tx-{n}", "record": RECORDS[N_TRAINED + n]}


def label(n):
    return {"id": f"tx-{n}", "label": LABELS[N_TRAINED + n]}


def observe(detector, n):
    score, probability, alert = detector.observe(**event(n))
    return {"score": score, "probability": probability, "alert": alert}


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def _serve(arguments, log, token, prepare):
    sys.stdout = sys.stderr = open(log, "a", buffering=1)  # noqa: SIM115
    os.environ["KOIL_TOKEN"] = token
    if prepare:
        prepare()
    sys.exit(main(arguments))


class Server:
    """`prepare` runs in the server's process first. `url` is None if it gave up."""

    def __init__(self, model, *flags, command="serve", token="", prepare=None):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        line = [command, str(model), "--port", "0", *flags]
        arguments = line, self._log.name, token, prepare
        self.process = _PROCESSES.Process(target=_serve, args=arguments)
        self.process.start()
        wait_for(lambda: " on http" in self.log or not self.process.is_alive())
        lines = [line for line in self.log.splitlines() if " on http" in line]
        self.url = lines[0].split()[-1] if lines else None
        self.client = httpx.Client(
            base_url=self.url or "", timeout=60, trust_env=False, verify=False
        )

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def post(self, path, content):
        assert self.url, self.log
        response = self.client.post(path, json=content)
        assert response.status_code == 200, response.text
        return response.json()

    def health(self):
        return self.client.get("/health").json()

    def stop(self, number=signal.SIGTERM):
        if self.process.is_alive():
            os.kill(self.process.pid, number)
        self.process.join(120)
        self.client.close()
        return self.process.exitcode

    def kill(self):
        self.stop(signal.SIGKILL)
