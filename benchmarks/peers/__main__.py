"""Compare koil with its peers, and write the tables and the plot into the docs.

AUCs and sizes are kept in docs/peers.csv as they come, and only missing ones are
computed. Speed is timed afresh, for all contestants in turns.
"""

import argparse

from benchmarks import report
from benchmarks.models import LEARNERS
from benchmarks.peers import measure, present
from benchmarks.peers.contestants import CONTESTANTS

STORE = report.DOCS / "peers.csv"
PLOT = report.DOCS / "images" / "auc_against_speed.png"


def complete_results(redo: list[str]) -> measure.Results:
    results = {
        run: result
        for run, result in measure.read_results(STORE).items()
        if run.contestant not in redo and "all" not in redo
    }
    for run in measure.all_runs():
        if run not in results:
            results[run] = measure.evaluate(run)
            measure.write_results(STORE, results)
            print(*run, f"{results[run].auc:.4f}", flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument(
        "--redo",
        nargs="*",
        choices=[*CONTESTANTS, "all"],
        default=list(LEARNERS),
        help="whose kept results to discard: koil's by default, nobody's if left empty",
    )
    results = complete_results(parser.parse_args().redo)
    speeds = measure.time_all(CONTESTANTS)

    machine = report.machine("river", "vowpalwabbit")
    summary = f"{present.summary(results, speeds)}\n\n{machine}"
    print(present.set_by_set(results), summary, sep="\n\n")
    report.write_section("performance.md", "peers", summary)
    PLOT.parent.mkdir(exist_ok=True)
    present.plot(results, speeds, PLOT)


if __name__ == "__main__":
    main()
