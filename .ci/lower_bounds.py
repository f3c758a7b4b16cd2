"""Print constraints for pip that pin each requirement of koil at its lower bound."""

import re
import tomllib
from itertools import chain
from pathlib import Path

settings = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
extras = settings["project"]["optional-dependencies"]
requirements = chain(
    settings["build-system"]["requires"],
    settings["project"]["dependencies"],
    *(extras[name] for name in extras.keys() - {"bench", "lint"}),
)
# Constraints may not name extras. The tests' tools have no bounds, and stay the newest.
bounded = (re.sub(r"\[.*\]", "", line) for line in requirements if ">=" in line)
print(*sorted({line.replace(">=", "==", 1) for line in bounded}), sep="\n")
