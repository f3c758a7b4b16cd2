"""From the options of train and evaluate to a detector and its pass over the file."""

import argparse
from typing import TYPE_CHECKING, Any

from koil import Detector
from koil._cli.options import (
    DEFAULT_LEARNER,
    handling_options,
    reader_options,
    source_of,
)
from koil._cli.plugins import load_plugins, make_plugin
from koil._detector.files import READER_OPTIONS
from koil._estimators.settings import with_plugins_made
from koil._rankers.learners import LEARNERS, make_learner

if TYPE_CHECKING:
    from koil._detector.file_pass import FilePass

# The parameters that --set would get wrong.
_FLAGS = {
    "kernel": "--kernel",
    "kernels": "--kernel",
    "policy": "--policy",
    "shuffle": "--shuffle",
}


def make_detector(args: argparse.Namespace, path: Any = None) -> Detector:
    """Return a new detector, or the one saved at `path`, with the options applied."""
    load_plugins(args.plugins)
    chosen = _chosen(args)  # first, as a saved model may need these plug-ins
    if path is None:
        detector = _new_detector(args, chosen)
    else:
        detector = Detector.load(path)
        _check_agreement(args, chosen, detector)
    if settings := _settings(args, detector):
        detector.set_params(**{f"learner__{k}": v for k, v in settings.items()})
    if handling := handling_options(args):
        detector.set_params(**handling)
    return detector


def make_pass(args: argparse.Namespace, detector: Detector) -> "FilePass":
    from koil._detector.file_pass import FilePass

    return FilePass(
        detector,
        source_of(args),
        reader_options(args),
        delay=args.delay,
        shuffle_seed=(args.seed or 0) if args.shuffle else None,
        scale=not args.no_scaling,
        window=args.window,
        exact_up_to=args.exact_up_to,
        is_command=True,
    )


def _new_detector(args: argparse.Namespace, chosen: dict[str, Any]) -> Detector:
    given = reader_options(args)
    detector = Detector(
        args.learner or DEFAULT_LEARNER,
        random_state=args.seed or 0,
        **{
            ours: given[theirs]
            for ours, theirs in READER_OPTIONS.items()
            if theirs in given
        },
    )
    if args.memory_size is not None:
        detector.set_params(memory_size=args.memory_size)
    if chosen:
        learner = make_learner(args.learner or DEFAULT_LEARNER)
        detector.set_params(learner=learner.set_params(**_for(learner, chosen)))
    return detector


def _chosen(args: argparse.Namespace) -> dict[str, Any]:
    """The learner's parameters that have flags of their own."""
    chosen: dict[str, Any] = {} if args.budget is None else {"budget": args.budget}
    if args.policy:
        plugin = make_plugin("policy", args.policy)
        is_name = not {*":./\\"} & {*args.policy}
        chosen["policy"] = args.policy if is_name else plugin
    if args.kernel:
        chosen["kernels"] = [make_plugin("kernel", k) for k in args.kernel.split(",")]
    return chosen


def _for(learner: Any, chosen: dict[str, Any]) -> dict[str, Any]:
    if "kernels" not in chosen or "kernels" in learner.get_params(deep=False):
        return chosen
    kernel, *others = chosen["kernels"]
    if others:
        raise ValueError("Only --learner mkl takes more than one --kernel.")
    return {k: v for k, v in chosen.items() if k != "kernels"} | {"kernel": kernel}


def _check_agreement(
    args: argparse.Namespace, chosen: dict[str, Any], detector: Detector
) -> None:
    """Options may repeat those of a trained model, but not reshape it."""
    learner, recipe = detector.learner_, detector._fitted().engine.recipe
    if args.learner and type(learner) is not LEARNERS[args.learner]:
        raise ValueError(
            f"The model is a {type(learner).__name__}, not --learner {args.learner}."
        )
    if args.no_scaling and recipe.scale:
        raise ValueError(
            "The model was trained on scaled rows; leave out --no-scaling."
        )
    saved = learner.get_params(deep=False) | {"memory_size": detector.memory_size}
    given = {"random_state": args.seed, "memory_size": args.memory_size}
    wanted = _for(learner, chosen) | {k: v for k, v in given.items() if v is not None}
    for name, value in wanted.items():
        # A saved kernel has had its width filled in, so only its kind can agree.
        if _kind(name, value) != _kind(name, saved[name]):
            raise ValueError(
                f"The saved model has {name}={saved[name]!r}, which cannot change to "
                f"{value!r}. Leave that option out, or train a new model."
            )


def _settings(args: argparse.Namespace, detector: Detector) -> dict[str, Any]:
    settings = dict(args.settings or ())
    if flagged := settings.keys() & _FLAGS.keys():
        raise ValueError(f"Use {_FLAGS[min(flagged)]}, not --set {min(flagged)}.")
    learner = detector.learner
    learner = make_learner(learner) if isinstance(learner, str) else learner
    made = with_plugins_made(learner.get_params(deep=False))
    known = type(learner)(**made).get_params().keys()
    if unknown := settings.keys() - known:
        raise ValueError(
            f"--set {min(unknown)}: {type(learner).__name__} has no such parameter. "
            f"It has {', '.join(sorted(known))}."
        )
    return settings


def _kind(name: str, value: Any) -> Any:
    if name == "kernels" and value:
        return [_kind("kernel", kernel) for kernel in value]
    if name in ("kernel", "policy") and isinstance(value, str):
        value = make_plugin(name, value)
    return type(value) if name in ("kernel", "policy") else value
