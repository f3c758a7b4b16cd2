"""A save replaces the file whole or not at all."""

import errno
import os
import stat
import subprocess
import sys
from types import SimpleNamespace

import pytest

import koil
from koil._persistence import disk

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "Full"), KeyboardInterrupt()])
def test_a_failure_leaves_the_old_file_and_no_other(
    step, fault, model, path, monkeypatch
):
    def fail(*arguments):
        raise fault

    path.write_bytes(b"old")
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(fault)):
        model.save(path, metadata={"a": 1})
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]
    assert not hasattr(model, "metadata_")


@posix
def test_the_file_and_then_its_folder_reach_the_disk(model, path, monkeypatch):
    synced = []

    def record(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(os, "fsync", record)
    model.save(path)
    assert synced == [(False, False), (True, True)]


@posix
def test_a_new_file_is_its_owners_alone_and_an_old_one_keeps_its_mode(model, path):
    previous = os.umask(0)
    try:
        model.save(path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        path.chmod(0o664)
        model.save(path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o664
    finally:
        os.umask(previous)


def test_a_read_only_file_is_not_replaced(model, path, monkeypatch):
    path.write_bytes(b"old")
    path.chmod(0o444)
    if os.access(path, os.W_OK):  # root may write to any file
        monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(PermissionError):
        model.save(path)
    assert path.read_bytes() == b"old"


@posix
def test_a_link_stays_and_its_target_is_written(model, path):
    link = path.with_name("latest")
    link.symlink_to(path.name)
    for n in range(2):  # dangling, and then not
        model.save(link, metadata={"n": n})
        assert link.is_symlink()
        assert koil.load(path).metadata_ == {"n": n}


@posix
def test_a_pipe_is_written_to_and_not_replaced(model, path):
    pipe = path.with_name("pipe")
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        model.save(pipe)
        path.write_bytes(reader.read())
    assert pipe.is_fifo()
    assert koil.load(path).n_samples_seen_ == 60


def test_names_at_the_limit_and_relative_ones(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("m" * 255, "modèle 1"):
        model.save(name)
        assert koil.load(name).n_samples_seen_ == 60


def test_errors_name_the_path_that_was_given(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.*model\.koil"):
        model.save(tmp_path / "nowhere" / "model.koil")
    with pytest.raises(FileNotFoundError, match="absent"):
        koil.load(tmp_path / "absent")
    for folder in (tmp_path, f"{tmp_path}/new/", ""):
        with pytest.raises(OSError):
            model.save(folder)
    assert not list(tmp_path.iterdir())


@posix
@pytest.mark.parametrize("answer", [None, errno.ENOTSUP, errno.EIO])
def test_on_macos_the_drive_is_told_to_flush_too(answer, model, path, monkeypatch):
    import fcntl

    flushed = []

    def flush(descriptor, command):
        flushed.append((command, path.exists()))
        if answer:
            raise OSError(answer, "Refused")

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", flush)
    if answer == errno.EIO:
        with pytest.raises(OSError, match="Refused"):
            model.save(path)
        assert not path.exists()
    else:
        model.save(path)
        assert flushed == [(51, False), (51, True)]


STALLED_WRITER = """
import runpy, sys
def chunks():
    yield bytes(100_000)
    print("writing", flush=True)
    sys.stdin.read()
runpy.run_path(sys.argv[1])["write_atomically"](sys.argv[2], chunks())
"""


def lock_and_leave(path):
    with disk.exclusive(path):
        pass


@posix
@pytest.mark.parametrize(
    "start", [lock_and_leave, lambda path: disk.write_atomically(path, [b"new"])]
)
def test_a_killed_writers_file_is_removed_and_a_live_ones_is_not(start, tmp_path):
    folder = tmp_path / "[models]"
    folder.mkdir()
    (users := folder / ".koil-notes.tmp").write_text("not koil's")
    command = [sys.executable, "-c", STALLED_WRITER, disk.__file__, folder / "one"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as writer:
        assert writer.stdout.readline() == "writing\n"
        (temporary,) = set(folder.glob(".koil-*")) - {users}
        os.utime(temporary, (0, 0))
        start(folder / "other")
        assert temporary.exists()
        writer.kill()
    start(folder / "other")
    assert list(folder.glob(".koil-*")) == [users]


@pytest.mark.parametrize("n_refusals", [2, 100])
def test_on_windows_a_save_waits_for_readers(n_refusals, path, monkeypatch):
    refusals, replace = iter(range(n_refusals)), os.replace

    def replace_unless_open(source, target):
        if next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    path.write_bytes(b"old")
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(disk, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setattr(os, "replace", replace_unless_open)
    if n_refusals == 2:
        disk.write_atomically(path, [b"new"])
    else:
        with pytest.raises(PermissionError, match=path.name):
            disk.write_atomically(path, [b"new"])
    assert path.read_bytes() == (b"new" if n_refusals == 2 else b"old")
    assert list(path.parent.iterdir()) == [path]
