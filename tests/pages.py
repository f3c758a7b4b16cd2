"""Running the code on a page of Markdown."""

import re
import sys

BLOCK = re.compile(r"^```(python|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_page(page, run_commands, monkeypatch):
    """Run Python blocks as one module, and give console blocks to `run_commands`."""
    monkeypatch.setenv("MPLBACKEND", "agg")
    module = type(sys)(f"page_{page.stem}")  # so that its classes can be pickled
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), vars(module))
        else:
            run_commands(block)
