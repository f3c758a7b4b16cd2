"""Store what a killed server of the installed release leaves, and how it scores after.

python tests/serve/stored/make.py
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from koil import Detector
from koil._persistence.container import FORMAT
from koil.datasets import payment_stream

N_TRAINED = 2200
RECORDS, Y = next(payment_stream(batch_size=2600, n_customers=100, random_state=0))
RECORDS = [record | {"time": str(record["time"])} for record in RECORDS]
LABELS = ["fraud" if y else "ok" for y in Y]


def event(n):
    return {"id": n if n % 2 else f"tx-{n}", "record": RECORDS[N_TRAINED + n]}


def label(n):
    return {"id": event(n)["id"], "label": LABELS[N_TRAINED + n]}


@contextmanager
def served(model):
    command = [sys.executable, "-m", "koil", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        url = process.stdout.readline().split()[-1]
        with httpx.Client(base_url=url, trust_env=False) as client:
            yield lambda path, content: client.post(path, json=content).json()
        process.kill()


def main(folder):
    detector = Detector(
        positive="fraud", alert_rate=0.05, memory_size=100_000, random_state=0
    )
    detector.fit(RECORDS[:N_TRAINED], LABELS[:N_TRAINED])
    for n in range(60):
        detector.observe(**event(n))
    (left := folder / "left").mkdir()
    detector.save(left / "model.koil")
    with served(left / "model.koil") as post:
        told = [post("/events", event(n)) for n in range(60, 100)]
        told += post("/events", [event(n) for n in range(100, 140)])
        for n in range(20):
            post("/labels", label(n))
        post("/labels", [label(n) for n in range(20, 40)])
        told += [post("/events", event(n)) for n in range(140, 160)]

    stem = Path(__file__).with_name(f"format-{FORMAT}")
    with tarfile.open(f"{stem}.tar.xz", "w:xz") as archive:
        for path in sorted(left.glob("model.koil*")):
            archive.add(path, path.name)
    with served(shutil.copytree(left, folder / "again") / "model.koil") as post:
        probes = [{"record": event(n)["record"]} for n in range(160, 200)]
        expected = {
            "journalled": [event(n) for n in range(60, 160)],
            "told": told,
            "unlabelled": [label(n) for n in range(40, 160)],
            "probes": probes,
            "scores": post("/score", probes),
            "observed": N_TRAINED + 160,
        }
    Path(f"{stem}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
