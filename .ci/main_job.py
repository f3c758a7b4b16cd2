"""Train, score, serve and backtest with the koil that this Python has installed."""

import csv
import json
import math
import subprocess
import sys
from contextlib import chdir
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.metrics import roc_auc_score

from koil.datasets import payment_stream

KOIL = Path(sys.executable).with_name("koil")
COLUMNS = "--label outcome --positive fraud --id payment"


def koil(arguments):
    return subprocess.check_output([KOIL, *arguments.split()], text=True, timeout=300)


def write_month(name, records, y):
    with open(f"{name}.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["payment", *records[0], "outcome"])
        for i, record in enumerate(records):
            writer.writerow([f"{name}-{i}", *record.values(), ["ok", "fraud"][y[i]]])


def post(connection, route, **message):
    connection.request("POST", route, json.dumps(message, default=str))
    response = connection.getresponse()
    answer = json.load(response)
    assert response.status == 200, answer
    return answer


def serve(record, score):
    command = [KOIL, "serve", "model.koil", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1].removeprefix("http://")
            connection = HTTPConnection(address, timeout=60)
            verdict = post(connection, "/events", id="P1", record=record)
            assert math.isclose(verdict["score"], score, abs_tol=1e-6), (verdict, score)
            answer = post(connection, "/labels", id="P1", label="fraud")
            assert answer["outcome"] in ("learned", "held"), answer
            server.terminate()
            assert server.wait(60) == 0
        finally:
            server.kill()


with TemporaryDirectory() as folder, chdir(folder):
    months = payment_stream(batch_size=30_000, random_state=0)
    write_month("jan", *next(months))
    records, y = next(months)
    records, y = records[:3000], y[:3000]
    write_month("feb", records, y)

    print(koil(f"train jan.csv {COLUMNS} --alert-rate 1% -o model.koil"))
    lines = koil("score model.koil feb.csv --json").splitlines()
    scores = [json.loads(line)["score"] for line in lines]
    auc = roc_auc_score(y, scores)
    assert auc > 0.85, auc
    serve(records[0], scores[0])
    # The report's template is package data, which only an install can leave out.
    koil(f"backtest jan.csv {COLUMNS} --delay 1d --report report.html")
    assert "</html>" in Path("report.html").read_text("utf-8")
    print(f"Trained, scored with an AUC of {auc:.3f}, served and reported.")
