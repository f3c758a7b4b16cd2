"""What is acknowledged survives, counts once, and goes to the right model."""

import errno
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from koil import Detector
from koil._cli import main
from koil._serve import keeper
from koil._serve.journal import Journal, count_unsaved, journal_path
from tests.serve.servers import N_TRAINED, event, httpx, label, observe, wait_for

pytestmark = pytest.mark.xdist_group("serve")

OFTEN = "--checkpoint-every", "0.01"


def traffic(server, twin, numbers):
    """Send events and late labels, singly and in lists, and the same to `twin`."""
    for n in numbers[::5]:
        assert server.post("/events", event(n)) == observe(twin, n)
        rest = range(n + 1, n + 5)
        answers = server.post("/events", list(map(event, rest)))
        assert answers == [observe(twin, k) for k in rest]
        if n >= 10:
            outcome = server.post("/labels", label(n - 10))["outcome"]
            assert outcome == twin.label(**label(n - 10))
            late = [label(n - k) for k in (6, 8, 7)]
            outcomes = twin.label([k["id"] for k in late], [k["label"] for k in late])
            assert [
                told["outcome"] for told in server.post("/labels", late)
            ] == outcomes


def test_after_kills_it_goes_on_to_the_scores_of_an_unbroken_run(model, start):
    twin = Detector.load(model)
    for lap, flags in enumerate([(), OFTEN, ("--sync",), ()]):
        server = start(model, *flags)
        traffic(server, twin, range(50 * lap, 50 * lap + 50))
        assert server.client.post("/events", json=[event(999), {}]).status_code == 422
        server.kill()
    assert start(model).health().items() >= twin.health().items()


@pytest.mark.parametrize("number", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_saves_and_leaves_only_the_model(model, start, number):
    twin = Detector.load(model)
    heed = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # even under nohup
    server = start(model, prepare=heed)
    traffic(server, twin, range(20))
    assert server.stop(getattr(signal, number)) == 0
    assert os.listdir(model.parent) == [model.name]
    saved = Detector.load(model)
    assert saved.metadata_ == {"owner": "risk"}
    assert observe(saved, 20) == observe(twin, 20)


def die_in(owner, name):
    setattr(owner or keeper, name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))


@pytest.mark.parametrize("step", [(None, "write_atomically"), (Journal, "trim")])
def test_a_kill_in_the_midst_of_saving_loses_and_repeats_nothing(model, start, step):
    twin, server = Detector.load(model), start(model)
    traffic(server, twin, range(30))
    server.kill()
    dying = start(model, *OFTEN, prepare=partial(die_in, *step))
    wait_for(lambda: dying.process.exitcode == -signal.SIGKILL)
    server = start(model)
    traffic(server, twin, range(30, 50))
    assert server.health().items() >= twin.health().items()


def test_callers_cut_off_by_a_kill_retry_and_count_once(model, start):
    server, answers = start(model, *OFTEN), {}

    def send(n):
        try:
            answers[n] = server.post("/events", event(n))
        except httpx.TransportError:
            return
        if n == 60:
            server.process.kill()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, range(120)))
    server.kill()
    server = start(model)
    assert server.health()["observed"] >= N_TRAINED + len(answers)
    again = server.post("/events", list(map(event, range(120))))
    assert {n: again[n] for n in answers} == answers
    assert server.health()["observed"] == N_TRAINED + 120


def test_new_settings_apply_after_the_replay_and_are_kept(model, start):
    twin, server = Detector.load(model), start(model)
    traffic(server, twin, range(30))
    server.kill()
    server = start(model, "--negative-after", "15", "--false-positive-rate", "20%")
    twin.set_params(negative_after=15, false_positive_rate=0.2, alert_rate=None)
    traffic(server, twin, range(30, 60))
    server.kill()
    traffic(start(model), twin, range(60, 90))


