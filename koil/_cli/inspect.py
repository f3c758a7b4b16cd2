"""`koil inspect`: what a saved model is, what it reads and how well it did."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

from koil import Detector
from koil._cli.plugins import add_plugin_option, load_plugins
from koil._cli.report import describe_results, percent, print_table
from koil._detector.results import Results
from koil.alerts import AlertThreshold


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "inspect",
        help="describe a saved model",
        description="Show a model's learner, columns, threshold and last results.",
    )
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_plugin_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    load_plugins(args.plugins)
    facts = _facts(Detector.load(args.model))
    if args.json:
        print(json.dumps(facts, indent=2, default=repr))
        return 0
    print_table(_describe(facts))
    if facts["last_run"]:
        print("\nThe last whole run of koil train:")
        print_table(describe_results(facts["last_run"]))
    return 0


def _facts(detector: Detector) -> Results:
    model, state = detector.learner_, detector._fitted()
    schema, threshold = state.engine.schema, state.engine.stream.threshold
    stored = getattr(model, "n_support_", None)
    labels: Any = state.labelling
    if labels is not None and state.origin != "learner":
        labels = labels.classes
    return {
        "learner": type(model).__name__,
        "parameters": model.get_params(deep=False),
        "rows": model.n_samples_seen_,
        "stored_vectors": None if stored is None else stored.tolist(),
        "label": schema.label,
        "positive": labels and labels.positive,
        "negative": labels and labels.negative,
        "features": schema.n_features,
        "columns": (state.names or [])
        if state.origin == "learner"
        else schema.describe(),
        "alerts": threshold and _alert_facts(threshold),
        "stopped_after_rows": state.n_rows_before_stop or None,
        "last_run": state.last_run or None,
        "health": detector.health(),
    }


def _alert_facts(alerts: AlertThreshold) -> Results:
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
    health = facts["health"]
    if health["waiting"]:
        rows.append(("Waiting", f"{health['waiting']:,} events, for their labels"))
    if health["memory"]:
        shares = [(k, v) for k, v in health["memory"].items() if isinstance(v, float)]
        used = [f"{percent(share)} of {name}" for name, share in shares]
        rows.append(("Memory in use", ", ".join(used)))
    rows += [("Moved", f"{name}: {how}") for name, how in health["moved"].items()]
    rows.append(("Features", f"{facts['features']:,}"))
    return rows + [("", column) for column in facts["columns"]]


def _describe_threshold(alerts: Results) -> str:
    whole = "rows" if alerts["alert_rate"] else "negatives"
    rate = percent(alerts["alert_rate"] or alerts["false_positive_rate"])
    if alerts["threshold"] is None:
        return f"on {rate} of {whole}; too few rows yet to place the threshold"
    return f"on {rate} of {whole}: scores above {alerts['threshold']:.4g}"
