"""A real `koil stream` against brokers that speak the real protocol."""

import json
import os
import signal
import time
from contextlib import closing
from functools import partial

import pytest

import koil
from koil import Detector
from koil._cli import main
from koil._kafka import clients, drivers
from koil._serve import keeper
from koil._serve.journal import Journal
from tests.kafka.cluster import N_PARTITIONS, REAL_BROKERS, Cluster, kafka
from tests.serve.servers import (
    LABELS,
    N_TRAINED,
    RECORDS,
    event,
    label,
    observe,
    wait_for,
)

pytestmark = pytest.mark.xdist_group("kafka")

LAG = 7  # events between each and its label
EPOCH = int(time.time() * 1000) - 60_000  # recent, or a real broker would expire them


def publish(cluster, numbers, twin=None):
    """Send events and late labels; return the verdicts of `twin` on the same."""
    verdicts = {}
    for n in numbers:
        place = {"partition": n % N_PARTITIONS, "timestamp": EPOCH + 2 * n}
        cluster.send(cluster.events, event(n), f"key-{n}", **place)
        if twin:
            verdicts[f"tx-{n}"] = observe(twin, n)
        if (k := n - LAG) >= 0:
            place = {"partition": k % N_PARTITIONS, "timestamp": EPOCH + 2 * n + 1}
            cluster.send(cluster.labels, label(k), f"key-{k}", **place)
            if twin:
                twin.label(**label(k))
    cluster.flush()
    return verdicts


def once_each(verdicts):
    """The one verdict of each event, however often it was sent."""
    assert all(sent == [sent[0]] * len(sent) for sent in verdicts.values())
    return {id: sent[0] for id, sent in verdicts.items()}


def wait_until_idle(server):
    return wait_for(lambda: (health := server.health())["lag"] == 0 and health)


def assert_counted_once(health, n_events):
    assert health["observed"] == N_TRAINED + n_events
    assert (health["retried"], health["repeated"]) == (0, 0)


def write_properties(folder, text):
    (path := folder / "client.properties").write_text(text)
    return "--properties", path


def test_a_backlog_is_taken_in_order_of_time_and_only_once(cluster, stream, model):
    twin, expected = Detector.load(model), {}
    for numbers in [range(200), range(200, 300)]:
        expected |= publish(cluster, numbers, twin)
        server = stream()
        wait_until_idle(server)
        assert server.stop() == 0
    assert cluster.read_verdicts(300) == {id: [told] for id, told in expected.items()}
    for message in cluster.read(cluster.verdicts, bool):
        assert message.key().decode()[4:] == json.loads(message.value())["id"][3:]
    assert Detector.load(model).health() == twin.health()
    assert not model.with_name("model.koil.journal").exists()


def crowd():
    drivers.LANE_BYTES, drivers.BATCH_BYTES, clients._MOST_MESSAGES = 4000, 2000, 20


def test_pausing_partitions_that_run_ahead_skips_nothing(cluster, stream, model):
    expected = publish(cluster, range(150), Detector.load(model))
    server = stream(prepare=crowd)
    assert once_each(cluster.read_verdicts(150)) == expected
    assert_counted_once(wait_until_idle(server), 150)


def die_at(owner, name, n_calls):
    """Take small batches, and be killed as a method is entered for the nth time."""
    drivers.BATCH_BYTES, method, calls = 8000, getattr(owner, name), []

    def dying(self, *args):
        calls.append(None)
        if len(calls) == n_calls:
            if owner is clients.Sender:
                self.settle(10)  # so that some verdicts are surely sent twice
            os.kill(os.getpid(), signal.SIGKILL)
        return method(self, *args)

    setattr(owner, name, dying)


