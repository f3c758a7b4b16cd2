"""From the learner options to a learner."""

import argparse
from typing import Any

import koil
from koil._cli.detector import Detector
from koil._cli.options import DEFAULT_LEARNER, LEARNERS
from koil._cli.scaling import Scaler, total_variance
from koil.kernels._base import make_kernel

# The parameters that --set would get wrong.
_FLAGS = {
    "kernel": "--kernel",
    "kernels": "--kernel",
    "policy": "--policy",
    "shuffle": "--shuffle",
}


def new_learner(args: argparse.Namespace) -> Any:
    """Return the untrained learner that the options describe."""
    model = getattr(koil, LEARNERS[args.learner or DEFAULT_LEARNER])(random_state=0)
    model.set_params(**_parameters(args, model))
    if isinstance(getattr(model, "kernel", None), str):
        model.set_params(kernel=make_kernel(model.kernel))
    if getattr(model, "kernels", None):
        model.set_params(kernels=[make_kernel(name) for name in model.kernels])
    return model.set_params(**_settings(args, model))


def apply_options(args: argparse.Namespace, detector: Detector) -> None:
    """Give a trained learner the options, which may repeat but not reshape it."""
    model = detector.model
    if args.no_scaling and detector.scaler is not None:
        raise ValueError(
            "The model was trained on scaled rows; leave out --no-scaling."
        )
    if args.learner and LEARNERS[args.learner] != type(model).__name__:
        raise ValueError(
            f"The model is a {type(model).__name__}, not --learner {args.learner}."
        )
    wanted, saved = _parameters(args, model), model.get_params(deep=False)
    for name, value in wanted.items():
        # A saved kernel has had its width filled in, so only its kind can agree.
        if _kind(name, value) != _kind(name, saved[name]):
            raise ValueError(
                f"The saved model has {name}={saved[name]!r}, which cannot change to "
                f"{value!r}. Leave that option out, or train a new model."
            )
    model.set_params(**_settings(args, model))


def scales_itself(model: Any) -> bool:
    """Whether the learner takes raw features, and needs no `adapt_to_sample`."""
    return "scale" in model.get_params()


def adapt_to_sample(model: Any, X: Any, args: argparse.Namespace) -> Scaler | None:
    """Return a scaler for rows like `X`, and fill in the widths of the kernels.

    A kernel's own default, 1 / n_features, would count the columns that a reader
    keeps empty for categories and indices yet to come.
    """
    scaler = None if args.no_scaling else Scaler.from_sample(X)
    variance = total_variance(X if scaler is None else scaler.transform(X))
    for kernel in getattr(model, "kernels", None) or [getattr(model, "kernel", None)]:
        if getattr(kernel, "gamma", "not a parameter") is None:
            kernel.gamma = 1 / variance
    return scaler


def _parameters(args: argparse.Namespace, model: Any) -> dict[str, Any]:
    known = model.get_params(deep=False)
    given = {"policy": args.policy, "budget": args.budget, "random_state": args.seed}
    if args.kernel and "kernels" in known:
        given["kernels"] = args.kernel.split(",")
    else:
        given["kernel"] = args.kernel
    if args.no_scaling and scales_itself(model):
        given["scale"] = False
    return {name: value for name, value in given.items() if value is not None}


def _settings(args: argparse.Namespace, model: Any) -> dict[str, Any]:
    settings = dict(args.settings or ())
    if flagged := settings.keys() & _FLAGS.keys():
        raise ValueError(f"Use {_FLAGS[min(flagged)]}, not --set {min(flagged)}.")
    known = model.get_params().keys()
    if unknown := settings.keys() - known:
        raise ValueError(
            f"--set {min(unknown)}: {type(model).__name__} has no such parameter. "
            f"It has {', '.join(sorted(known))}."
        )
    return settings


def _kind(name: str, value: Any) -> Any:
    if name == "kernels" and value:
        return [_kind("kernel", kernel) for kernel in value]
    return type(make_kernel(value)) if name == "kernel" and value else value
