"""Programs written for an earlier release still run.

`pages` holds the code of the first release's README and docs. It is never rewritten.
"""

import json
import pkgutil

import pytest

from koil import kernels, policies
from tests.pages import run_page
from tests.released.make_interface import FOLDER, flags, parameters

INTERFACES = sorted(FOLDER.glob("interface-*.json"))

each_release = pytest.mark.parametrize("release", INTERFACES, ids=lambda p: p.stem)


@each_release
def test_every_name_takes_the_arguments_that_it_took(release):
    for name, recorded in json.loads(release.read_text())["names"].items():
        then, now = recorded.split(), parameters(pkgutil.resolve_name(name))
        by_position = [p.strip("=") for p in then if not p.startswith("*")]
        assert [p.strip("=") for p in now[: len(by_position)]] == by_position, name
        assert {p.strip("*=") for p in then} <= {p.strip("*=") for p in now}, name
        assert required(now) <= required(then), name


def required(names):
    return {name.strip("*") for name in names if not name.endswith("=")}


@each_release
def test_every_command_takes_the_flags_that_it_took(release):
    today = flags()
    for command, recorded in json.loads(release.read_text())["flags"].items():
        assert set(recorded.split()) <= set(today[command]), command


@pytest.mark.parametrize(
    "page", sorted(FOLDER.glob("pages/*.md")), ids=lambda page: page.stem
)
def test_code_on_the_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Today's docs register plug-ins under the same names.
    for registry in (kernels._base.registry, policies._base.registry):
        monkeypatch.setattr(registry, "_classes", dict(registry._classes))
    run_page(page, monkeypatch)
