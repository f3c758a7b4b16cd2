"""`koil train` on small files that unpack to extreme sizes, under a cap on memory.

Each file is read by a process of its own. Needs Linux.
"""

import argparse
import contextlib
import io
import resource
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import report
from benchmarks.large_csv import in_new_process
from koil._cli import main as koil_main

CAP_BYTES = 4 * 2**30
LONG = "lorem ipsum " * 250_000


def long_csv_rows(n_rows: int) -> Iterator[str]:
    yield "x,note,y\n"
    for i in range(n_rows):
        yield from [f"{i % 7}.5,", LONG, f",{i % 2}\n"]


def long_json_rows() -> Iterator[str]:
    for i in range(20):
        yield f'{{"x": {i % 7}.5, "note": "{LONG}", "y": {i % 2}}}\n'


def ever_new_keys() -> Iterator[str]:
    for i in range(10_000):
        yield f'{{"x": {i % 7}.5, "key {i}": 1, "y": {i % 2}}}\n'


def long_key() -> Iterator[str]:
    fields = ", ".join(f'"f{i}": 1' for i in range(1_000))
    yield f'{{"{"k" * 500_000}": {{{fields}}}, "y": 0}}\n'


def long_libsvm_rows() -> Iterator[str]:
    yield "0 1:1\n"  # So the first row does not tell.
    values = " ".join(f"{index}:1" for index in range(1, 300_001))
    yield from (f"{i % 2} {values}\n" for i in range(80))


def blank_lines() -> Iterator[str]:
    yield from ["\n" * 10**6] * 50
    yield "x,y\n"
    yield from (f"{i % 7}.5,{i % 2}\n" + "\n" * 10**6 for i in range(150))


def text_columns() -> Iterator[str]:
    yield ",".join(f"c{place}" for place in range(2_000)) + ",y\n"
    words, rng = np.array([f"w{i}" for i in range(40)]), np.random.default_rng(0)
    yield from (
        ",".join(rng.choice(words, 2_000)) + f",{i % 2}\n" for i in range(3_000)
    )


def write_text(lines: Callable[[], Iterable[str]], path: Path) -> None:
    @lru_cache(32)  # So that gigabytes of repeats take no time to write.
    def frame(text: str) -> bytes:
        return bytes(pa.compress(text.encode(), "zstd"))

    path.write_bytes(b"".join(map(frame, lines())))


def write_dictionary(path: Path) -> None:
    y = np.arange(20_000, dtype=np.int32) % 2
    notes = pa.DictionaryArray.from_arrays(y, ["a" * 100_000, "b" * 100_000])
    table = pa.table({"x": np.arange(len(y)) % 7 + 0.5, "note": notes, "y": y})
    pq.write_table(table, path, store_schema=False)


def write_page(path: Path) -> None:
    table = pa.table({"note": [LONG] * 100, "y": np.arange(100) % 2})
    pq.write_table(table, path, use_dictionary=False, compression="zstd")


FILES: dict[str, Callable[[Path], None]] = {
    "CSV, 1,500 rows of 3 MB": partial(write_text, partial(long_csv_rows, 1_500)),
    "CSV, 20 rows of 3 MB": partial(write_text, partial(long_csv_rows, 20)),
    "CSV, 200 MB of blank lines": partial(write_text, blank_lines),
    "CSV, 3,000 rows of 2,000 texts": partial(write_text, text_columns),
    "JSON, 20 rows of 3 MB": partial(write_text, long_json_rows),
    "JSON, 10,000 different keys": partial(write_text, ever_new_keys),
    "JSON, a key of 500 kB": partial(write_text, long_key),
    "LIBSVM, 80 rows of 300,000": partial(write_text, long_libsvm_rows),
    "Parquet, 20,000 repeats of 100 kB": write_dictionary,
    "Parquet, a page of 300 MB": write_page,
}


def train(path: Path, options: list[str]) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        status = koil_main(["train", str(path), *options, "-o", f"{path}.koil"])
    if status and "limit" not in said.getvalue().splitlines()[-1]:
        raise RuntimeError(f"koil train failed, and named no limit: {said.getvalue()}")
    if status:  # A checkpoint must not pass for a finished model.
        Path(f"{path}.koil").unlink(missing_ok=True)


def write_files(paths: dict[str, Path]) -> None:
    for name, path in paths.items():
        FILES[name](path)


def measure(folder: Path, only: str) -> str:
    paths = {name: folder / str(n) for n, name in enumerate(FILES) if only in name}
    in_new_process(write_files, paths)  # A child's peak counts its parent's.
    rows = []
    for name, path in paths.items():
        options = [] if name.startswith("LIBSVM") else ["--label", "y"]
        cost = in_new_process(train, path, options)
        result = "learned" if Path(f"{path}.koil").exists() else "refused"
        rows.append([name, result, f"{cost.cpu_seconds:.1f}", f"{cost.peak_mb:.0f}"])
    table = report.table(["File", "Result", "CPU seconds", "Peak MB"], rows)
    return f"{table}\n\n{report.machine('pyarrow')}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the files with this in their name")
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        text = measure(Path(folder), args.only)
    print(text)
    if args.write:
        report.write_section("files.md", "hostile_sizes", text)


if __name__ == "__main__":
    main()
