"""`koil compare`: find out whether a policy, kernel or setting ranks better."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from koil import plot
from koil._cli import options
from koil._cli.plugins import FORMS, add_plugin_option, load_plugins, make_rival
from koil._cli.progress import Progress
from koil._cli.spelling import with_flags
from koil._extras import require
from koil._rankers.learners import LEARNERS
from koil.datasets._mixtures import STREAMS
from koil.evaluation import Comparison, compare
from koil.evaluation._workbench.streams import read_files
from koil.plot._comparison import new_panels

# What --plot runs besides, unless several budgets are being compared.
_PLOTTED_BUDGETS, _PLOTTED_RUNS = (10, 30, 100, 200), 4
_PANELS_ACROSS = 3
_HAVE_FLAGS = {"policy", "kernel", "kernels", "budget", "shuffle"}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "compare",
        help="find out whether a policy, kernel or budget is better",
        description="Run each combination of the choices on the same rows, orders and "
        "seeds, and give its difference in AUC from the first with a 95% interval.",
    )
    add = parser.add_argument_group(
        "candidates (repeat an option to compare)"
    ).add_argument
    add("--policy", action="append", default=[], help=FORMS)
    add("--kernel", action="append", default=[], help="likewise; for mkl, A,B,...")
    add("--budget", action="append", default=[], type=options.at_least(1), metavar="N")
    add("--learner", action="append", choices=LEARNERS, help="default: koil")
    add(
        "--set",
        dest="settings",
        action="append",
        default=[],
        type=options.setting,
        metavar="NAME=VALUE",
        help="any other parameter, such as policy__rate=4, for those that have it",
    )
    add_plugin_option(parser)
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
    parser.set_defaults(run=run)


def _add_run_options(group: argparse._ArgumentGroup) -> None:
    add, count = group.add_argument, options.at_least(1)
    add("--runs", type=count, default=10, metavar="N", help="on each; default: 10")
    add("--rows", type=count, metavar="N", help="at most, in a run")
    add(
        "--shuffle",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="give each run a new order of a file (the default), or keep the file's",
    )
    add("--no-scaling", action="store_true", help="leave the features in their units")
    add("--seed", type=options.at_least(0), default=0, metavar="N", help="default: 0")
    add("--jobs", type=int, default=-1, metavar="N", help="default: one for each core")


def run(args: argparse.Namespace) -> int:
    for image in filter(None, [args.plot, args.plot_buffers]):
        _check_image(image)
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


def _choices(args: argparse.Namespace) -> dict[str, Any]:
    settings: dict[str, list[Any]] = {}
    for name, value in args.settings:
        if name in _HAVE_FLAGS:
            raise ValueError(f"Use --{name.removesuffix('s')}, not --set {name}.")
        settings.setdefault(name, []).append(value)
    return {
        "learners": args.learner or ["koil"],
        "policies": [(spec, make_rival("policy", spec)) for spec in args.policy],
        "kernels": [(spec, _kernel(spec)) for spec in args.kernel],
        "budgets": args.budget,
        "settings": settings,
        "n_runs": args.runs,
        "n_rows": args.rows,
        "shuffle": args.shuffle,
        "scale": not args.no_scaling,
        "random_state": args.seed,
        "n_jobs": args.jobs,
    }


def _kernel(spec: str) -> Any:
    kernels = [make_rival("kernel", part) for part in spec.split(",")]
    return kernels if len(kernels) > 1 else kernels[0]


def _streams(args: argparse.Namespace) -> dict[str, Any]:
    """Read each file once: a plot may need it again, and it may be a pipe."""
    given = options.reader_options(args)
    given = {k: v for k, v in given.items() if v is not False or k == "header"}
    return read_files(args.files or None, given)


def _compare(title: str, streams: Any, choices: dict[str, Any]) -> Comparison:
    with Progress(title, unit="runs") as line:

        def advance(n_done: int, total: int) -> None:
            line.total = total
            line.advance(n_done - line.count)

        return compare(streams, progress=advance, **choices)


def _draw(comparison: Comparison, by_budget: Comparison) -> Any:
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


def _check_image(path: str) -> None:
    """Fail before the runs, and not after them."""
    require("matplotlib", extra="plot").use("agg")
    canvas = require("matplotlib.backend_bases", extra="plot").FigureCanvasBase
    if Path(path).suffix[1:].lower() not in canvas.get_supported_filetypes():
        raise ValueError(f"{path} must end as an image does, in .png, .svg or .pdf.")
    if not Path(path).parent.is_dir():
        raise ValueError(f"The folder of {path} does not exist.")


def _save(figure: Any, path: str) -> None:
    figure.savefig(path, dpi=110)
    require("matplotlib.pyplot", extra="plot").close(figure)
