from koil._cli import main
from tests.reference.policies import POLICIES


def test_the_demo_ranks_well_with_every_policy(capsys):
    assert main(["demo"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    results = [row for row in rows if len(row) == 4 and row[0].endswith("Classifier")]
    policies = [row[1] for row in results if row[0] == "KOILClassifier"]
    assert policies == 2 * list(POLICIES)
    assert all(float(auc) > 0.9 for *_, auc, _ in results)
