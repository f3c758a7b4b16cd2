"""Time koil against its rivals in turns, and print each ratio beside its aim."""

import argparse
from collections.abc import Iterator

from benchmarks import report
from benchmarks.data import STREAMS
from benchmarks.models import LEARNERS, learner_title
from benchmarks.races import RACES, Race

HEADER = ("task", "learner", "data", "µs a row", "against", "its µs", "ratio", "aim")


def describe(cost: float) -> str:
    if cost < 1:
        return f"{1 / cost:.2f} times as fast"
    return f"{cost:.2f} times the time"


def select(words: set[str]) -> Iterator[tuple[Race, str, str]]:
    """Words of one kind are alternatives; words of different kinds narrow down."""
    for name, race in RACES.items():
        if name in (words & RACES.keys() or RACES):
            for learner in race.aims:
                if learner in (words & LEARNERS.keys() or LEARNERS):
                    for data in sorted(words & set(STREAMS)) or race.data_sets:
                        yield race, learner, data


def main() -> None:
    names = [*RACES, *LEARNERS, *STREAMS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"any of: {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", type=int, help="use no more rows than this")
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    if unknown := set(args.only) - set(names):
        parser.error(f"{min(unknown)!r} is not one of: {', '.join(names)}")
    if args.write and (args.only or args.rows):
        parser.error("--write needs a full run")

    rows = []
    for race, learner, data in select(set(args.only)):
        ours, rival, cost = race.run(learner, data, args.rounds, args.rows)
        aim = race.aims[learner]
        verdict = f"{max(aim, 1 / aim):g}: {'met' if cost <= aim else 'missed'}"
        what = [race.task, learner_title(learner), data]
        times = [f"{ours:.2f}", race.rival, f"{rival:.2f}"]
        rows.append([*what, *times, describe(cost), verdict])
        print(" | ".join(rows[-1]).replace("`", ""), flush=True)
    if args.write:
        text = f"{report.table(HEADER, rows)}\n\n{report.machine('river')}"
        report.write_section("performance.md", "speed", text)


if __name__ == "__main__":
    main()
