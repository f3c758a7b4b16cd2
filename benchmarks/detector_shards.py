"""What it costs a Detector in AUC to learn a raw table in eight Dask partitions."""

import argparse
import warnings

import dask.dataframe as dd
import pandas as pd
from sklearn.metrics import roc_auc_score

import koil.dask
from benchmarks import data, report
from koil import Detector

N_SHARDS = 8


def measure(name: str) -> list[str]:
    """Learn 70% of the shuffled rows, and score the rest."""
    table = pd.read_parquet(data.data_folder() / "events" / f"{name}.parquet")
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    train, test = table[: int(0.7 * len(table))], table[int(0.7 * len(table)) :]
    model = Detector(random_state=0)
    merged = koil.dask.fit(model, dd.from_pandas(train, N_SHARDS), "label")
    model.fit(train.drop(columns="label"), train["label"])
    X, y = test.drop(columns="label"), test["label"]
    aucs = [roc_auc_score(y, fitted.decision_function(X)) for fitted in (model, merged)]
    return [name, *(f"{auc:.3f}" for auc in aucs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # about the tables' columns
    sets = pd.read_csv(data.data_folder() / "events" / "sets.csv")
    unordered = sets["name"][sets["label_delay"].isna()]
    text = report.table(
        ["table", "one pass", f"{N_SHARDS} shards"], list(map(measure, unordered))
    )
    print(text)
    if args.write:
        report.write_section("scaling.md", "detector-shards", text)


if __name__ == "__main__":
    main()
