"""The test of the Fraud Detection Handbook, chapter 3, from its four raw columns."""

import argparse
import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import report
from benchmarks.event_tables import load_table
from koil import Detector
from koil.evaluation import precision_at_k

HEADER = ("", "AUC", "average precision", "card precision at 100 a day")
PUBLISHED = {
    "its logistic regression": (0.871, 0.606, 0.291),
    "its random forest": (0.867, 0.658, 0.287),
    "its XGBoost": (0.862, 0.639, 0.273),
}


def judged_rows(frame: pd.DataFrame, y: NDArray[np.int8]) -> NDArray[np.bool_]:
    """The test week, without the cards that are known by then to be compromised."""
    days, cards = frame["TX_DATETIME"].dt.normalize(), frame["CUSTOMER_ID"]
    is_judged = np.zeros(len(y), bool)
    for day in pd.date_range("2018-08-08", "2018-08-14"):
        is_known = days.between("2018-07-25", day - pd.Timedelta(days=8)) & (y == 1)
        is_judged |= ((days == day) & ~cards.isin(cards[is_known])).to_numpy()
    return is_judged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    frame, y, _ = load_table("handbook_transactions")
    scores = Detector(random_state=0).test_then_train(frame, y, delay="7d")
    rows = judged_rows(frame, y)
    frame, y, scores = frame[rows], y[rows], scores[rows]
    top = precision_at_k(
        y, scores, k=100, periods=frame["TX_DATETIME"], entities=frame["CUSTOMER_ID"]
    )
    own = roc_auc_score(y, scores), average_precision_score(y, scores), top
    results = {"koil": own} | PUBLISHED
    text = report.table(
        HEADER, [[name, *(f"{v:.3f}" for v in row)] for name, row in results.items()]
    )
    print(f"{len(y):,} payments, {y.sum()} of them fraud\n\n{text}")
    if args.write:
        report.write_section("memory.md", "handbook", text)


if __name__ == "__main__":
    main()
