"""What four learners lose, if each takes the events of a quarter of the keys."""

import argparse
import warnings
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

import koil
from benchmarks import report
from benchmarks.event_tables import EventTable, load_table

N_SHARDS = 4
N_BATCHES = 500
KEYS = {
    "handbook_transactions": ["CUSTOMER_ID", "TERMINAL_ID"],
    "bitcoin_otc": ["source", "target"],
}


def replay(
    table: EventTable,
    detectors: list[koil.Detector],
    shards: NDArray[np.intp],
    rows: range,
) -> NDArray[np.float64]:
    """Give each event, and later its label, to the detector of its shard."""
    scores, delay = np.zeros(len(table.y)), table.delay or 0
    for batch in np.array_split(rows, N_BATCHES * len(rows) // len(table.y)):
        for shard, detector in enumerate(detectors):
            if len(own := batch[shards[batch] == shard]):
                verdicts = detector.observe(table.frame.iloc[own], id=own.tolist())
                scores[own] = [verdict.score for verdict in verdicts]
            due = batch[batch >= delay] - delay
            if len(due := due[shards[due] == shard]):
                detector.label(due.tolist(), table.y[due])
    return scores[rows]


def measure(name: str) -> list[list[str]]:
    table = load_table(name)
    past, judged = range(table.first_judged), range(table.first_judged, len(table.y))
    together = np.zeros(len(table.y), dtype=np.intp)

    def taught(shards: NDArray[np.intp]) -> list[koil.Detector]:
        detectors = [koil.Detector(random_state=i) for i in range(shards.max() + 1)]
        replay(table, detectors, shards, past)
        return detectors

    def figures(detectors: list[koil.Detector], shards: NDArray[np.intp]) -> str:
        auc, precision = table.judge(replay(table, detectors, shards, judged))
        return f"{auc:.3f}/{precision:.3f}"

    alone, lines = figures(taught(together), together), []
    for key in KEYS[name]:
        shards = np.array([crc32(str(v).encode()) % N_SHARDS for v in table.frame[key]])
        detectors = taught(shards)
        merged = figures([koil.merge(detectors)], together)
        lines.append([name, key, alone, figures(detectors, shards), merged])
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # about the tables' columns
    header = ["table", "key", "one learner", f"{N_SHARDS} apart", "merged"]
    text = report.table(header, [line for name in KEYS for line in measure(name)])
    print(text)
    if args.write:
        report.write_section("scaling.md", "keyed-shards", text)


if __name__ == "__main__":
    main()
