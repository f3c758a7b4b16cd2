"""`--resume` learns a row once, however it comes again."""

import gzip
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from koil import Detector
from koil.io import InputWarning
from tests.cli.conftest import log, payments

NEW = "--label fraud -o model --budget 10"
RESUME = "-o model --resume --json"


def n_learned():
    return Detector.load("model").n_samples_seen_


def test_a_file_is_known_under_any_name_and_after_other_files(run):
    run(f"train payments.csv {NEW}")
    payments(500, seed=1).to_csv("more.csv", index=False)
    run(f"train more.csv {RESUME}")
    shutil.copy("payments.csv", "copy.csv")
    for files in ("payments.csv", "copy.csv --shuffle", "more.csv copy.csv"):
        outcome = run(f"train {files} {RESUME}")
        assert (outcome.json["rows"], outcome.json["auc"]) == (0, None)
        assert "already learned" in outcome.err
    assert n_learned() == 3500
    assert run("inspect model --json").json["last_run"]["rows"] == 500
    run(f"train more.csv {RESUME} --skip 0")
    assert n_learned() == 4000


def test_its_rows_are_known_when_piped_or_compressed(run, pipe):
    run(f"train payments.csv {NEW}")
    Path("packed").write_bytes(gzip.compress(Path("payments.csv").read_bytes()))
    pipe("payments.csv")
    assert run(f"train - {RESUME}").json["rows"] == 0
    assert run(f"train packed {RESUME}").json["rows"] == 0


@pytest.mark.parametrize("step", [1, -1])
def test_only_the_new_rows_of_a_grown_export_are_learned(run, step):
    table = log(3000).drop(columns="ref").drop_duplicates("time")
    table[:2500][::step].to_csv("export.csv", index=False)
    run(f"train export.csv {NEW}")
    table[::step].to_csv("export.csv", index=False)
    assert run(f"train export.csv {RESUME}").json["rows"] == len(table) - 2500
    run("train export.csv --label fraud -o whole --budget 10")
    assert_array_equal(
        *(run(f"score {m} export.csv").scores for m in ("model", "whole"))
    )


def test_a_folder_may_gain_parts_and_rows_and_lose_old_parts(run):
    table, folder = payments(3000), Path("days")
    folder.mkdir()

    def write(day, n_rows=500):
        table[500 * day : 500 * day + n_rows].to_csv(folder / f"{day}.csv", index=False)

    write(0)
    write(1, 300)
    run(f"train days {NEW}")
    write(1)
    write(2, 100)
    assert run(f"train days {RESUME}").json["rows"] == 300
    write(2)
    assert run(f"train days {RESUME}").json["rows"] == 400
    (folder / "0.csv").unlink()
    write(3)
    assert run(f"train days {RESUME}").json["rows"] == 500
    assert n_learned() == 2000


def test_a_file_that_only_begins_alike_is_ambiguous(run):
    run(f"train payments.csv {NEW}")
    table = payments(3000)
    table[1000:] = payments(3000, seed=1)[1000:]
    table.to_csv("other.csv", index=False)
    assert "--skip" in run(f"train other.csv {RESUME}", expect=1).err
    assert run(f"train other.csv {RESUME} --skip 1000").json["rows"] == 2000


def test_learn_file_learns_a_file_once_too():
    detector = Detector(random_state=0)
    detector.learn_file("payments.csv", label="fraud")
    with pytest.warns(InputWarning, match="already learned"):
        assert detector.learn_file("payments.csv", label="fraud")["rows"] == 0
    assert detector.n_samples_seen_ == 3000
