"""Programs written for the last release still run, or CHANGELOG.md says what to do."""

import json
import pkgutil

import pytest

from tests.released.make_interface import FOLDER, flags, parameters

CHANGELOG = (FOLDER.parent.parent / "CHANGELOG.md").read_text("utf-8")

each_release = pytest.mark.parametrize(
    "release", sorted(FOLDER.glob("interface-*.json")), ids=lambda path: path.stem
)


@each_release
def test_every_name_takes_the_arguments_that_it_took(release):
    for name, recorded in json.loads(release.read_text())["names"].items():
        owner, _, member = name.rpartition(".")
        if ":" in owner and f"{member} :" in (
            pkgutil.resolve_name(owner).__doc__ or ""
        ):
            continue  # an attribute
        then, now = recorded.split(), parameters(pkgutil.resolve_name(name))
        by_position = [p.strip("=") for p in then if not p.startswith("*")]
        if not name.endswith(
            (":Comparison", ":Reader", ":Schema")
        ):  # which only koil makes
            assert [p.strip("=") for p in now[: len(by_position)]] == by_position, name
            for gone in {p.strip("*=") for p in then} - {p.strip("*=") for p in now}:
                assert f"`{gone}=`" in CHANGELOG, (name, gone)
            assert required(now) <= required(then), name


def required(names):
    return {name.strip("*") for name in names if not name.endswith("=")}


@each_release
def test_every_command_takes_the_flags_that_it_took(release):
    today = flags()
    for command, recorded in json.loads(release.read_text())["flags"].items():
        for gone in set(recorded.split()) - set(today[command]):
            assert f"`{gone}`" in CHANGELOG, (command, gone)
