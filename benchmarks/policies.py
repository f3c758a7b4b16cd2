"""The search for a policy, and the tests of the one that it found."""

import argparse
import csv
import runpy
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import data, report
from koil import KOILClassifier, plot
from koil.datasets._mixtures import STREAMS
from koil.evaluation import compare, rank
from koil.evaluation._workbench.intervals import Estimate, estimate
from koil.kernels import Gaussian

PAGE = "policy-tutorial.md"
FINALISTS = ["in-use", "rs++", "fifo++"]
BOTH = ["steady", "drifting"]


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
    def finalists(streams: Any, **options: Any) -> Any:
        return compare(
            streams, policies=FINALISTS, random_state=1, n_jobs=n_jobs, **options
        )

    def real(names: Sequence[str]) -> dict[str, Any]:
        return {name: data.load(name) for name in names}

    bundled = finalists(list(STREAMS))
    plain = finalists(BOTH, learners=[KOILClassifier()])
    tests = {name: [r.streams[name] for r in bundled] for name in STREAMS}
    tests["7 real, shuffled"] = finalists(real(data.STREAMS), n_rows=20_000, n_runs=5)
    tests["4 real, in order"] = finalists(
        real(data.ORDERED_STREAMS), shuffle=False, n_runs=3
    )
    tests |= {f"{n}, defaults": [r.streams[n] for r in plain] for n in BOTH}
    tests["the paper's 14"] = papers_protocol()
    rows = [
        [name, f"{ours.auc:.3f}", *map(difference, theirs)]
        for name, (ours, *theirs) in tests.items()
    ]
    return report.table(["test", *(f"`{name}`" for name in FINALISTS)], rows)


def papers_protocol() -> list[Estimate]:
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
    return [estimate(each, auc[0], []) for each in auc]


def difference(result: Estimate) -> str:
    assert result.interval
    return f"{result.difference:+.3f}±{result.interval[1] - result.difference:.3f}"


def draw() -> None:
    policies = ["fifo++", "least-loss", "in-use"]
    figure = plot.buffers_over_time(compare("drifting", policies=policies, n_runs=1))
    figure.savefig(report.DOCS / "images" / "buffers.png", dpi=70)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    for section in (ideas, confirmation):
        text = section(args.jobs)
        print(text, end="\n\n")
        if args.write:
            report.write_section(PAGE, section.__name__, text)
    if args.write:
        draw()


if __name__ == "__main__":
    main()
