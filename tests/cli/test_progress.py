import sys

from koil._cli.progress import Progress


def test_nothing_is_written_unless_stderr_is_a_terminal(capsys):
    with Progress("Training") as progress:
        progress.advance(10)
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_line_that_is_erased_at_the_end(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with Progress("Training", total=4000) as progress:
        progress.advance(1000, note="AUC 0.9")
    out, err = capsys.readouterr()
    assert out == ""
    assert "Training: 1,000 of 4,000 rows, 25%, 0:00 left, AUC 0.9" in err
    assert err.endswith("\r\x1b[K")
