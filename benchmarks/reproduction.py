"""Copy the tables that `koil reproduce` wrote into the docs."""

import argparse
from pathlib import Path

from benchmarks.report import cells_of, table, write_section

# The page's markers, by the headings in tables.md.
SECTIONS = {
    "Mean AUC by repeat": "repeats",
    "Table II: synthetic sets": "synthetic",
    "Table III: one kernel": "one kernel",
    "FIFO++ at the published settings": "published",
    "Table IV: multiple kernels": "multiple kernels",
    "Policies beside an unlimited budget": "compensation",
    "Mean AUC by budget": "budgets",
}


def narrowed(text: str) -> str:
    """The same table with no spaces around its ±, so that it fits a page."""
    header, *rows = cells_of(text.replace(" ± ", "±"))
    return table(header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the output of koil reproduce")
    report = (parser.parse_args().folder / "tables.md").read_text("utf-8")
    tables = dict(part.split("\n", 1) for part in report.split("### ")[1:])
    for heading, name in SECTIONS.items():
        write_section("reproduction.md", name, narrowed(tables[heading]))
