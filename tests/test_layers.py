"""Imports point one way, and the extras stay optional."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import koil

# From the bottom up, as in CONTRIBUTING.md.
LAYERS = [
    ["_extras", "_markdown", "_matrices", "_parameters"],
    ["_core"],
    ["_records"],
    ["_labels"],
    ["_metrics", "_plugins", "_conformance", "policies", "kernels"],
    ["_persistence"],
    ["_learners"],
    ["_estimators", "_model", "_events", "alerts", "io", "datasets"],
    ["_detector", "_runs"],
    ["evaluation", "tuning"],
    ["plot", "dask", "river", "_reproduce", "_serve"],
    ["_kafka"],
    ["_cli", "__main__"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
IMPORT = re.compile(r"^\s*(?:from|c?import) koil(?:\.| import )(\w+)", re.MULTILINE)
PACKAGE = Path(koil.__file__).parent


@pytest.mark.parametrize("name", HEIGHT)
def test_no_import_points_upwards(name):
    paths = [*PACKAGE.glob(f"{name}.py"), *PACKAGE.glob(f"{name}/**/*.p[yx]*")]
    sources = [path for path in paths if path.suffix in (".py", ".pyx", ".pxd")]
    assert sources
    for path in sources:
        for imported in IMPORT.findall(path.read_text("utf-8")):
            # Any other name is one that koil/__init__.py takes from the estimators.
            assert HEIGHT.get(imported, HEIGHT["_estimators"]) <= HEIGHT[name], path


def test_every_module_has_its_layer():
    names = {path.stem for path in PACKAGE.glob("*.py")}
    names |= {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert names - {"__init__"} == HEIGHT.keys()


def test_the_command_starts_without_the_extras_in_a_new_process():
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys("
        "['dask', 'matplotlib', 'pandas', 'pyarrow', 'river']))\n"
        "from koil._cli import main\n"
        "sys.exit(main(['evaluate', '-', '--label', 'y']))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], input="", capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "'files' extra" in result.stderr


def test_the_readers_of_files_know_no_model():
    imported = {
        name
        for path in PACKAGE.glob("io/*.p[yx]*")
        for name in IMPORT.findall(path.read_text("utf-8"))
    }
    assert not imported & {"_model", "_learners", "_estimators", "_detector", "_runs"}


def test_no_two_classes_share_a_name():
    definition = re.compile(r"^(?:cdef )?class (\w+)", re.MULTILINE)
    sources = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyx")]
    names = Counter(
        n for p in sources for n in definition.findall(p.read_text("utf-8"))
    )
    assert [name for name, count in names.items() if count > 1] == []
