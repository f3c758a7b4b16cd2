"""How a `Detector` ranks the raw tables, beside boosting and Vowpal Wabbit."""

import argparse
import warnings

import numpy as np

from benchmarks import report
from benchmarks.event_tables import GENERATED, live_scores, load_table, table_names
from benchmarks.peers.raw import kept_results

PEERS = {
    "feature store": "feature store",
    "LightGBM": "LightGBM",
    "CatBoost": "CatBoost",
    "VW": "Vowpal Wabbit",
}
# The tables on which an entity's recent course matters most.
COURSES = "bitcoin_otc", "diabetes_readmit", "drive_failures", "luflow"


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

    own, peers = {}, kept_results()
    for name in args.tables or dict.fromkeys([*table_names(), *COURSES, *GENERATED]):
        table = load_table(name)
        own[name] = table.judge(live_scores(table, learner=args.learner))
        print(name, *(f"{figure:.4f}" for figure in own[name]), flush=True)
    if args.tables:
        return

    def compared(names: list[str], keys: list[str]) -> dict[str, np.ndarray]:
        rows = {n: np.array([own[n], *(peers[n, key] for key in keys)]) for n in names}
        return rows | {"**mean**": np.mean(list(rows.values()), axis=0)}

    store = ["feature store"]
    courses = compared([*COURSES], store)
    courses |= {name: compared([name], store)[name] for name in GENERATED}
    sections = {
        "events": (PEERS, compared(table_names(), [*PEERS.values()])),
        "courses": (store, courses),
    }
    for section, (header, rows) in sections.items():
        lines = [[name, *cells(row)] for name, row in rows.items()]
        text = report.table(("table", "koil", *header), lines)
        print(f"\n{text}")
        if args.write:
            report.write_section("memory.md", section, text)


if __name__ == "__main__":
    main()
