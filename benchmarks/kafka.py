"""`koil stream` on handbook_transactions, against a plain consume-and-produce loop.

python -m benchmarks.kafka [--events 200000] [--load 10000] [--write]

The broker is librdkafka's test cluster, in this process. The plain loop has koil's
client settings. It polls one message, parses it with `json`, and produces a constant
verdict with the same ID and key.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.event_tables import load_table
from benchmarks.report import machine, table, write_section
from koil import Detector

N_TRAINED = 50_000
LABEL_DELAY = 1000  # in events
N_PARTITIONS = 4  # of every topic that the test cluster makes
SECONDS_OF_LOAD = 5
READING = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10, "log_level": 0}


class Payment(NamedTuple):
    key: str
    event: str
    label: str


def partitions_of(topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(N_PARTITIONS)]


def plain_loop(brokers: str, events: str, verdicts: str) -> None:
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": "plain", **READING})
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
    producer.list_topics(verdicts)
    consumer.assign(partitions_of(events))
    print("ready", flush=True)
    while True:
        if (message := consumer.poll(0.1)) is not None:
            id = json.loads(message.value() or "")["id"]
            verdict = {"id": id, "score": -2.05, "probability": 0.02, "alert": False}
            producer.produce(verdicts, json.dumps(verdict), message.key())
        producer.poll(0)


class Bench:
    def __init__(self, folder: Path, n_events: int) -> None:
        # The cluster keeps 5 MB of a partition, so what waits there is compressed.
        settings = {"test.mock.num.brokers": 1, "compression.type": "lz4"}
        self.producer = Producer(settings | {"log_level": 0})
        (broker,) = self.producer.list_topics(timeout=10).brokers.values()
        self.brokers, self.folder = f"{broker.host}:{broker.port}", folder
        settings = {"bootstrap.servers": self.brokers, "group.id": "bench", **READING}
        self.consumer = Consumer(settings)

        frame, y, _ = load_table("handbook_transactions")
        self.detector = Detector(alert_rate=0.01, random_state=0)
        self.detector.fit(frame[:N_TRAINED], y[:N_TRAINED])
        rest = frame[N_TRAINED : N_TRAINED + n_events]
        lines = rest.to_json(orient="records", lines=True, date_format="iso")
        self.payments = [
            Payment(
                str(customer),
                f'{{"id":"tx-{n}","record":{line}}}',
                f'{{"id":"tx-{n}","label":{y[N_TRAINED + n]}}}',
            )
            for n, (customer, line) in enumerate(
                zip(rest["CUSTOMER_ID"], lines.splitlines(), strict=True)
            )
        ]

    def publish(self, name: str, n: int, timestamp: int = 0) -> None:
        key, event, _ = self.payments[n]
        self.producer.produce(f"{name}-events", event, key, timestamp=timestamp)
        if n >= LABEL_DELAY:
            key, _, label = self.payments[n - LABEL_DELAY]
            self.producer.produce(f"{name}-labels", label, key, timestamp=timestamp)

    def publish_all(self, name: str) -> None:
        for n in range(len(self.payments)):
            self.publish(name, n, timestamp=n + 1)
            if n % 10_000 == 0:
                self.producer.flush()
        self.producer.flush()

    def koil(self, events: str, verdicts: str, *flags: str) -> list[str]:
        self.detector.save(model := self.folder / f"{verdicts}.koil")
        topics = "--events", events, "--verdicts", verdicts
        return [
            "koil",
            "stream",
            str(model),
            "--brokers",
            self.brokers,
            *topics,
            *flags,
        ]

    def measure_rate(self, command: list[str], verdicts: str) -> tuple[float, float]:
        """Events a second, and the CPU microseconds of each, on a backlog."""
        self.producer.list_topics(verdicts)
        marks: list[tuple[int, float, float]] = []
        with started(command) as process:
            while not marks or marks[-1][0] < len(self.payments):
                if process.status() == psutil.STATUS_ZOMBIE:
                    raise RuntimeError(f"{command} has ended.")
                time.sleep(0.02)
                ends = map(self.consumer.get_watermark_offsets, partitions_of(verdicts))
                if n_done := sum(end for _, end in ends):
                    marks.append(
                        (n_done, time.monotonic(), sum(process.cpu_times()[:2]))
                    )
        n_done, seconds, cpu_seconds = np.subtract(marks[-1], marks[0])
        return n_done / seconds, 1e6 * cpu_seconds / n_done

    def measure_delays(self, load: int) -> list[float]:
        """The seconds from sending each event until its verdict has been read."""
        for use in ("events", "labels", "verdicts"):
            self.producer.list_topics(f"live-{use}")
        self.consumer.assign(partitions_of("live-verdicts"))
        flags = "--labels", "live-labels", "--checkpoint-every", "2"
        n_events = min(load * SECONDS_OF_LOAD, len(self.payments))
        with started(self.koil("live-events", "live-verdicts", *flags)):
            self.publish("live", 0)
            self.consumer.poll(30)  # it has connected
            start, sent = time.monotonic(), [0.0]
            delays: list[float] = []
            while len(delays) < n_events - 1:
                now = time.monotonic()
                for n in range(len(sent), min(int((now - start) * load), n_events)):
                    self.publish("live", n)
                    sent.append(now)
                self.producer.poll(0)
                messages, now = self.consumer.consume(1000, 0.002), time.monotonic()
                for message in messages:
                    delays.append(
                        now - sent[int(json.loads(message.value() or "")["id"][3:])]
                    )
        return delays


@contextmanager
def started(command: list[str]) -> Iterator[psutil.Process]:
    with subprocess.Popen(
        [sys.executable, "-m", *command], stdout=subprocess.PIPE
    ) as process:
        try:
            assert process.stdout is not None
            process.stdout.readline()
            yield psutil.Process(process.pid)
        finally:
            process.kill()


def measure(bench: Bench, load: int) -> str:
    bench.publish_all("old")
    plain = ["benchmarks.kafka", "--plain", bench.brokers, "old-events", "plain"]
    runs = {
        "a plain loop": (plain, "plain"),
        "events": (bench.koil("old-events", "alone"), "alone"),
        "events, each with a label": (
            bench.koil("old-events", "both", "--labels", "old-labels"),
            "both",
        ),
    }
    rows, rates = [], []
    for name, run in runs.items():
        rate, cpu = bench.measure_rate(*run)
        rates.append(rate)
        rows.append([name, f"{rate:,.0f}", f"{rate / rates[0]:.0%}", f"{cpu:.0f}"])
    median, p99 = 1e3 * np.percentile(bench.measure_delays(load), [50, 99])
    delays = (
        f"At {load:,} events and as many labels a second, saving every 2 s, half of "
        f"the verdicts were read within {median:.0f} ms of their event, and 99% within "
        f"{p99:.0f} ms."
    )
    header = ["", "events/s", "share", "CPU µs each"]
    return "\n\n".join([table(header, rows), delays, machine("confluent-kafka")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200_000, help="in the backlog")
    parser.add_argument("--load", type=int, default=10_000, help="events/s, for delays")
    parser.add_argument("--write", action="store_true", help="update the docs")
    parser.add_argument("--plain", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.plain:
        plain_loop(*args.plain)
    with tempfile.TemporaryDirectory() as name:
        text = measure(Bench(Path(name), args.events), args.load)
    print(text)
    if args.write:
        write_section("kafka.md", "kafka", text)


if __name__ == "__main__":
    main()
