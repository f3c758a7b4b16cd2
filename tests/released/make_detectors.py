"""Archive Detectors that Python saved in the midst of their work.

Run as `python -m tests.released.make_detectors` when the file format is new. It never
replaces a file.
"""

from pathlib import Path

from koil import Detector
from koil._persistence.container import FORMAT
from koil.datasets import payment_stream

DETECTORS = Path(__file__).parent / "detectors"
N_WAITING, N_CHECKED = 30, 20
# By name: the learner, and its rows. A young model still holds all of its rows.
MODELS = {
    "bayesian": ("bayesian", 2100),
    "koil": ("koil", 2100),
    "mkl": ("mkl", 2100),
    "young": ("bayesian", 300),
}


def write(path, learner, n_rows):
    """The records to check and what was said of them go in as metadata."""
    stream = payment_stream(batch_size=n_rows + N_WAITING + N_CHECKED, random_state=0)
    records, y = next(stream)
    records = [record | {"time": str(record["time"])} for record in records]
    detector = Detector(learner, alert_rate=0.1, memory_size=100_000, random_state=0)
    detector.set_params(learner__budget=8).fit(records[:n_rows], y[:n_rows])
    ids = [f"P{i}" for i in range(N_WAITING)]
    detector.observe(records[n_rows:-N_CHECKED], id=ids)
    checked = records[-N_CHECKED:]
    expected = {
        "records": checked,
        "scores": detector.decision_function(checked).tolist(),
        "probabilities": detector.predict_proba(checked)[:, 1].tolist(),
        "threshold": detector.threshold_,
        "ids": ids,
        "labels": y[n_rows:-N_CHECKED].tolist(),
    }
    detector.save(path, metadata=expected)


if __name__ == "__main__":
    DETECTORS.mkdir(exist_ok=True)
    for name, model in MODELS.items():
        if not (path := DETECTORS / f"format-{FORMAT}-{name}.koil").exists():
            write(path, *model)
