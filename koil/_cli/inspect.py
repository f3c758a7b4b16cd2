"""`koil inspect`: what a saved model is, what it reads and how well it did."""

import argparse
import json
import math

from koil._cli import options
from koil._cli.configure import load_model
from koil._cli.console import percent, print_table
from koil._cli.train import describe_results
from koil._detector.pipeline import Pipeline
from koil._runs.train import Results
from koil.alerts import AlertThreshold

DESCRIPTION = """\
Show a model's learner, columns, threshold and last results."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_saved_model(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    facts = _facts(load_model(args, args.model)[0])
    if args.json:
        print(json.dumps(facts, indent=2, default=repr))
        return 0
    print_table(_describe(facts))
    if facts["last_run"]:
        print("\nThe last whole run of koil train:")
        print_table(describe_results(facts["last_run"]))
    return 0


def _facts(pipeline: Pipeline) -> Results:
    learner, schema = pipeline.model.learner, pipeline.schema
    labelling = pipeline.labelling
    labels = labelling if pipeline.is_bare_learner else labelling and labelling.classes
    unfinished, settings = pipeline.bookmarks.get("unfinished"), pipeline.settings
    is_positive = learner.stored()[1]
    return {
        "learner": learner.kind,
        "parameters": learner.spec.parameters,
        "rows": pipeline.n_learned,
        "stored_vectors": [int((~is_positive).sum()), int(is_positive.sum())],
        "label": schema.label,
        "positive": labels and labels.positive,
        "negative": labels and labels.negative,
        "features": schema.n_features,
        "columns": (pipeline.names or [])
        if pipeline.is_bare_learner
        else schema.describe(),
        "alerts": pipeline.threshold and _alert_facts(pipeline.threshold),
        "negative_after": settings.negative_after,
        "let_through": settings.let_through,
        "kept_events": pipeline.n_kept,
        "ledger_is_missing": pipeline.ledger.is_missing,
        "stopped_after_rows": unfinished["rows"] if unfinished else None,
        "last_run": pipeline.bookmarks.get("last_run") or None,
        "health": pipeline.health(),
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
    negatives, positives = facts["stored_vectors"]
    rows.append(("Vectors", f"{positives:,} positive, {negatives:,} negative"))
    if facts["alerts"]:
        rows.append(("Alerts", _describe_threshold(facts["alerts"])))
    if stopped := facts["stopped_after_rows"]:
        rows.append(("Unfinished", f"a checkpoint, {stopped:,} rows into its file"))
    health = facts["health"]
    if facts["kept_events"]:
        rows.append(("Events", _describe_events(facts)))
    if health["memory"]:
        shares = [(k, v) for k, v in health["memory"].items() if isinstance(v, float)]
        used = [f"{percent(share)} of {name}" for name, share in shares]
        rows.append(("Memory in use", ", ".join(used)))
    rows += [("Moved", f"{name}: {how}") for name, how in health["moved"].items()]
    rows.append(("Features", f"{facts['features']:,}"))
    return rows + [("", column) for column in facts["columns"]]


def _describe_events(facts: Results) -> str:
    if facts["ledger_is_missing"]:
        return f"{facts['kept_events']:,} were kept, in a ledger that is missing"
    health = facts["health"]
    return (
        f"{facts['kept_events']:,} kept: {health['waiting']:,} waiting for labels, "
        f"{health['presumed']:,} presumed negative, {health['blocked']:,} blocked"
    )


def _describe_threshold(alerts: Results) -> str:
    whole = "rows" if alerts["alert_rate"] else "negatives"
    rate = percent(alerts["alert_rate"] or alerts["false_positive_rate"])
    if alerts["threshold"] is None:
        return f"on {rate} of {whole}; too few rows yet to place the threshold"
    return f"on {rate} of {whole}: scores above {alerts['threshold']:.4g}"