def test_a_journal_is_never_replayed_on_another_model(model, trained, start, capsys):
    server = start(model)
    server.post("/events", event(0))
    server.kill()
    resume = ["train", os.devnull, "--resume", "-o", str(model)]
    assert main(resume) == 1
    assert "1 requests that a server has not saved" in capsys.readouterr().err

    Detector.load(model).save(model, metadata={"another": True})
    assert "for another model" in start(model).log
    shutil.copy(trained, model)
    server = start(model)
    assert server.health()["waiting"] == 1
    server.kill()

    Detector.load(model).save(model, metadata={"another": True})
    journal_path(model).unlink()
    assert start(model).health()["waiting"] == 0


def test_refused_requests_leave_nothing_to_replay(model, start):
    server = start(model)
    bad = {"id": 1, "record": {"amount": "lots"}}
    assert server.client.post("/events", json=bad).status_code == 422
    server.kill()
    assert count_unsaved(model) == 0


def test_a_model_put_in_its_place_meanwhile_is_left_alone(model, start):
    server = start(model)
    server.post("/events", event(0))
    Detector.load(model).save(model, metadata={"another": True})
    assert server.stop() == 0
    (aside,) = model.parent.glob("*.served-*")
    assert str(aside) in server.log
    assert Detector.load(aside).health()["waiting"] == 1
    assert Detector.load(model).metadata_ == {"another": True}


def test_a_second_server_or_trainer_is_refused(model, start, capsys):
    server = start(model)
    assert "in use by another" in start(model).log
    assert main(["train", os.devnull, "--resume", "-o", str(model)]) == 1
    assert "in use by another" in capsys.readouterr().err
    server.post("/events", event(0))


def test_a_full_disk_is_a_refusal_that_changes_nothing(model, start):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs prlimit")
    twin, server = Detector.load(model), start(model)
    limit = partial(resource.prlimit, server.process.pid, resource.RLIMIT_FSIZE)
    traffic(server, twin, range(20))
    usual = limit((10_000, limit()[1]))
    for path, item in [("/events", event(20)), ("/labels", label(19))]:
        response = server.client.post(path, json=item)
        assert response.status_code == 507
        assert "disk full" in response.json()["error"]
    assert server.client.get("/health").status_code == 503
    server.post("/score", event(20))

    limit(usual)
    traffic(server, twin, range(20, 40))
    assert server.health()["status"] == "ok"
    limit((10_000, usual[1]))
    assert server.stop() == 1
    assert "Nothing is lost" in server.log
    traffic(start(model), twin, range(40, 50))


def fail_to_save_while(flag: Path):
    def write(path, chunks, write=keeper.write_atomically):
        if flag.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, chunks)

    keeper.write_atomically, keeper.MAX_JOURNAL_BYTES = write, 5000


def test_while_saving_fails_the_journal_grows_only_so_far(model, start):
    (flag := model.with_name("full")).touch()
    server = start(model, *OFTEN, prepare=partial(fail_to_save_while, flag))
    server.post("/events", list(map(event, range(50))))
    assert "No space" in wait_for(lambda: server.health()["fault"])
    assert server.client.post("/events", json=event(50)).status_code == 507
    flag.unlink()
    wait_for(lambda: server.health()["unsaved"] == 0)
    server.post("/events", event(50))
    assert server.health()["waiting"] == 51


def save_early():
    keeper.SAVE_AT_ITEMS = 20


def test_a_long_journal_is_saved_early_and_emptied(model, start):
    server = start(model, prepare=save_early)
    server.post("/events", list(map(event, range(20))))
    wait_for(lambda: server.health()["unsaved"] == 0)
    server.kill()
    journal = Journal(model)
    assert journal.count_after(0) == 0
    journal.close()
    assert Detector.load(model).health()["waiting"] == 20


def test_a_read_only_server_follows_the_writer(model, start):
    writer, reader = start(model, *OFTEN), start(model, "--read-only")
    assert reader.client.post("/events", json=event(0)).status_code == 403
    traffic(writer, Detector.load(model), range(30))
    expected = writer.post("/score", event(99))
    wait_for(lambda: reader.post("/score", event(99)) == expected)

    writer.stop()
    model.write_bytes(b"no model")
    assert "still served" in wait_for(lambda: reader.health()["fault"])
    assert reader.post("/score", event(99)) == expected
