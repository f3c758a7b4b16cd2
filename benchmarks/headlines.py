"""Copy the README's figures from the tables in the docs. It measures nothing."""

from benchmarks.report import DOCS, read_table, table, write_section

README = DOCS.parent / "README.md"
RAW = {
    "koil": "**koil's `Detector`**",
    "VW": "Vowpal Wabbit",
    "CatBoost": "CatBoost, retrained",
    "LightGBM": "LightGBM, retrained",
    "feature store": "LightGBM on a feature store, retrained",
}
LEARNERS = (
    "`BayesianKOILClassifier`",
    "`KOILClassifier`",
    "Nystroem + SGD",
    "Vowpal Wabbit, `--nn 10`",
    "River adaptive forest",
    "Batch gradient boosting",
)
COLUMNS = {
    "AUC, paper": "AUC, the paper's 14 sets",
    "AUC, shuffled": "AUC, 7 larger streams",
    "rows learned a second": "rows learned a second",
}
# The page's marker, a row of its table, and what the row's last cell says.
SPEEDS = (
    ("fit", "geometric mean", "`fit` runs at {} the speed of LightGBM's"),
    ("records", "`observe` and `label`", "`observe` with `label` at {} that of River"),
)


def raw_tables() -> str:
    means = read_table("memory.md", "events")["**mean**"]
    rows = [[title, *means[column].split("/")] for column, title in RAW.items()]
    text = table(["", "AUC", "average precision"], rows)
    speeds = [
        words.format([*measured[row].values()][-1])
        for name, row, words in SPEEDS
        if (measured := read_table("detector-speed.md", name))
    ]
    link = "[On one core](docs/evidence/detector-speed.md)"
    return f"{text}\n\n{link}, {', and '.join(speeds)}." if speeds else text


def numeric() -> str:
    measured = read_table("performance.md", "peers")
    rows = [[name, *map(measured[name].get, COLUMNS)] for name in LEARNERS]
    return table(["", *COLUMNS.values()], rows)


if __name__ == "__main__":
    write_section(README, "numeric", numeric())
    write_section(README, "raw tables", raw_tables())
