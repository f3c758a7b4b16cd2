"""The time of `koil.io.read` on each kind of file, beside a peer that only parses."""

import argparse
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv, json
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import koil.io
from benchmarks import report, timing

Peer = Callable[[io.BytesIO], object]


def written(write: Callable[[io.BytesIO], object]) -> bytes:
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def csv_peer(separator: str = ",", decimal: str = ".") -> Peer:
    return partial(
        csv.read_csv,
        read_options=csv.ReadOptions(use_threads=False),
        parse_options=csv.ParseOptions(delimiter=separator),
        convert_options=csv.ConvertOptions(decimal_point=decimal),
    )


def files(n_rows: int) -> Iterator[tuple[str, bytes, Peer]]:
    rng = np.random.default_rng(0)
    y = (rng.random(n_rows) < 0.01).astype(np.int8)
    numbers = {f"x{i}": rng.standard_normal(n_rows).round(4) for i in range(10)}
    table = pa.table(numbers | {"y": y})
    clean = written(partial(csv.write_csv, table))
    yield "CSV, 10 numbers", clean, csv_peer()
    german = clean.replace(b",", b";").replace(b".", b",").replace(b"\n", b"\r\n")
    yield "with decimal commas, CRLF", german, csv_peer(";", ",")
    untidy = clean.replace(b",1\n", b",1\n\n").replace(b",", b", ")
    yield "with spaces, blank rows", untidy, csv_peer()
    parquet = written(partial(pq.write_table, table))
    yield "as Parquet", parquet, partial(pq.read_table, use_threads=False)

    payments = {
        "time": np.datetime64("2024-01-01T00:00:00") + 37 * np.arange(n_rows),
        "shop": [f"shop {i}" for i in rng.zipf(1.2, n_rows) % 50_000],
        "country": rng.choice(["CH", "DE", "FR", "IT"], n_rows),
        "amount": rng.lognormal(3, 1, n_rows).round(2),
        "y": y,
    }
    mixed = written(partial(csv.write_csv, pa.table(payments)))
    yield "CSV, 4 mixed columns", mixed, csv_peer()

    frame = pa.table(payments).to_pandas().astype({"time": str})
    lines = frame.to_json(orient="records", lines=True).encode()
    one_thread = json.ReadOptions(use_threads=False)
    yield (
        "as JSON Lines",
        lines,
        partial(json.read_json, read_options=one_thread),
    )

    X = sparse.random(n_rows, 300, 0.04, "csr", random_state=rng).ceil()
    libsvm = written(partial(dump_svmlight_file, X, y))
    yield "LIBSVM, 12 values", libsvm, load_svmlight_file


def stream(file: io.BytesIO, label: str | None) -> None:
    for _ in koil.io.read(file, label=label):
        pass


def measure(n_rows: int) -> str:
    def run(job: Peer, data: bytes) -> None:
        job(io.BytesIO(data))

    rows = []
    for name, data, peer in files(n_rows):
        ours = partial(stream, label=None if peer is load_svmlight_file else "y")
        times, peer_times = timing.in_turns(
            partial(run, ours, data), partial(run, peer, data), rounds=3
        )
        ratio = timing.median_ratio(times, peer_times)
        rows.append([name, f"{np.median(times) / n_rows * 1e6:.2f}", f"{ratio:.1f}x"])
    table = report.table(["File", "us a row", "Time over peer's"], rows)
    return f"{table}\n\n{n_rows:,} rows, from memory. {report.machine('pyarrow')}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore", koil.io.InputWarning)  # Too many shops.
    text = measure(args.rows)
    print(text)
    if args.write:
        report.write_section("files.md", "readers", text)


if __name__ == "__main__":
    main()
