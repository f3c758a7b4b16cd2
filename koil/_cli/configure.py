"""From flags to a pipeline, and the right to save it."""

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from koil._cli.options import live_settings
from koil._core.state import State
from koil._detector.pipeline import Pipeline
from koil._detector.saving import load_pipeline
from koil._detector.settings import Settings
from koil._extras import require
from koil._learners import LearnerSpec
from koil._persistence.disk import exclusive

# The parameters that --set would get wrong.
_FLAGS = {
    "kernel": "--kernel",
    "kernels": "--kernel",
    "policy": "--policy",
    "random_state": "--seed",
    "shuffle": "--shuffle",
}


def load_model(args: argparse.Namespace, path: Path) -> tuple[Pipeline, State]:
    """Return a saved pipeline and its metadata, once --plugin has been obeyed."""
    _load_plugins(args)
    return load_pipeline(path)


def make_pipeline(
    args: argparse.Namespace, path: Path | None = None
) -> tuple[Pipeline, State]:
    """Return a new pipeline or the one at `path`, with its metadata, as flags say.

    The flags about columns are left to whatever reads the file.
    """
    _load_plugins(args)
    chosen = _chosen(args)  # first, as a saved model may need these plug-ins
    if path is None:
        learner = args.learner or "bayesian"
        if changes := _for(LearnerSpec.of(learner), chosen) | _set(args):
            learner = LearnerSpec.of(learner).replace(**changes)
        settings = Settings(learner, random_state=args.seed or 0)
        return Pipeline(replace(settings, **live_settings(args))), {}
    pipeline, metadata = load_pipeline(path)
    _check_agreement(args, chosen, pipeline.settings)
    settings = replace(pipeline.settings, **live_settings(args))
    if changes := _set(args):
        learner = LearnerSpec.of(settings.learner).replace(**changes)
        settings = replace(settings, learner=learner)
    pipeline.configure(settings)
    return pipeline, metadata


def _load_plugins(args: argparse.Namespace) -> None:
    if args.plugins:
        from koil._cli.plugins import load_plugins

        load_plugins(args.plugins)


def _chosen(args: argparse.Namespace) -> State:
    """The learner's parameters that have flags of their own."""
    chosen: State = {} if args.budget is None else {"budget": args.budget}
    if not (args.policy or args.kernel):
        return chosen
    from koil._cli.plugins import make_plugin

    if args.policy:
        plugin = make_plugin("policy", args.policy)
        is_name = not {*":./\\"} & {*args.policy}
        chosen["policy"] = args.policy if is_name else plugin
    if args.kernel:
        chosen["kernels"] = [make_plugin("kernel", k) for k in args.kernel.split(",")]
    return chosen


def _for(learner: LearnerSpec, chosen: State) -> State:
    if "kernels" not in chosen or "kernels" in learner.settings:
        return chosen
    kernel, *others = chosen["kernels"]
    if others:
        raise ValueError("Only --learner mkl takes more than one --kernel.")
    return {k: v for k, v in chosen.items() if k != "kernels"} | {"kernel": kernel}


def _set(args: argparse.Namespace) -> State:
    settings = dict(args.settings or ())
    if flagged := settings.keys() & _FLAGS.keys():
        raise ValueError(f"Use {_FLAGS[min(flagged)]}, not --set {min(flagged)}.")
    return settings


def _check_agreement(args: argparse.Namespace, chosen: State, saved: Settings) -> None:
    """Flags may repeat those of a trained model, but not reshape it."""
    learner = LearnerSpec.of(saved.learner).portable()
    if args.learner and LearnerSpec.of(args.learner).kind != learner.kind:
        raise ValueError(
            f"The model is a {learner.kind}, not --learner {args.learner}."
        )
    wanted = learner.replace(**_for(learner, chosen)).portable().settings
    pairs = {name: (learner.settings[name], wanted[name]) for name in wanted}
    if args.seed is not None:
        pairs["random_state"] = saved.random_state, args.seed
    for name, (old, new) in pairs.items():
        if _kind(old) != _kind(new):
            raise ValueError(
                f"The saved model has {name}={old!r}, which cannot change to {new!r}. "
                "Leave that option out, or train a new model."
            )


def _kind(value: object) -> object:
    """A flag names a plug-in's class, and leaves its parameters to --set."""
    if isinstance(value, list | tuple):
        return list(map(_kind, value))
    return type(value) if hasattr(value, "get_params") else value


@contextmanager
def claimed(output: Path, files: Sequence[str], *, force: bool) -> Iterator[None]:
    """Hold the right to save a new model, learned from `files`, as `output`."""
    check_output(output, files)
    with exclusive(output), replacing(output, force=force):
        yield


def require_replayed(model: Path) -> None:
    """A killed server's journal can be replayed only on the model that it left."""
    if found := _unsaved_requests(model):
        raise ValueError(
            f"{found}. To take them in, run again on {model} the `koil serve`, `koil "
            "stream` or `koil score --observe` that was killed. To give them up, "
            "delete the journal."
        )


@contextmanager
def replacing(output: Path, *, force: bool) -> Iterator[None]:
    """Refuse to lose events. The journal goes once the block has replaced its model."""
    if not output.exists():
        yield
        return
    if not force and (lost := _unsaved_requests(output) or _waiting_events(output)):
        raise ValueError(
            f"{lost}, which a new model would lose. Save that under another name, or "
            "pass --force."
        )
    before = _identity(output)
    try:
        yield
    finally:
        if _identity(output) != before:
            _journal(output).unlink(missing_ok=True)


def check_output(output: Path, files: Sequence[str]) -> None:
    """Refuse now what would otherwise fail, or do harm, after the training."""
    if (output.exists() and not output.is_file()) or str(output) == "-":
        raise ValueError(f"-o must name a file for the model, not '{output}'.")
    if not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise ValueError(f"Cannot save {output}: no writable folder {output.parent}.")
    for file in filter(os.path.exists, files):
        if output.exists() and output.samefile(file):
            raise ValueError(f"Saving the model as {output} would overwrite the data.")
        if output.resolve().is_relative_to(Path(file).resolve()):
            raise ValueError(
                f"Save the model outside {file}, whose files are the data."
            )


def check_image(path: Path) -> None:
    """Refuse now a plot that could not be drawn or saved after a long run."""
    require("matplotlib", extra="plot").use("agg")
    canvas = require("matplotlib.backend_bases", extra="plot").FigureCanvasBase
    if path.suffix[1:].lower() not in canvas.get_supported_filetypes():
        raise ValueError(f"{path} must end as an image does, in .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder of {path} does not exist.")


def _identity(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def _journal(model: Path) -> Path:
    from koil._serve.journal import journal_path

    return journal_path(model)


def _unsaved_requests(model: Path) -> str | None:
    from koil._serve.journal import count_unsaved

    if n_requests := count_unsaved(model):
        return f"{_journal(model)} holds {n_requests:,} requests that are not yet saved"
    return None


def _waiting_events(model: Path) -> str | None:
    try:
        pipeline, _ = load_pipeline(model)
    except ValueError:  # It is no model, or needs a plug-in or a later koil.
        return f"{model} cannot be read, and may have events waiting"
    n_open = pipeline.n_open
    return f"{model} has {n_open:,} events waiting for labels" if n_open else None
