"""What is acknowledged survives, counts once, and goes to the right model."""

import errno
import os
import random
import shutil
import signal
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from koil import Detector
from koil._cli import main
from koil._detector.saving import Snapshot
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
    assert sorted(path.name for path in model.parent.glob("model*")) == [
        model.name,
        f"{model.name}.ledger",
    ]
    saved = Detector.load(model)
    assert saved.metadata_ == {"owner": "risk"}
    assert observe(saved, 20) == observe(twin, 20)


def die_in(owner, name):
    setattr(owner, name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))


@pytest.mark.parametrize(
    "step", [(Journal, "announce"), (Snapshot, "write"), (Journal, "trim")]
)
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


def test_kills_at_random_moments_lose_nothing_that_was_acknowledged(model, start):
    twin, rng, n = Detector.load(model), random.Random(0), 0
    for _ in range(5):
        server = start(model, *OFTEN)
        threading.Timer(rng.uniform(0.15, 0.5), server.process.kill).start()
        try:
            while n < 2800:  # whatever got no answer is sent again
                if n % 2:
                    server.post("/labels", label(n // 2))
                    twin.label(**label(n // 2))
                else:
                    assert server.post("/events", event(n // 2)) == observe(
                        twin, n // 2
                    )
                n += 1
        except httpx.TransportError:
            pass
        server.process.join()
    server = start(model)
    if n % 2:
        server.post("/labels", label(n // 2))
        twin.label(**label(n // 2))
    for k in range((n + 1) // 2, (n + 1) // 2 + 20):
        assert server.post("/events", event(k)) == observe(twin, k)
    assert server.health()["learned"] == twin.health()["learned"]


def test_a_partial_list_and_events_without_ids_are_replayed(model, start):
    server = start(model)
    items = [{"record": event(0)["record"]}, {"record": {"amount": "lots"}}, event(1)]
    first, _, _ = server.post("/events?partial=true", items)
    server.kill()
    server = start(model)
    assert server.health()["waiting"] == 2
    assert (
        server.post("/labels", label(0) | {"id": first["id"]})["outcome"] != "unknown"
    )


def test_a_field_that_comes_late_is_learned_and_survives_a_kill(model, start):
    def flagged(n, flag):
        return event(n) | {"record": event(n)["record"] | {"flag": flag}}

    server = start(model, *OFTEN)
    for first in range(0, 600, 20):
        numbers = range(first, first + 20)
        server.post(
            "/events", [flagged(n, "dark" if n % 5 else "red") for n in numbers]
        )
        server.post("/labels", [label(n) if n % 5 else wrong_label(n) for n in numbers])
    probes = [flagged(700, "dark"), flagged(700, "red")]
    usual, red = server.post("/score", probes)
    assert red["probability"] > usual["probability"] + 0.3
    server.kill()
    assert start(model).post("/score", probes) == [usual, red]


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
    assert "model.koil.journal" in capsys.readouterr().err

    Detector.load(model).save(model, metadata={"another": True})
    assert "for another model" in start(model).log
    shutil.copy(trained, model)
    server = start(model)
    assert server.health()["waiting"] == 1
    server.kill()

    Detector.load(model).save(model, metadata={"another": True})
    journal_path(model).unlink()
    assert start(model).health()["waiting"] == 0


def wrong_label(n):
    return label(n) | {"label": "fraud"}


@pytest.mark.parametrize("is_saved_since", [False, True])
def test_an_older_model_put_back_after_a_kill_is_spared_the_labels(
    model, trained, start, is_saved_since
):
    twin = Detector.load(model)
    if is_saved_since:
        server = start(model)
        server.post("/events", event(99))
        server.stop()
    server = start(model)
    server.post("/events", list(map(event, range(30))))
    server.post("/labels", list(map(wrong_label, range(30))))
    server.kill()
    shutil.copy(trained, model)
    assert "--replay events" in start(model).log

    start(model, "--replay", "events").kill()
    server = start(model)
    for n in range(30):
        observe(twin, n)
    traffic(server, twin, range(30, 50))


def test_a_folder_that_is_copied_after_a_kill_is_replayed(model, start, tmp_path):
    server, twin = start(model), Detector.load(model)
    traffic(server, twin, range(30))
    server.kill()
    files = list(tmp_path.glob("model.koil*"))
    (copy := tmp_path / "copy").mkdir()
    for path in files:
        (shutil.copytree if path.is_dir() else shutil.copy)(path, copy / path.name)
    traffic(start(copy / model.name), twin, range(30, 40))


def test_withdrawing_a_faulty_feed_keeps_the_events_since(model, start):
    server, twin = start(model), Detector.load(model)
    probes = [{"record": event(n)["record"]} for n in range(600, 800)]

    def mean_probability():
        return sum(told["probability"] for told in server.post("/score", probes)) / 200

    traffic(server, twin, range(20))
    server.post("/events", list(map(event, range(20, 500))))
    before = mean_probability()
    server.post("/labels", list(map(wrong_label, range(20, 500))))
    assert mean_probability() > 2 * before
    since = event(100)["record"]["time"]
    assert server.post("/withdraw", {"since": since}) == {"count": 480}
    server.kill()
    server = start(model)
    assert mean_probability() < 1.3 * before
    receipts = server.post("/labels", list(map(label, range(20, 500))))
    assert {receipt["outcome"] for receipt in receipts} <= {"learned", "held"}
    for n in range(20, 500):
        observe(twin, n)
    twin.label(*zip(*(label(n).values() for n in range(20, 500)), strict=True))
    undisturbed = twin.predict_proba([probe["record"] for probe in probes])[:, 0]
    assert mean_probability() == pytest.approx(undisturbed.mean(), rel=0.25)


def test_an_entity_is_gone_from_every_file_when_forget_answers(model, start):
    def files_that_name_it():
        files = [path for path in model.parent.rglob("*") if path.is_file()]
        return [path for path in files if b"private" in path.read_bytes()]

    def theirs(n):
        record = event(n)["record"] | {"customer": "C-private"}
        return {"id": f"private-{n}", "record": record}

    server = start(model)
    server.post("/events", [theirs(0), event(1)])
    server.stop()
    server = start(model)
    server.post("/events", [theirs(2), event(3)])
    assert journal_path(model) in files_that_name_it()
    assert server.post("/forget", {"entity": {"customer": "C-private"}}) == {"count": 2}
    server.kill()
    assert files_that_name_it() == []
    assert Detector.load(model).health()["waiting"] == 2


def test_forget_is_not_acknowledged_until_it_is_on_disk(model, start):
    (flag := model.with_name("full")).touch()
    server = start(model, prepare=partial(fail_to_save_while, flag))
    server.post("/events", event(0))
    wish = {"entity": {"customer": event(0)["record"]["customer"]}}
    assert server.client.post("/forget", json=wish).status_code == 507
    server.kill()
    server = start(model)
    wait_for(lambda: server.health()["saves"])
    assert server.health()["waiting"] == 0
    assert b"tx-0" not in journal_path(model).read_bytes()


def test_the_journal_is_for_its_owner_alone(model, start):
    model.chmod(0o644)
    server = start(model, *OFTEN, prepare=partial(os.umask, 0))
    for n in range(2):
        assert stat.S_IMODE(journal_path(model).stat().st_mode) == 0o600
        server.post("/events", event(n))
        wait_for(lambda: server.health()["unsaved"] == 0)


def test_refused_requests_leave_nothing_to_replay(model, start):
    server = start(model)
    bad = {"id": 1, "record": {"amount": "lots"}}
    assert server.client.post("/events", json=bad).status_code == 422
    server.kill()
    assert count_unsaved(model) == 0
    assert b"lots" not in journal_path(model).read_bytes()


def test_a_model_put_in_its_place_meanwhile_is_left_alone(model, start):
    server = start(model)
    server.post("/events", event(0))
    Detector.load(model).save(model, metadata={"another": True})
    assert server.stop() == 0
    (aside,) = model.parent.glob("model*.served-*[0-9]")
    assert str(aside) in server.log
    assert Detector.load(aside).health()["waiting"] == 1
    assert Detector.load(model).metadata_ == {"another": True}


def test_a_second_server_or_trainer_is_refused(model, start, capsys):
    server = start(model)
    assert "in use by another" in start(model).log
    assert main(["train", os.devnull, "--resume", "-o", str(model)]) == 1
    assert "in use by another" in capsys.readouterr().err
    server.post("/events", event(0))


def retry_soon():
    keeper._SECONDS_TO_RETRY = 0.1


def test_a_full_disk_is_a_refusal_that_changes_nothing(model, start):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs prlimit")
    twin, server = Detector.load(model), start(model, prepare=retry_soon)
    limit = partial(resource.prlimit, server.process.pid, resource.RLIMIT_FSIZE)
    traffic(server, twin, range(20))
    usual = limit((1000, limit()[1]))
    for path, item in [("/events", event(20)), ("/labels", label(19))]:
        response = server.client.post(path, json=item)
        assert response.status_code == 507
        assert "disk full" in response.json()["error"]
    assert server.client.get("/health").status_code == 503
    server.post("/score", event(20))

    limit(usual)
    wait_for(lambda: server.health()["status"] == "ok")  # though no request came
    traffic(server, twin, range(20, 40))
    limit((1000, usual[1]))
    assert server.stop() == 1
    assert "Nothing is lost" in server.log
    traffic(start(model), twin, range(40, 50))


def fail_to_save_while(flag: Path):
    def write(snapshot, write=Snapshot.write):
        if flag.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(snapshot)

    Snapshot.write, keeper.MAX_JOURNAL_BYTES = write, 5000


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
    assert b"tx-" not in journal_path(model).read_bytes()
    assert Detector.load(model).health()["waiting"] == 20


def test_a_read_only_server_follows_the_writer(model, start):
    writer, reader = start(model, *OFTEN), start(model, "--read-only")
    assert reader.client.post("/events", json=event(0)).status_code == 403
    traffic(writer, Detector.load(model), range(30))
    expected = writer.post("/score", event(99))
    wait_for(lambda: reader.post("/score", event(99)) == expected)

    if sys.platform == "linux":
        held = Path(f"/proc/{reader.process.pid}")
        assert not [fd for fd in held.glob("fd/*") if fd.resolve() == model]
        assert f"{model}\n" not in (held / "maps").read_text()

    writer.stop()
    model.write_bytes(b"no model")
    assert "still served" in wait_for(lambda: reader.health()["fault"])
    assert reader.post("/score", event(99)) == expected
