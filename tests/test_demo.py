import re

import pytest

from koil._cli import main
from koil._cli.demo import POLICIES


def test_the_demo_ranks_well_with_every_policy(capsys, tmp_path):
    pytest.importorskip("matplotlib")
    assert main(["demo", "--report", str(tmp_path / "demo.html")]) == 0
    assert "old rule" in (tmp_path / "demo.html").read_text("utf-8")
    printed = capsys.readouterr().out
    assert float(re.search(r"\| auc +\| (\S+)", printed)[1]) > 0.9
    rows = [line.split() for line in printed.splitlines()]
    results = [row for row in rows if len(row) == 4 and row[0].endswith("Classifier")]
    policies = [row[1] for row in results if row[0] == "KOILClassifier"]
    assert policies == 2 * list(POLICIES)
    assert all(float(auc) > 0.9 for *_, auc, _ in results)
