"""A second trainer of one model is refused, and only while the first one lives."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from koil._persistence import disk
from koil._persistence.disk import ModelInUseError, exclusive

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def assert_refused(path):
    with pytest.raises(ModelInUseError, match="in use") as caught, exclusive(path):
        pass
    assert str(path) in str(caught.value)


def test_the_lock_outlives_saves_and_ends_with_an_error(model, path):
    with exclusive(path), exclusive(path.with_name("another")):
        for _ in range(2):
            assert_refused(path)
            model.save(path)
    with pytest.raises(KeyError), exclusive(path):
        raise KeyError
    with exclusive(path):
        assert_refused(path)


@posix
def test_links_lead_to_the_same_lock(path, tmp_path):
    (tmp_path / "latest").symlink_to(path.name)
    (tmp_path / "folder").symlink_to(tmp_path)
    with exclusive(path):
        assert_refused(tmp_path / "latest")
        assert_refused(tmp_path / "folder" / path.name)


def test_a_killed_holder_leaves_no_stale_lock(path):
    script = (
        "import runpy, sys\n"  # the module alone, to spare the imports of the package
        "with runpy.run_path(sys.argv[1])['exclusive'](sys.argv[2]):\n"
        "    print('held', flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", script, disk.__file__, path]
    with subprocess.Popen(command, **pipes) as holder:
        assert holder.stdout.readline() == "held\n"
        assert_refused(path)
        holder.kill()
    with exclusive(path):
        assert_refused(path)


def test_rivals_never_hold_it_together(path):
    def contend(_):
        for _ in range(200):
            with suppress(ModelInUseError), exclusive(path):
                path.mkdir()  # fails if another is here
                path.rmdir()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(contend, range(4)))
    with exclusive(path):
        assert_refused(path)


def test_long_names_and_missing_folders(tmp_path):
    with exclusive(tmp_path / ("m" * 255)):
        assert_refused(tmp_path / ("m" * 255))
    lost = tmp_path / "nowhere" / "model"
    with pytest.raises(FileNotFoundError, match=r"nowhere.*model'"), exclusive(lost):
        pass


@posix
def test_whoever_may_write_the_model_may_lock_it(path):
    path.touch()
    path.chmod(0o660)
    if os.geteuid() == 0:
        os.chown(path, 1234, 1234)
    with exclusive(path):
        lock, model = path.with_name(f".{path.name}.lock").stat(), path.stat()
    assert (lock.st_mode, lock.st_uid) == (model.st_mode, model.st_uid)