@pytest.mark.parametrize(
    ("step", "flags"),
    [
        ((clients.Sender, "send", 8), ()),
        ((Journal, "trim", 1), ("--checkpoint-every", 0.01)),
    ],
    ids=["before sending", "after saving"],
)
def test_after_a_kill_every_event_has_its_one_verdict(cluster, stream, step, flags):
    """Late events with early times would put a fresh reading in another order."""
    dying = stream(*flags, prepare=partial(die_at, *step))
    publish(cluster, range(100))
    wait_for(lambda: dying.process.exitcode == -signal.SIGKILL)
    for n in range(100, 130):
        cluster.send(cluster.events, event(n), partition=n % 4, timestamp=EPOCH - 1)
    cluster.flush()
    server = stream()
    assert_counted_once(wait_until_idle(server), 130)
    assert server.stop() == 0
    verdicts = cluster.read_verdicts(130)
    assert len(once_each(verdicts)) == 130
    assert flags or any(len(sent) > 1 for sent in verdicts.values())


def fail_after_acting():
    def send(*_):
        raise OSError("out of order")

    clients.Sender.send = send


def test_a_failure_in_mid_batch_saves_nothing_and_loses_nothing(cluster, stream, model):
    before, expected = (
        model.read_bytes(),
        publish(cluster, range(20), Detector.load(model)),
    )
    failing = stream("--checkpoint-every", 0.01, prepare=fail_after_acting)
    wait_for(lambda: failing.process.exitcode == 1)
    assert model.read_bytes() == before
    stream()
    assert once_each(cluster.read_verdicts(20)) == expected


def test_only_the_stream_takes_in_its_journal(cluster, stream, start, model):
    publish(cluster, range(20))
    server = stream()
    wait_until_idle(server)
    server.kill()
    assert "Start `koil stream`" in start(model).log


def test_a_full_disk_holds_the_stream_up_and_loses_nothing(cluster, stream):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs prlimit")
    server = stream()
    limit = partial(resource.prlimit, server.process.pid, resource.RLIMIT_FSIZE)
    usual = limit((300, limit()[1]))
    publish(cluster, range(50))
    assert "disk full" in wait_for(lambda: server.health()["fault"])
    assert server.health()["observed"] == N_TRAINED
    limit(usual)
    assert len(cluster.read_verdicts(50)) == 50
    assert_counted_once(wait_until_idle(server), 50)


@pytest.mark.skipif(bool(REAL_BROKERS), reason="needs two clusters")
def test_offsets_hold_only_for_their_own_cluster(cluster, stream):
    publish(cluster, range(20))
    server = stream()
    wait_until_idle(server)
    server.stop()
    with closing(Cluster(like=cluster)) as other:
        publish(other, range(20, 60))
        server = stream("--brokers", other.brokers)
        assert_counted_once(wait_until_idle(server), 60)
        server.kill()


def look_often():
    drivers.SECONDS_BETWEEN_LOOKS = 0.1


def test_it_outlasts_the_loss_of_every_broker(cluster, stream):
    server = stream(prepare=look_often)
    publish(cluster, range(50))
    cluster.control.turn("down")
    assert "No broker answers" in wait_for(lambda: server.health()["fault"])
    assert server.client.get("/health").status_code == 503
    cluster.control.turn("up")
    publish(cluster, range(50, 100))
    assert len(once_each(cluster.read_verdicts(100))) == 100
    wait_for(lambda: server.health()["status"] == "ok")
    assert_counted_once(wait_until_idle(server), 100)


def hurry():
    keeper._PATIENTLY = 0.2


def test_nothing_is_saved_until_its_verdicts_are_delivered(
    cluster, stream, model, tmp_path
):
    before, later = model.read_bytes(), f"{cluster.verdicts}-later"
    cluster.verdicts = later
    flags = write_properties(
        tmp_path,
        "allow.auto.create.topics=false\ntopic.metadata.propagation.max.ms=100",
    )
    expected = publish(cluster, range(30), Detector.load(model))
    server = stream(*flags, "--checkpoint-every", 0.01, prepare=hurry)
    wait_for(lambda: "not yet acknowledged" in server.log)
    assert later in server.health()["fault"]
    assert server.stop() == 1
    assert "Nothing is lost" in server.log
    assert model.read_bytes() == before

    server = stream(*flags)
    wait_for(lambda: "Cannot write" in server.log)
    cluster.control.create(later, N_PARTITIONS)
    assert once_each(cluster.read_verdicts(30)) == expected


