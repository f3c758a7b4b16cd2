"""What waiting events cost, and the ledger's store against others. Linux only."""

import argparse
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.event_tables import load_table
from benchmarks.report import machine, table, write_section
from benchmarks.timing import seconds
from koil import Detector
from koil._detector.saving import Snapshot
from koil._events.ledger import Fact, Ledger, Status
from koil._events.store import Store
from koil._events.timetable import Timetable

Batches = Iterator[tuple[list[str], NDArray[np.float64]]]

BATCH, N_STORED, N_DAYS = 10_000, 1_000_000, 100


def proc_number(file: str, name: str) -> int:
    found = re.search(rf"{name}:\s*(\d+)", Path("/proc/self", file).read_text())
    assert found
    return int(found[1])


def random_ids(rng: np.random.Generator) -> list[str]:
    return [f"{id:016x}" for id in rng.integers(2**63, size=BATCH).tolist()]


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def waiting(n_events: int, folder: Path) -> str:
    """handbook_transactions over and over, spread over 100 days, with no label."""
    frame, y, _ = load_table("handbook_transactions")
    detector = Detector(random_state=0).fit(frame, y)
    start, rng = frame["TX_DATETIME"].max(), np.random.default_rng(0)
    model, rows = folder / "model", []
    detector.save(model)
    before = proc_number("status", "RssAnon")
    for first in range(0, n_events, BATCH):
        numbers = np.arange(first, first + BATCH)
        times = start + pd.to_timedelta(numbers * N_DAYS * 86_400 // n_events, "s")
        events = frame.iloc[numbers % len(frame)].assign(TX_DATETIME=times)
        if is_shown := first + BATCH in (n_events // 100, n_events // 10, n_events):
            detector.save(model)
        with detector.pipeline() as pipeline:
            pipeline.observe(pipeline.table(events), random_ids(rng))
            if is_shown:
                megabytes = (proc_number("status", "RssAnon") - before) / 1000
                began = time.perf_counter()
                snapshot = Snapshot(pipeline, model)
                taken = time.perf_counter()
                snapshot.write()
                rows.append(
                    [
                        f"{pipeline.n_open:,}",
                        f"{megabytes:.0f}",
                        f"{bytes_in(folder / 'model.ledger') / pipeline.n_open:.0f}",
                        f"{1000 * (time.perf_counter() - began):.0f}",
                        f"{1000 * (taken - began):.0f}",
                    ]
                )
                del snapshot
    header = ["Waiting events", "Private MB added", "Bytes each on disk"]
    return table([*header, "Next save, ms", "Of which locked"], rows)


def batches() -> Batches:
    """Rows of 300 bytes that do not compress."""
    rng = np.random.default_rng(0)
    for _ in range(N_STORED // BATCH):
        yield random_ids(rng), rng.integers(2**62, size=(BATCH, 37)).view(np.float64)


def in_ledger(rows: Batches, path: Path) -> None:
    ledger = Ledger(Store(), 0)
    timetable, facts = Timetable(ledger), np.zeros((BATCH, Fact.N_FACTS))
    for ids, traces in rows:
        timetable.adopt(ids, facts, list(traces), [Status.WAITING] * BATCH)
    ledger.store.begin_save(path, ledger.flush()).write(path.touch)


def in_sqlite(rows: Batches, path: Path) -> None:
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE events (id TEXT PRIMARY KEY, trace BLOB);"
        )
        for ids, traces in rows:
            with database:
                pairs = zip(ids, map(bytes, traces), strict=True)
                database.executemany("INSERT INTO events VALUES (?, ?)", pairs)


def in_lmdb(rows: Batches, path: Path) -> None:
    import lmdb

    with lmdb.open(str(path), map_size=2**33) as environment:
        for ids, traces in rows:
            with environment.begin(write=True) as transaction:
                pairs = zip(map(str.encode, ids), map(bytes, traces), strict=True)
                transaction.cursor().putmulti(pairs)


def in_rocksdb(rows: Batches, path: Path) -> None:
    from rocksdict import Options, Rdict, WriteBatch

    with closing(Rdict(str(path), Options(raw_mode=True))) as database:
        for ids, traces in rows:
            batch = WriteBatch(raw_mode=True)
            for id, trace in zip(ids, traces, strict=True):
                batch.put(id.encode(), bytes(trace))
            database.write(batch)


STORES: dict[str, Callable[[Batches, Path], None]] = {
    "koil: pages in SQLite, IDs in memory": in_ledger,
    "SQLite, a row an event": in_sqlite,
    "LMDB": in_lmdb,
    "RocksDB": in_rocksdb,
}


def stores(folder: Path) -> str:
    rows, data = [], list(batches())
    for number, (name, store) in enumerate(STORES.items()):
        before = proc_number("io", "write_bytes")
        took = seconds(lambda: store(iter(data), folder / f"store-{number}"))  # noqa: B023
        written = (proc_number("io", "write_bytes") - before) / N_STORED
        rows.append([name, f"{round(N_STORED / took, -3):,.0f}", f"{written:,.0f}"])
    return table(["Store", "Events a CPU second", "Bytes written for each"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        tables = waiting(args.events, Path(folder)), stores(Path(folder))
    print(text := "\n\n".join([*tables, machine("lmdb", "rocksdict")]))
    if args.write:
        write_section("labels.md", "ledger", text)
