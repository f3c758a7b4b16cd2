"""What a policy is worth in a Detector; the search for one, and its confirmation."""

import argparse
import csv
import runpy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import data, report
from benchmarks.event_tables import load_table, table_names
from koil import BayesianKOILClassifier, KOILClassifier, plot
from koil.datasets._mixtures import STREAMS
from koil.evaluation import Comparison, compare, rank
from koil.evaluation._workbench.intervals import Estimate, Interval, paired
from koil.kernels import Gaussian

PAGE = "policy-tutorial.md"
FINALISTS = ["in-use", "rs++", "fifo++"]
RIVALS = ["in-use", "fifo++"]
MOST_ROWS = 20_000
BOTH = ["steady", "drifting"]


def worth(n_jobs: int) -> str:
    """The default Detector against one with next to no buffers, and other policies."""
    learners = {
        "default": "bayesian",
        "budget 2": BayesianKOILClassifier(budget=2),
        **{f"`{p}`": BayesianKOILClassifier(policy=p, budget="auto") for p in RIVALS},
    }

    def in_detector(name: str) -> Comparison:
        stream: object = name
        delay = 0
        if name in data.PAPER_SETS + data.STREAMS:
            stream = data.load(name)
        elif name not in STREAMS:
            frame, y, rows_late = load_table(name)
            stream, delay = (frame, y), min(len(y), MOST_ROWS) // 50 * bool(rows_late)
        found = compare(
            {name: stream},
            learners=learners,
            detector=True,
            delay=delay,
            shuffle=not delay,
            n_rows=MOST_ROWS,
            n_runs=5 if name in STREAMS else 2,
            n_jobs=n_jobs,
        )
        print(
            name,
            f"{found[0].auc:.3f}",
            *(f"{r.difference:+.4f}" for r in found[1:]),
            flush=True,
        )
        return found

    suites = {"16 raw tables": table_names(), "the paper's 14": data.PAPER_SETS}
    suites |= {"7 real streams": data.STREAMS} | {f"`{n}`": [n] for n in STREAMS}
    rows = []
    for suite, names in suites.items():
        with warnings.catch_warnings(action="ignore"):  # of drift, and of mixed columns
            results = list(map(in_detector, names))
        figures = [[(r.auc, r.average_precision) for r in each] for each in results]
        first, *others = np.mean(figures, axis=0)
        cells = ["{:+.3f}/{:+.3f}".format(*other - first) for other in others]
        rows.append([suite, "{:.3f}/{:.3f}".format(*first), *cells])
    return report.table(["suite", *learners], rows)


def ideas(n_jobs: int) -> str:
    found = runpy.run_path(str(report.DOCS.parent / "examples" / "policy_search.py"))
    policies = {name: name for name in ("rs++", "fifo++", "least-loss")}
    policies |= {name: found[name]() for name in ("SlowFIFO", "Expiring", "Ageing")}
    policies["InUse"] = "in-use"  # the same, compiled
    first, *others = compare(BOTH, policies=policies, n_jobs=n_jobs)
    rows = [[f"`{first.name}`", *(f"{s.auc:.3f}" for s in first.streams.values())]]
    rows += [[f"`{r.name}`", *map(difference, r.streams.values())] for r in others]
    return report.table(["policy", *BOTH], rows)


def confirmation(n_jobs: int) -> str:
    def finalists(streams: object, **options: Any) -> Comparison:
        return compare(
            streams, policies=FINALISTS, random_state=1, n_jobs=n_jobs, **options
        )

    def real(names: Sequence[str]) -> dict[str, object]:
        return {name: data.load(name) for name in names}

    bundled = finalists(list(STREAMS))
    plain = finalists(BOTH, learners=[KOILClassifier()])
    tests: dict[str, Sequence[Estimate]] = {
        name: [r.streams[name] for r in bundled] for name in STREAMS
    }
    tests["7 real, shuffled"] = finalists(real(data.STREAMS), n_rows=20_000, n_runs=5)
    tests["4 real, in order"] = finalists(
        real(data.ORDERED_STREAMS), shuffle=False, n_runs=3
    )
    tests |= {f"{n}, defaults": [r.streams[n] for r in plain] for n in BOTH}
    rows = [
        [name, f"{ours.auc:.3f}", *map(difference, theirs)]
        for name, (ours, *theirs) in tests.items()
    ]
    rows.append(["the paper's 14", *papers_protocol()])
    return report.table(["test", *(f"`{name}`" for name in FINALISTS)], rows)


def papers_protocol() -> list[str]:
    """At the published settings; the interval is over the sets."""
    with open(data.data_folder() / "published_settings.csv") as file:
        published = {row["data"]: row for row in csv.DictReader(file)}
    auc = np.zeros((len(FINALISTS), 1, len(data.PAPER_SETS)))
    for j, name in enumerate(data.PAPER_SETS):
        C, gamma = (
            2.0 ** int(published[name][key]) for key in ("log2_C", "log2_gamma")
        )
        for i, policy in enumerate(FINALISTS):
            model = KOILClassifier(policy=policy, kernel=Gaussian(gamma), C=C)
            runs = []
            for seed, (X, y, X_test, y_test) in enumerate(data.folds(name, 4)):
                model.set_params(random_state=seed).fit(X, y)
                runs.append(rank(y_test, model.decision_function(X_test)).auc)
            auc[i, 0, j] = np.mean(runs)
    rivals = (give_or_take(*paired(each, auc[0])[1:]) for each in auc[1:])
    return [f"{auc[0].mean():.3f}", *rivals]


def difference(result: Estimate) -> str:
    return give_or_take(result.difference, result.interval)


def give_or_take(difference: float, interval: Interval | None) -> str:
    assert interval
    return f"{difference:+.3f}±{interval[1] - difference:.3f}"


def draw() -> None:
    policies = ["fifo++", "least-loss", "in-use"]
    figure = plot.buffers_over_time(compare("drifting", policies=policies, n_runs=1))
    figure.savefig(report.DOCS / "images" / "buffers.png", dpi=70)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    parser.add_argument("--jobs", type=int, default=-1)
    sections = {section.__name__: section for section in (worth, ideas, confirmation)}
    parser.add_argument("--only", choices=sections)
    args = parser.parse_args()
    for section in [sections[args.only]] if args.only else sections.values():
        text = section(args.jobs)
        print(text, end="\n\n")
        if args.write:
            report.write_section(PAGE, section.__name__, text)
    if args.write and not args.only:
        draw()


if __name__ == "__main__":
    main()