BAD_EVENTS = [
    (b"\xff", "not JSON"),
    (None, "not JSON"),
    (b"[" * 100_000, "Expected `object`"),
    (json.dumps(label(0)).encode(), "unknown field `label`"),
    (b'{"id": "a", "record": {"amount": "lots"}}', "amount"),
    (json.dumps(event(1) | {"id": "tx-0"}).encode(), "tx-0"),
]
BAD_LABEL = b'{"id": "tx-0", "label": "frad"}', "frad"


def publish_with_bad_ones(cluster):
    for n, (value, _) in enumerate(BAD_EVENTS):
        cluster.send(cluster.events, event(n), partition=0)
        cluster.send(cluster.events, value, f"bad-{n}", partition=0)
    cluster.send(cluster.labels, BAD_LABEL[0], f"bad-{len(BAD_EVENTS)}")
    cluster.flush()


def test_what_cannot_be_read_goes_to_the_dead_letters(cluster, stream, model):
    twin, bad = Detector.load(model), [*BAD_EVENTS, BAD_LABEL]
    cluster.control.create(dead := f"{cluster.events}.dead", N_PARTITIONS)
    publish_with_bad_ones(cluster)
    server = stream()
    letters = cluster.read(dead, lambda messages: len(messages) >= len(bad))
    letters.sort(key=kafka.Message.key)
    for letter, (value, cause) in zip(letters, bad, strict=True):
        assert letter.value() == (value or b"")
        assert cause in dict(letter.headers())["koil-error"].decode()
    assert dict(letters[0].headers())["koil-source"].decode() == f"{cluster.events}/0/1"
    expected = {f"tx-{n}": observe(twin, n) for n in range(len(BAD_EVENTS))}
    assert once_each(cluster.read_verdicts(len(expected))) == expected
    metrics = server.client.get("/metrics").text
    assert f"koil_dead_letters_total {len(bad)}" in metrics
    assert "koil_lag 0" in metrics


def test_absent_topics_stop_nothing(cluster, stream, tmp_path):
    cluster.labels += "-later"
    server = stream(*write_properties(tmp_path, "allow.auto.create.topics=false"))
    assert cluster.labels in wait_for(lambda: server.health()["fault"])
    cluster.control.create(cluster.labels, N_PARTITIONS)
    publish_with_bad_ones(cluster)
    wait_for(lambda: server.health()["dead_letters"] == len(BAD_EVENTS) + 1)
    assert len(cluster.read_verdicts(len(BAD_EVENTS))) == len(BAD_EVENTS)
    assert server.stop() == 0
    assert f"{cluster.events}/0/1 cannot be read" in server.log
    assert "Dead letters cannot go to" in server.log


def test_reasons_come_on_request_and_an_id_from_the_offset(cluster, stream):
    cluster.send(cluster.events, event(0) | {"reasons": 99}, partition=1)
    cluster.send(cluster.events, {"record": event(1)["record"]}, partition=1)
    cluster.flush()
    stream(labels=False)
    verdicts = once_each(cluster.read_verdicts(2))
    told = verdicts.pop("tx-0")
    parts = [reason["contribution"] for reason in told["reasons"]]
    assert told["baseline"] + sum(parts) == pytest.approx(told["score"])
    assert verdicts.keys() == {f"{cluster.events}/1/1"}


