"""`koil reproduce`: the tables and figures of the KOIL paper."""

import argparse
import sys
import warnings
from pathlib import Path

from koil._cli.console import progress_bar

DESCRIPTION = """\
Tune and test the paper's learners on its synthetic sets and on the data sets in
FOLDER. Prints the tables, and writes them and the figures to the output folder. If
it is interrupted, the same command resumes."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        metavar="FOLDER",
        nargs="?",
        type=Path,
        help="holds .npz or LIBSVM files, and perhaps published_auc.csv and "
        "published_settings.csv (default: the synthetic sets alone)",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("reproduction"),
        help="the output folder (default: %(default)s)",
    )
    parser.add_argument(
        "--sets",
        metavar="NAME,NAME",
        type=lambda text: text.split(","),
        default=[],
        help="only these data sets, such as Syn1,heart",
    )
    parser.add_argument(
        "--positive",
        metavar="NAME=LABEL",
        type=_name_and_label,
        action="append",
        default=[],
        help="rank this class of that data set against the rest; may be repeated",
    )
    parser.add_argument(
        "--exhaustive",
        action="store_true",
        help="try all 441 pairs of C and gamma; takes several times as long",
    )
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=int,
        default=-1,
        help="the processes to use (default: one for each core)",
    )


def _name_and_label(text: str) -> tuple[str, str]:
    name, _, label = text.partition("=")
    if not name or not label:
        raise argparse.ArgumentTypeError(f"expected NAME=LABEL, not {text!r}")
    return name, label


def run(args: argparse.Namespace) -> int:
    from koil._reproduce.data import find_sets, read_published
    from koil._reproduce.experiments import Experiments, ResultLog, Results
    from koil._reproduce.figures import draw_figures
    from koil._reproduce.protocol import Protocol
    from koil._reproduce.tables import Report

    if args.jobs == 0:
        raise ValueError("--jobs cannot be 0.")
    sets = find_sets(args.folder, args.sets, dict(args.positive))
    published = read_published(args.folder)
    args.output.mkdir(parents=True, exist_ok=True)
    log = ResultLog(args.output / "runs.jsonl")
    results: Results = {}
    for place, data in enumerate(sets, 1):
        title, n_known = f"{data.name} (set {place} of {len(sets)})", len(log)
        experiments = Experiments(Protocol(data, args.exhaustive, args.jobs), published)
        with progress_bar(title, unit="experiments", total=len(experiments)) as bar:
            for name, result in experiments.run(log):
                results[data.name, name] = result
                bar.update()
        state = "done" if len(log) > n_known else "done earlier"
        print(f"{title}: {state}", file=sys.stderr)

    tables = Report(sets, results, published).markdown()
    print(tables)
    paths = [args.output / "tables.md"]
    paths[0].write_text(tables + "\n", encoding="utf-8")
    try:
        paths += draw_figures(sets, results, args.output)
    except ImportError as error:
        warnings.warn(f"No figures were drawn. {error}", stacklevel=1)
    print(f"Wrote {', '.join(map(str, paths))}", file=sys.stderr)
    return 0
