"""Archive Detectors with events in every state, and what they answered next.

Run as `python -m tests.released.make_busy` when the file format is new. It never
replaces a file. The paper's learner is used, since its arithmetic never changes.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

from koil import Detector
from koil._cli import main
from koil._persistence.container import FORMAT

BUSY = Path(__file__).parent / "busy"


def rows(kind, start, stop):
    n = np.arange(start, stop)
    y, amounts = (n % 11 == 0).astype(int), np.round(np.sin(n) + (n % 11 == 0), 3)
    if kind == "sparse":
        places = np.arange(len(n)), n % 7 * 30
        return sparse.csr_array((amounts, places), (len(n), 200)), y
    pairs = zip(n.tolist(), amounts.tolist(), strict=True)
    return [{"shop": f"S{i % 61}", "amount": amount} for i, amount in pairs], y


def ids(start, stop):
    return [("tx", i) if i % 2 else f"P{i}" for i in range(start, stop)]


def busy(kind, n_rows, detector):
    """With delayed rows, and events that are settled, held and waiting."""
    detector.test_then_train(*rows(kind, 0, n_rows), delay=90)
    detector.observe(rows(kind, n_rows, n_rows + 60)[0], id=ids(0, 60))
    detector.label(ids(0, 10), [0] * 9 + [1])
    detector.label(ids(30, 40), 1)
    return detector


def unscaled():
    """Only format 2 could be trained so."""
    records, y = rows("table", 0, 300)
    lines = [
        f"{r['shop']},{r['amount']},{c}\n" for r, c in zip(records, y, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows.csv").write_text("".join(["shop,amount,y\n", *lines]))
        options = ["--label", "y", "--learner", "koil", "--budget", "8", "--no-scaling"]
        main(["train", f"{folder}/rows.csv", "-o", f"{folder}/model", *options])
        return Detector.load(f"{folder}/model")


def make(name):
    if name == "unscaled":
        return busy("table", 100, unscaled())
    detector = Detector("koil", memory_size=50_000, alert_rate=0.1, random_state=0)
    detector.set_params(learner__budget=8, negative_after=None)
    kind = "sparse" if name == "sparse" else "table"
    return busy(kind, 200 if name == "young" else 2100, detector)


if __name__ == "__main__":
    BUSY.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    for name in ["table", "young", "sparse", *["unscaled"] * (FORMAT == 2)]:
        if not (path := BUSY / f"format-{FORMAT}-{name}.koil").exists():
            detector = make(name)
            checked, _ = rows(name, 5000, 5020)
            health = detector.health()
            expected = {key: health[key] for key in ("learned", "waiting", "held")}
            expected["scores"] = detector.decision_function(checked).tolist()
            detector.save(path, metadata=expected)