def test_learners_of_shares_merge_and_go_on_from_there(cluster, stream, model):
    publish(cluster, range(80))
    paths = [model.with_name(f"{n}.koil") for n in (1, 2)]
    for n, path in enumerate(paths):
        history = slice(n, N_TRAINED, 2)
        detector = Detector(positive="fraud", memory_size=200_000, random_state=0)
        detector.fit(RECORDS[history], LABELS[history]).save(path)
        server = stream("--share", f"{n + 1}/2", model=path)
        health = wait_until_idle(server)
        assert (health["observed"], health["unknown"]) == (N_TRAINED // 2 + 40, 0)
        assert server.stop() == 0
    merged = model.with_name("merged.koil")
    koil.merge([Detector.load(path) for path in paths]).save(merged)
    publish(cluster, range(80, 90))
    server = stream(model=merged)
    wait_until_idle(server)
    assert server.stop() == 0
    assert [len(sent) for sent in cluster.read_verdicts(90).values()] == [1] * 90


@pytest.mark.parametrize(
    ("size", "share", "cause"), [(3, "1/2", "equally many"), (4, "1/5", "fewer")]
)
def test_shares_must_fit_the_topics(cluster, stream, size, share, cause):
    cluster.labels += "-small"
    cluster.control.create(cluster.labels, size)
    server = stream("--share", share)
    wait_for(lambda: server.process.exitcode == 1)
    assert cause in server.log


def test_scorers_share_the_partitions_and_follow_the_model(
    cluster, stream, model, tmp_path
):
    timings = "session.timeout.ms=6000\nheartbeat.interval.ms=200\n"
    flags = "--read-only", *write_properties(tmp_path, timings)
    first, second = (stream(*flags, labels=False) for _ in range(2))
    wait_for(lambda: [len(s.health()["lags"]) for s in (first, second)] == [2, 2])

    def scores_of(detector, numbers):
        records = [event(n)["record"] for n in numbers]
        scores = -detector.decision_function(records)
        return {f"tx-{n}": score for n, score in zip(numbers, scores, strict=True)}

    detector = Detector.load(model)
    expected = scores_of(detector, range(40))
    publish(cluster, range(40))
    cluster.read_verdicts(40)
    first.kill()  # perhaps before it has committed
    expected |= scores_of(detector, range(40, 80))
    publish(cluster, range(40, 80))
    cluster.read_verdicts(80)

    observe(detector, 0)
    detector.label(**label(0))
    detector.save(model)
    wait_for(lambda: second.health()["observed"] == N_TRAINED + 1)
    expected |= scores_of(detector, range(80, 90))
    publish(cluster, range(80, 90))
    verdicts = once_each(cluster.read_verdicts(90))
    assert {id: told["score"] for id, told in verdicts.items()} == expected
    assert second.stop() == 0


def test_properties_reach_the_client_and_secrets_no_log(stream, tmp_path):
    text = (
        "\ufeff# as Notepad saves it\r\n\r\ndebug = conf,security\r\n"
        "sasl.username=koil\r\nsasl.password = hunter2=\r\nclient.id: risk-7\r\n"
    )
    flags = write_properties(tmp_path, text)
    assert clients.read_properties(flags[1])["sasl.password"] == "hunter2="
    server = stream(*flags)
    wait_for(lambda: "risk-7" in server.log and "sasl.password" in server.log)
    told = server.client.get("/health").text + server.client.get("/metrics").text
    assert server.stop() == 0
    assert "hunter2" not in server.log + told


@pytest.mark.parametrize(
    ("flags", "properties", "cause"),
    [
        ([], "sasl.password hunter2", "Line 2 of"),
        ([], "sasl.pasword=hunter2", "sasl.pasword"),
        (["--verdicts", "events"], "", "named twice"),
        (["--labels", "^.*"], "", "cannot be the name"),
        (["--read-only"], "", "needs --verdicts"),
    ],
)
def test_a_wrong_start_names_its_cause(
    cluster, model, tmp_path, capsys, flags, properties, cause
):
    text = f"bootstrap.servers={cluster.brokers}\n{properties}"
    line = ["stream", model, "--events", "events", *write_properties(tmp_path, text)]
    assert main([*map(str, line), *flags]) == 1
    error = capsys.readouterr().err
    assert cause in error
    assert "hunter2" not in error
