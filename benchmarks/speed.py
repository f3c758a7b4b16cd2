"""Time koil against its rivals in turns, on hard and on easy streams."""

import argparse
import time
from statistics import geometric_mean, median
from unittest.mock import patch

from benchmarks import report
from benchmarks.data import EASY_SETS, HARD_SETS, SPEED_SETS
from benchmarks.models import learner_title, make_learner
from benchmarks.races import RACES, Outcome, prepared
from benchmarks.timing import multiply_adds_a_second, seconds
from koil._core.bayesian import learner as bayesian

# By race, learner and data.
Outcomes = dict[tuple[str, str, str], Outcome]

LEARNERS = ("bayes", "koil")  # the ensemble is timed with the peers
N_VECTORS = 2 * make_learner("koil").budget
MULTIPLY_ADDS_IN_EXP = 14


def kernel_row_limit(n_features: int, rate: float) -> float:
    """The microseconds that a full Gaussian kernel row would take at this peak rate."""
    return 1e6 * N_VECTORS * (n_features + MULTIPLY_ADDS_IN_EXP) / rate


def means(outcomes: Outcomes) -> str:
    rows = []
    for name, race in RACES.items():
        for learner in LEARNERS:
            found = {data: outcomes[name, learner, data] for data in SPEED_SETS}
            ratios = [
                f"{geometric_mean(1 / found[data].cost for data in group):.2f}"
                for group in (HARD_SETS, EASY_SETS)
            ]
            cost = f"{geometric_mean(each.ours for each in found.values()):.2f}"
            rows.append([race.task, learner_title(learner), cost, race.rival, *ratios])
    header = ["task", "learner", "µs a row", "against", "hard", "easy"]
    return f"{report.table(header, rows)}\n\n{report.machine('river')}"


def set_by_set(outcomes: Outcomes) -> str:
    rows = [
        [data, *(f"{1 / outcomes['fit', key, data].cost:.1f}" for key in LEARNERS)]
        for data in SPEED_SETS
    ]
    return report.table(["data", *map(learner_title, LEARNERS)], rows)


def seconds_by_part(data: str) -> tuple[float, float, float]:
    """Of a Bayesian `fit`: scoring the rows, rebases, and the rest."""
    X, y, *_ = prepared(data).head(RACES["fit"].max_rows)
    model, spent, plain = make_learner("bayes"), [], vars(bayesian)["Rebase"]

    class TimedRebase:
        def __init__(self, old: object) -> None:
            self.start, self.rebase = time.process_time(), plain(old)
            self.changes = self.rebase.changes

        def finish(self, *arguments: object) -> object:
            new = self.rebase.finish(*arguments)
            spent.append(time.process_time() - self.start)
            return new

    with patch.object(bayesian, "Rebase", TimedRebase):
        whole = seconds(lambda: model.fit(X, y))
    scoring = seconds(lambda: model.decision_function(X))
    return (
        scoring / len(y),
        sum(spent) / len(y),
        (whole - scoring - sum(spent)) / len(y),
    )


def parts(rate: float, rounds: int) -> str:
    rows = []
    for data in HARD_SETS:
        limit = kernel_row_limit(prepared(data).X_train.shape[1], rate)
        runs = [seconds_by_part(data) for _ in range(rounds)]
        scoring, *others = (1e6 * median(part) for part in zip(*runs, strict=True))
        rows.append(
            [data, f"{scoring:.2f} ({limit:.2f})", *(f"{t:.2f}" for t in others)]
        )
    table = report.table(["data", "scoring (limit)", "rebases", "the rest"], rows)
    return (
        f"{table}\n\nAt that rate an update, of 1.5 N² multiply-adds, takes at least "
        f"{1.5e6 * N_VECTORS**2 / rate:.1f} µs, and a rebase, of 3 N³, "
        f"{3e3 * N_VECTORS**3 / rate:.1f} ms."
    )


def main() -> None:
    names = [*RACES, *LEARNERS, *SPEED_SETS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"any of: {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, help="use no more rows than this")
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    if unknown := set(args.only) - set(names):
        parser.error(f"{min(unknown)!r} is not one of: {', '.join(names)}")
    if args.write and (args.only or args.rows):
        parser.error("--write needs a full run")

    # Words of one kind are alternatives; words of different kinds narrow down.
    data_sets, races, learners = (
        [name for name in kind if name in args.only] or list(kind)
        for kind in (SPEED_SETS, RACES, LEARNERS)
    )
    outcomes, rate = {}, multiply_adds_a_second()
    for data in data_sets:
        print(data)
        for name in races:
            for learner in learners:
                outcome = RACES[name].run(learner, data, args.rounds, args.rows)
                outcomes[name, learner, data] = outcome
                times = f"{outcome.ours:.2f} µs against {outcome.rival:.2f}"
                ratio = f"{1 / outcome.cost:.2f} times as fast"
                print(f"  {name}, {learner}: {times}, {ratio}", flush=True)
    if not args.only:
        tables = {
            "speed": means(outcomes),
            "speed by set": set_by_set(outcomes),
            "parts": parts(rate, args.rounds),
        }
        for name, text in tables.items():
            print(f"\n{text}")
            if args.write:
                report.write_section("performance.md", name, text)


if __name__ == "__main__":
    main()
