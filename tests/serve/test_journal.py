"""Whatever a kill or a power cut leaves of a journal, its whole entries are read."""

import os
import warnings

import pytest

from koil._serve.journal import Entry, Journal, journal_path, read_unsaved

ENTRIES = [Entry("events", b"%d\n" % n * n) for n in range(6)]


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "model.koil").write_bytes(b"a" * 32)
    return path


@pytest.fixture
def journal(model):
    journal = Journal(model, ENTRIES[:2], is_synced=False)
    yield journal
    journal.close()


@pytest.mark.parametrize("filling", [b"", b"\0", b"\xff"])
def test_a_torn_end_costs_only_the_entries_that_it_touches(model, journal, filling):
    ends = [journal.end.n_bytes]
    for entry in ENTRIES[2:]:
        journal.append([entry])
        ends.append(journal.end.n_bytes)
    whole = journal.path.read_bytes()
    for size in range(ends[0], ends[-1] + 1):
        journal.path.write_bytes(whole[:size] + filling * (len(whole) - size))
        with warnings.catch_warnings(action="ignore"):
            entries = read_unsaved(model).entries
        assert entries == ENTRIES[: 1 + sum(end <= size for end in ends)]


def test_either_model_of_a_save_finds_what_it_lacks(model, journal):
    held = journal.end
    journal.append(ENTRIES[2:4])
    journal.announce(b"b" * 32, held)
    journal.append(ENTRIES[4:5])
    assert read_unsaved(model) == (ENTRIES[:5], False, False)
    model.write_bytes(b"b" * 32)
    assert read_unsaved(model) == (ENTRIES[2:5], False, False)
    journal.trim(model, b"b" * 32, held).close()
    journal.append(ENTRIES[5:])
    assert read_unsaved(model) == (ENTRIES[2:], False, False)
    os.utime(model, (0, 0))
    assert read_unsaved(model).is_restored
    model.write_bytes(b"a" * 32)
    assert read_unsaved(model).is_foreign


def test_struck_entries_are_gone_from_the_file(model, journal):
    journal.append(entries := [Entry("events", b"secret"), ENTRIES[2]])
    journal.strike(entries, [True, False])
    assert read_unsaved(model).entries == ENTRIES[:3]
    assert b"secret" not in journal.path.read_bytes()


def test_a_later_format_is_refused(model):
    journal_path(model).write_bytes(b"koil journal 3\n")
    with pytest.raises(ValueError, match="Upgrade koil"):
        read_unsaved(model)
