"""Spell the options in the library's messages as flags."""

import re

# The library writes an option as Python does, in backticks: `decimal=","`.
_OPTION = re.compile(r"`(?P<name>[a-z_]+)=(?P<value>[^`]*)`")
_FLAGS = {
    "categories": "--text",
    "id_column": "--id",
    "numbers": "--numeric",
    "random_state": "--seed",
    "sample_weight": "--weight",
}


def with_flags(message: str) -> str:
    """Turn `one_vs_rest=True` into --one-vs-rest, and so on."""
    return _OPTION.sub(_as_flag, message)


def _as_flag(option: re.Match[str]) -> str:
    name, value = option["name"], option["value"].strip("\"'")
    flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
    if value == "False":
        return "--no-" + flag.removeprefix("--")
    return flag if value in ("", "True") else f"{flag} {value}"
