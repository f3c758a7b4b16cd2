"""The `koil` command and its service, as whole processes and by the clock."""

import json
import os
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from .common import SMOKE, Timed, unit
from .records import payments

KOIL = sys.executable, "-m", "koil"
N_EVENTS = 100 if SMOKE else 3000


def koil(*arguments: str | Path) -> None:
    subprocess.run([*KOIL, *arguments], check=True, stdout=subprocess.DEVNULL)


class _Process(Timed):
    timer = staticmethod(time.perf_counter)

    def setup(self) -> None:
        self.folder = TemporaryDirectory()
        self.rows, self.model = (Path(self.folder.name, n) for n in ("a.csv", "a.koil"))
        self.records, self.y = payments()
        pd.DataFrame(self.records).assign(fraud=self.y).to_csv(self.rows, index=False)

    def teardown(self) -> None:
        self.folder.cleanup()

    def train(self) -> None:
        koil("train", self.rows, "--label", "fraud", "-o", self.model)


class StartUp(Timed):
    timer = staticmethod(time.perf_counter)

    def time_version(self) -> None:
        koil("--version")


class Train(_Process):
    def time_csv(self) -> None:
        self.train()


class Serve(_Process):
    """One client on loopback, while the model is saved five times a second."""

    def setup(self) -> None:
        super().setup()
        self.train()
        self.server = subprocess.Popen(
            [*KOIL, "serve", self.model, "--port", "0", "--checkpoint-every", "0.2"],
            env=os.environ | {"KOIL_TOKEN": ""},
            stdout=subprocess.PIPE,
            text=True,
        )
        url = self.server.stdout.readline().split()[-1]
        self.connection = HTTPConnection(url.removeprefix("http://"), timeout=60)
        self.events = [
            json.dumps({"id": i, "record": record}, default=str).encode()
            for i, record in enumerate(self.records[-N_EVENTS:])
        ]

    def teardown(self) -> None:
        self.server.kill()
        self.server.communicate()
        super().teardown()

    def post(self, route: str, body: bytes) -> float:
        start = time.perf_counter()
        self.connection.request("POST", route, body)
        response = self.connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return time.perf_counter() - start

    def time_single_events(self) -> None:
        for event in self.events:
            self.post("/events", event)

    @unit("seconds")
    def track_99th_percentile_while_learning(self) -> float:
        waits = []
        for i, label in enumerate(self.y[-N_EVENTS:].tolist()):
            waits.append(self.post("/events", self.events[i]))
            self.post("/labels", json.dumps({"id": i, "label": label}).encode())
        return float(np.quantile(waits, 0.99))
