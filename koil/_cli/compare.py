"""`koil compare`: find out whether a policy, kernel or setting ranks better."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from koil import plot
from koil._cli import options
from koil._cli.configure import check_image
from koil._cli.console import progress_bar, with_flags
from koil._cli.plugins import load_plugins, make_rival
from koil._core.state import State
from koil._detector.settings import Settings
from koil._extras import require
from koil._learners import LEARNER_NAMES
from koil.datasets._mixtures import STREAMS
from koil.evaluation import Comparison, compare
from koil.evaluation._workbench.streams import Loaded, load_streams
from koil.plot._comparison import new_panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What --plot runs besides, unless several budgets are being compared.
_PLOTTED_BUDGETS, _PLOTTED_RUNS = (10, 30, 100, 200), 4
_PANELS_ACROSS = 3
_HAVE_FLAGS = {"policy", "kernel", "kernels", "budget", "shuffle"}

DESCRIPTION = """\
Run each combination of the choices on the same rows, orders and seeds, and give its
differences in AUC and average precision from the first, with 95% intervals."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "candidates (repeat an option to compare)"
    ).add_argument
    add("--policy", action="append", default=[], help=options.PLUGIN_FORMS)
    add("--kernel", action="append", default=[], help="likewise; for mkl, A,B,...")
    add("--budget", action="append", default=[], type=options.at_least(1), metavar="N")
    add(
        "--learner",
        action="append",
        choices=LEARNER_NAMES,
        help="default: bayesian in a Detector, else koil",
    )
    add(
        "--set",
        dest="settings",
        action="append",
        default=[],
        type=options.setting,
        metavar="NAME=VALUE",
        help="any other parameter, such as policy__rate=4, for those that have it",
    )
    options.add_plugin_option(parser)
    _add_run_options(parser.add_argument_group("runs"))
    add = parser.add_argument_group("results").add_argument
    add("--json", action="store_true", help="print a list, one object a candidate")
    add("--plot", metavar="IMAGE", help="draw AUC against budget and along the stream")
    add(
        "--plot-buffers",
        metavar="IMAGE",
        help="draw the rows kept on the first stream, and their ages and weights",
    )
    options.add_column_options(parser.add_argument_group("columns"))
    options.add_file_options(parser)
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help=f"labelled files, or bundled streams (default: {', '.join(STREAMS)})",
    )


def _add_run_options(group: argparse._ArgumentGroup) -> None:
    add, count = group.add_argument, options.at_least(1)
    add("--runs", type=count, default=10, metavar="N", help="on each; default: 10")
    add("--rows", type=count, metavar="N", help="at most, in a run")
    add(
        "--shuffle",
        action=argparse.BooleanOptionalAction,
        help="give each run a new order of a file; the default unless it has a clock",
    )
    add(
        "--delay",
        type=options.wait,
        default=0,
        metavar="ROWS|TIME",
        help="learn each label only after so many more rows, or a time such as 7d",
    )
    add(
        "--detector",
        action=argparse.BooleanOptionalAction,
        help="run the learners in a Detector; the default for tables, and with --delay",
    )
    add("--no-scaling", action="store_true", help="run them bare, on unscaled features")
    add("--seed", type=options.at_least(0), default=0, metavar="N", help="default: 0")
    add("--jobs", type=int, default=-1, metavar="N", help="default: one for each core")


def run(args: argparse.Namespace) -> int:
    for image in filter(None, [args.plot, args.plot_buffers]):
        check_image(Path(image))
    load_plugins(args.plugins)
    choices = _choices(args)
    streams = _streams(args)
    comparison = _compare("Comparing", streams, choices)
    if args.json:
        print(json.dumps([result.to_dict() for result in comparison], indent=2))
    else:
        print(with_flags(str(comparison)))
    sys.stdout.flush()

    if args.plot_buffers:
        _save(plot.buffers_over_time(comparison), args.plot_buffers)
    if args.plot:
        by_budget = comparison
        if len(set(args.budget)) < 2:
            choices["budgets"] = sorted({*_PLOTTED_BUDGETS, *args.budget})
            choices["n_runs"] = min(args.runs, _PLOTTED_RUNS)
            by_budget = _compare("Trying other budgets", streams, choices)
        _save(_draw(comparison, by_budget), args.plot)
    return 0


def _choices(args: argparse.Namespace) -> State:
    settings: dict[str, list[object]] = {}
    for name, value in args.settings:
        if name in _HAVE_FLAGS:
            raise ValueError(f"Use --{name.removesuffix('s')}, not --set {name}.")
        settings.setdefault(name, []).append(value)
    return {
        "learners": args.learner,
        "policies": [(spec, make_rival("policy", spec)) for spec in args.policy],
        "kernels": [(spec, _kernel(spec)) for spec in args.kernel],
        "budgets": args.budget,
        "settings": settings,
        "detector": args.detector,
        "delay": args.delay,
        "n_runs": args.runs,
        "n_rows": args.rows,
        "shuffle": args.shuffle,
        "scale": not args.no_scaling,
        "random_state": args.seed,
        "n_jobs": args.jobs,
    }


def _kernel(spec: str) -> object:
    kernels = [make_rival("kernel", part) for part in spec.split(",")]
    return kernels if len(kernels) > 1 else kernels[0]


def _streams(args: argparse.Namespace) -> dict[str, Loaded | str]:
    """Read each file once: a plot may need it again, and it may be a pipe."""
    given = options.reader_options(args)
    given = {k: v for k, v in given.items() if v is not False or k == "header"}
    raw = args.detector is not False and not args.no_scaling
    return load_streams(args.files or None, Settings(), given, raw=raw)


def _compare(
    title: str, streams: dict[str, Loaded | str], choices: State
) -> Comparison:
    with progress_bar(title, unit="runs") as line:

        def advance(n_done: int, total: int) -> None:
            line.total = total
            line.update(n_done - line.n)

        return compare(streams, progress=advance, **choices)


def _draw(comparison: Comparison, by_budget: Comparison) -> "Figure":
    streams: Sequence[str] = list(comparison[0].streams)
    n_panels = 1 + len(streams)
    n_across = min(n_panels, _PANELS_ACROSS)
    figure, grid = new_panels(-(-n_panels // n_across), n_across)
    plot.auc_against_budget(by_budget, ax=grid.flat[0])
    title = "all streams" if len(streams) > 1 else streams[0]
    grid.flat[0].set_title(title, parse_math=False)
    for stream, ax in zip(streams, grid.flat[1:], strict=False):
        plot.auc_along_stream(comparison, stream, ax=ax)
    for ax in grid.flat[n_panels:]:
        ax.remove()
    return figure


def _save(figure: "Figure", path: str) -> None:
    figure.savefig(path, dpi=110)
    require("matplotlib.pyplot", extra="plot").close(figure)
