"""The results of a pass over a file, as text or JSON."""

import json
import sys

from koil._detector.results import Results
from koil._features.names import printable


def note(message: str) -> None:
    """Tell the user something that is not a result."""
    print(f"koil: {printable(message)}", file=sys.stderr)


def print_results(results: Results, *, as_json: bool) -> None:
    """Print `results` to standard output."""
    if as_json:
        print(json.dumps(results, indent=2, allow_nan=False))
    else:
        print_table(describe_results(results))


def print_table(rows: list[tuple[str, str]]) -> None:
    """Print names and values in two columns."""
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        print(f"{name:{width}}  {printable(value)}")


def describe_results(results: Results) -> list[tuple[str, str]]:
    """Return a name and a value for each line of the text form."""
    source = f"{results['rows']:,} from {results['file']}"
    if results["unlabelled_rows"]:
        source += f", and {results['unlabelled_rows']:,} skipped for want of a label"
    if results.get("skipped_rows"):
        source += f", and {results['skipped_rows']:,} skipped as bad"
    rows = [
        ("Rows", source),
        ("Positive", _describe_positives(results)),
        ("Learner", results["learner"]),
    ]
    if delay := results["delay"]:
        rows.append(
            ("Label delay", delay if isinstance(delay, str) else f"{delay:,} rows")
        )
    if results["auc"] is None:
        rows.append(("AUC", "undefined: it takes rows of both classes"))
    else:
        rows += _describe_metrics(results)
    if results["alerts"]:
        rows.append(("Alerts", _describe_alerts(results["alerts"])))
    if "model" in results:
        rows.append(("Saved", results["model"]))
    return rows


def _describe_positives(results: Results) -> str:
    label = "label" if results["label"] is None else results["label"]
    share = results["positives"] / max(results["rows"], 1)
    return (
        f"{label} = {results['positive']}, "
        f"in {results['positives']:,} rows ({percent(share)})"
    )


def _describe_metrics(results: Results) -> list[tuple[str, str]]:
    recent = results["recent"]

    def with_recent(name: str) -> str:
        overall = f"{results[name]:.4f}"
        if recent["rows"] == results["rows"]:
            return overall
        value = "undefined" if recent[name] is None else f"{recent[name]:.4f}"
        return f"{overall}  (last {recent['rows']:,} rows: {value})"

    auc = with_recent("auc")
    if results["auc_error"] >= 0.00005:
        auc += f"  overall within {results['auc_error']:.4f} of exact"
    rate = percent(results["recall_false_positive_rate"])
    return [
        ("AUC", auc),
        ("Average precision", with_recent("average_precision")),
        (f"Recall at {rate} FPR", with_recent("recall")),
        ("Control AUC", f"{results['control_auc']:.4f}  (from past labels alone)"),
    ]


def _describe_alerts(alerts: Results) -> str:
    shares = [
        f"{percent(alerts[name])} of {whole}"
        for name, whole in [
            ("alert_rate", "rows"),
            ("false_positive_rate", "negatives"),
            ("recall", "positives"),
        ]
        if alerts[name] is not None
    ]
    return f"{alerts['count']:,}, on {', '.join(shares)}" if shares else "0"


def percent(share: float) -> str:
    """Write a share as a percentage, to three digits."""
    return f"{100 * share:.3g}%"
