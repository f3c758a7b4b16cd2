"""Copy the tables that `koil reproduce` wrote into the docs."""

import argparse
from pathlib import Path

from benchmarks.report import cells_of, table, write_section

# The page's markers, by the headings in tables.md.
SECTIONS = {
    "Table II: synthetic sets": "synthetic",
    "Table III: one kernel": "one kernel",
    "FIFO++ at the published settings": "published",
    "Table IV: multiple kernels": "multiple kernels",
    "Policies beside an unlimited budget": "compensation",
    "Mean AUC by budget": "budgets",
}
MEANS_ONLY = {"compensation", "published", "synthetic"}


def narrowed(text: str, name: str) -> str:
    """The same table, with each of the paper's figures in brackets after ours."""
    header, *rows = cells_of(text.replace(" ± ", "±"))
    if name in MEANS_ONLY:
        rows = [row for row in rows if row[0].startswith("**")]
    places = [j for j, title in enumerate(header) if title != "paper"]

    def cell(row: list[str], j: int) -> str:
        ours = row[j].partition("±")[0]
        return f"{ours} ({row[j + 1]})" if header[j + 1 : j + 2] == ["paper"] else ours

    cells = [[cell(row, j) for j in places] for row in rows]
    return table([header[j] for j in places], cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the output of koil reproduce")
    report = (parser.parse_args().folder / "tables.md").read_text("utf-8")
    tables = dict(part.split("\n", 1) for part in report.split("### ")[1:])
    for heading, name in SECTIONS.items():
        write_section("reproduction.md", name, narrowed(tables[heading], name))
