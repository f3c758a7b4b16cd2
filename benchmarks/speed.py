"""Time koil against its rivals in turns, on hard and on easy streams."""

import argparse
from statistics import geometric_mean

from benchmarks import growth, report
from benchmarks.data import EASY_SETS, HARD_SETS, SPEED_SETS
from benchmarks.models import LEARNERS, learner_title, make_learner
from benchmarks.races import RACES, Outcome, prepared
from benchmarks.timing import multiply_adds_a_second

# By race, learner and data.
Outcomes = dict[tuple[str, str, str], Outcome]

MULTIPLY_ADDS_IN_EXP = 14


def kernel_row_limit(n_features: int, rate: float) -> float:
    """The microseconds that a full Gaussian kernel row would take at this peak rate."""
    n_vectors = 2 * make_learner("koil").budget
    return 1e6 * n_vectors * (n_features + MULTIPLY_ADDS_IN_EXP) / rate


def means(outcomes: Outcomes) -> str:
    rows = []
    for name, race in RACES.items():
        for learner in race.learners:
            found = {data: outcomes[name, learner, data] for data in SPEED_SETS}
            ratios = [
                f"{geometric_mean(1 / found[data].cost for data in group):.2f}"
                for group in (HARD_SETS, EASY_SETS, SPEED_SETS)
            ]
            time = f"{geometric_mean(each.ours for each in found.values()):.2f}"
            rows.append([race.task, learner_title(learner), time, race.rival, *ratios])
    header = ["task", "learner", "µs a row", "against", "hard", "easy", "all"]
    return f"{report.table(header, rows)}\n\n{report.machine('river')}"


def set_by_set(outcomes: Outcomes, limits: dict[str, float]) -> str:
    columns = {
        f"{title}, {task}": (race, learner)
        for race, task in [("fit", "`fit`"), ("score", "scoring")]
        for learner, title in [("bayes", "Bayesian"), ("koil", "KOIL")]
    }
    rows = []
    for data, limit in limits.items():
        found = [outcomes[race, learner, data] for race, learner in columns.values()]
        cells = [f"{each.ours:.2f} ({1 / each.cost:.1f}×)" for each in found]  # noqa: RUF001
        rows.append([data, f"{limit:.2f}", *cells])
    return report.table(["data", "limit", *columns], rows)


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
    outcomes, limits, rate = {}, {}, multiply_adds_a_second()
    for data in data_sets:
        limits[data] = kernel_row_limit(prepared(data).X_train.shape[1], rate)
        print(f"{data}: a kernel row takes at least {limits[data]:.2f} µs")
        for name in races:
            for learner in (each for each in RACES[name].learners if each in learners):
                outcome = RACES[name].run(learner, data, args.rounds, args.rows)
                outcomes[name, learner, data] = outcome
                times = f"{outcome.ours:.2f} µs against {outcome.rival:.2f}"
                ratio = f"{1 / outcome.cost:.2f} times as fast"
                print(f"  {name}, {learner}: {times}, {ratio}", flush=True)
    if not args.only:
        tables = {
            "speed": means(outcomes),
            "speed by set": set_by_set(outcomes, limits),
        }
        growth.publish(tables.items(), write=args.write)
        growth.publish(growth.tables(learners), write=args.write)


if __name__ == "__main__":
    main()
