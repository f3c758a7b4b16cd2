"""`koil inspect`: what a saved model is, what it reads and how well it did."""

import argparse
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from koil._cli.report import Results, describe_results, percent, print_table

if TYPE_CHECKING:
    from koil._cli.detector import Detector
    from koil.alerts import AlertThreshold


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "inspect",
        help="describe a saved model",
        description="Show a model's learner, columns, threshold and last results.",
    )
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from koil._cli.detector import Detector

    facts = _facts(Detector.load(args.model))
    if args.json:
        print(json.dumps(facts, indent=2, default=repr))
        return 0
    print_table(_describe(facts))
    if facts["last_run"]:
        print("\nThe last whole run of koil train:")
        print_table(describe_results(facts["last_run"]))
    return 0


def _facts(detector: "Detector") -> Results:
    model, schema = detector.model, detector.schema
    negative, positive = model.classes_.tolist()
    stored = getattr(model, "n_support_", None)
    names = list(getattr(model, "feature_names_in_", []))
    return {
        "learner": type(model).__name__,
        "parameters": model.get_params(deep=False),
        "rows": model.n_samples_seen_,
        "stored_vectors": None if stored is None else stored.tolist(),
        "label": schema.label if schema else None,
        "positive": schema.positive if schema else positive,
        "negative": schema.negative if schema else negative,
        "features": model.n_features_in_,
        "columns": schema.describe() if schema else names,
        "alerts": detector.alerts and _alert_facts(detector.alerts),
        "stopped_after_rows": detector.unfinished and detector.unfinished["rows"],
        "last_run": detector.last_run or None,
    }


def _alert_facts(alerts: "AlertThreshold") -> Results:
    return {
        "false_positive_rate": alerts.false_positive_rate,
        "alert_rate": alerts.alert_rate,
        "threshold": None if math.isinf(alerts.threshold) else alerts.threshold,
    }


def _describe(facts: Results) -> list[tuple[str, str]]:
    parameters = [f"{name}={value!r}" for name, value in facts["parameters"].items()]
    rows = [
        ("Learner", facts["learner"]),
        ("Parameters", " ".join(", ".join(parameters).split())),
        ("Rows learned", f"{facts['rows']:,}"),
        ("Positive", f"{facts['label'] or 'label'} = {facts['positive']}"),
    ]
    if facts["stored_vectors"]:
        negatives, positives = facts["stored_vectors"]
        rows.append(("Vectors", f"{positives:,} positive, {negatives:,} negative"))
    if facts["alerts"]:
        rows.append(("Alerts", _describe_threshold(facts["alerts"])))
    if stopped := facts["stopped_after_rows"]:
        rows.append(("Unfinished", f"a checkpoint, {stopped:,} rows into its file"))
    rows.append(("Features", f"{facts['features']:,}"))
    return rows + [("", column) for column in facts["columns"]]


def _describe_threshold(alerts: Results) -> str:
    whole = "rows" if alerts["alert_rate"] else "negatives"
    rate = percent(alerts["alert_rate"] or alerts["false_positive_rate"])
    if alerts["threshold"] is None:
        return f"on {rate} of {whole}; too few rows yet to place the threshold"
    return f"on {rate} of {whole}: scores above {alerts['threshold']:.4g}"
