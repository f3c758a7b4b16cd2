"""How a `Detector` ranks the raw tables, beside boosting and Vowpal Wabbit."""

import argparse
import warnings

import numpy as np

from benchmarks import report
from benchmarks.event_tables import live_scores, load_table, table_names
from benchmarks.peers.raw import kept_results

PEERS = {"LightGBM": "LightGBM", "CatBoost": "CatBoost", "VW": "Vowpal Wabbit"}
HEADER = ("table", "koil", *PEERS)


def cells(figures: np.ndarray) -> list[str]:
    return [f"{auc:.3f}/{precision:.3f}" for auc, precision in figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="only these")
    parser.add_argument("--learner", default="bayesian")
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    if args.write and (args.tables or args.learner != "bayesian"):
        parser.error("--write needs a full run at the defaults")
    warnings.simplefilter("ignore")  # of drift, of which these tables are full

    peers, results = kept_results(), {}
    for name in args.tables or table_names():
        table = load_table(name)
        own = table.judge(live_scores(table, learner=args.learner))
        results[name] = np.array([own, *(peers[name, key] for key in PEERS.values())])
        print(name, f"{own[0]:.4f} {own[1]:.4f}", flush=True)
    figures = np.array(list(results.values()))
    if not args.tables:
        results["odd tables"] = figures[::2].mean(axis=0)
        results["even tables"] = figures[1::2].mean(axis=0)
    results["**mean**"] = figures.mean(axis=0)
    text = report.table(HEADER, [[name, *cells(row)] for name, row in results.items()])
    print(f"\n{text}")
    if args.write:
        report.write_section("memory.md", "events", text)


if __name__ == "__main__":
    main()
