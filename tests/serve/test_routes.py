"""The answers, the refusals and the guards of a real server."""

import json
import shutil
import socket
import subprocess
import sys
from unittest.mock import ANY

import numpy as np
import pytest
from scipy import sparse

from koil import Detector, KOILClassifier
from koil._cli import main
from koil._serve.guard import Guard
from koil._serve.messages import MAX_BYTES, MAX_EXPLAINED, MAX_ITEMS
from tests.serve.servers import LABELS, RECORDS, Server, event, label, observe

pytestmark = pytest.mark.xdist_group("serve")


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    server = Server(shutil.copy(trained, tmp_path_factory.mktemp("shared")))
    server.post("/events", event(0))
    yield server
    server.kill()


def test_score_foretells_the_event_and_changes_nothing(model, start):
    twin, server = Detector.load(model), start(model)
    before = server.health()
    records = [event(n)["record"] for n in range(200)]
    answers = server.post("/score", [{"record": record} for record in records])
    assert server.health() == before
    assert twin.classes_[0] == "fraud"
    probabilities = [answer["probability"] for answer in answers]
    assert probabilities == pytest.approx(twin.predict_proba(records)[:, 0])
    alerts = [answer["alert"] for answer in answers]
    assert alerts == (twin.predict(records) == "fraud").tolist()
    assert any(alerts)
    assert server.post("/events", event(0)) == pytest.approx(answers[0])


@pytest.mark.parametrize("path", ["/events", "/score"])
def test_the_reasons_add_up_to_each_score_in_a_list(server, path):
    items = [event(1) | {"id": f"same-{n}"} for n in range(3)]
    *answers, plain = server.post(
        f"{path}?reasons=99", [*items, event(2) | {"reasons": False}]
    )
    assert plain.keys() == {"score", "probability", "alert"}
    for answer in answers:
        parts = [reason["contribution"] for reason in answer["reasons"]]
        assert answer["baseline"] + sum(parts) == pytest.approx(answer["score"])
        assert {case["label"] for case in answer["similar"]} <= {"fraud", "ok"}
    first, _ = server.post(path, event(3) | {"reasons": 2})["reasons"]
    assert first["value"] == event(3)["record"][first["column"]]


def test_a_retry_gets_the_same_answer_and_a_warning(server):
    first = server.post("/events", event(10))
    observed = server.health()["observed"]
    for _ in range(30):
        again = server.client.post("/events", json=event(10))
        assert again.json() == first
        assert "counts once" in again.headers["Koil-Warning"]
    assert server.health()["observed"] == observed
    assert server.log.count("'tx-10'") <= 1


def test_each_label_is_told_its_fate(server):
    server.post("/events", [event(11) | {"id": 11}, event(12) | {"id": "12"}])
    labels = [label(11) | {"id": "11"}, label(12) | {"id": 12}, label(13)]
    first, second, third = server.post("/labels", labels)
    assert (first["id"], second["id"]) == ("11", 12)
    assert {first["outcome"], second["outcome"]} <= {"learned", "held"}
    assert third == {"id": "tx-13", "outcome": "unknown"}
    assert server.post("/labels", labels[0])["outcome"] == "repeated"
    assert server.post("/labels", []) == []


@pytest.mark.filterwarnings("ignore::koil.EventWarning")
def test_labels_may_be_early_dated_corrected_or_null(model, start):
    twin, server = Detector.load(model), start(model)
    assert server.post("/labels", label(0))["outcome"] == twin.label(**label(0))
    for n in range(4):
        assert server.post("/events", event(n)) == observe(twin, n)
    at = event(3)["record"]["time"]
    labels = [
        label(0),
        {"id": "tx-1", "label": "fraud", "at": at},
        {"id": "tx-1", "label": "ok"},
        {"id": "tx-2", "label": None},
    ]
    outcomes = [receipt["outcome"] for receipt in server.post("/labels", labels)]
    assert outcomes == [twin.label(**item) for item in labels]
    assert [outcomes[0], *outcomes[2:]] == ["repeated", "corrected", "blocked"]
    assert server.post("/events", event(4)) == observe(twin, 4)


def test_events_without_ids_are_given_ones_to_label(server):
    items = [{"record": event(n)["record"]} for n in range(40, 43)]
    answers = [server.post("/events", items[0]), *server.post("/events", items[1:])]
    labels = [{"id": answer["id"], "label": "ok"} for answer in answers]
    outcomes = {receipt["outcome"] for receipt in server.post("/labels", labels)}
    assert outcomes <= {"learned", "held"}


def test_an_event_sent_again_gets_the_reasons_of_its_score(model, start):
    server = start(model)
    first = server.post("/events", event(0) | {"reasons": 99})
    alike = [event(0) | {"id": n} for n in range(20)]
    server.post("/events", alike)
    server.post("/labels", [{"id": n, "label": "fraud"} for n in range(20)])
    assert server.post("/score", event(0))["score"] > first["score"] + 0.1
    again = server.post("/events", event(0) | {"reasons": 99})
    parts = [reason["contribution"] for reason in again["reasons"]]
    assert again["score"] == first["score"]
    assert again["baseline"] + sum(parts) == pytest.approx(first["score"])


def test_alerts_that_are_let_through_say_so(model, start):
    server = start(model, "--let-through", "50%")
    answers = server.post("/events", list(map(event, range(600))))
    kinds = {(answer["alert"], answer["let_through"]) for answer in answers}
    assert kinds == {(False, False), (True, False), (True, True)}


def test_the_good_items_of_a_partial_list_are_taken(model, start):
    twin, server = Detector.load(model), start(model)
    items = list(map(event, range(20)))
    bad = {
        0: 7,
        5: {"record": {"amount": "lots"}},
        6: {},
        19: event(30) | {"id": "tx-1"},
    }
    answers = server.post(
        "/events?partial=true", [bad.get(n, items[n]) for n in range(20)]
    )
    for n, answer in enumerate(answers):
        assert answer.get("index") == n if n in bad else answer == observe(twin, n)
    assert (answers[5]["field"], answers[19]["status"]) == ("amount", 409)
    refused, taken = server.post(
        "/labels?partial=true", [{"id": "tx-1", "label": "frad"}, label(2)]
    )
    assert (refused["field"], taken["outcome"]) == ("label", twin.label(**label(2)))


def test_a_body_saved_with_a_byte_order_mark_is_read(server):
    for content in [event(0), [event(0)]]:
        body = f"\ufeff\r\n{json.dumps(content)}\r\n"
        response = server.client.post("/score", content=body)
        assert response.json() == server.post("/score", content)


def test_warnings_reach_the_caller_and_spare_the_log(server):
    for n in range(40):
        response = server.client.post("/labels", json=label(n) | {"id": f"né\n{n}"})
        assert "n\\xe9" in response.headers["Koil-Warning"]
    assert len(server.log.splitlines()) < 25


def with_record(text):
    return f'{{"id": "new", "record": {text}}}'


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("/events", "", 400, None),
        ("/events", b'{"id": "\xff"}', 400, None),
        ("/events", "7", 422, None),
        ("/events", '{"id": 1}', 422, "record"),
        ("/events", '{"id": true, "record": {}}', 422, "id"),
        ("/events", '{"id": "\\ud800", "record": {}}', 400, None),
        ("/events", '{"id": 1, "record": {}, "amount": 1}', 422, "amount"),
        ("/events", with_record("[1]"), 422, "record"),
        ("/events", with_record('{"amount": "lots"}'), 422, "amount"),
        ("/events", with_record('{"amount": NaN}'), 422, "amount"),
        ("/events", with_record('{"amount": 1e999}'), 422, "record"),
        ("/events", with_record(f'{{"amount": {"9" * 5000}}}'), 422, "record"),
        ("/events", with_record('{"note": ["\\udc00"]}'), 400, None),
        ("/events", with_record(json.dumps({"k" * 500_000: 1})), 422, ANY),
        (
            "/events",
            with_record(json.dumps({"amount": "\u0301" * 80_000})),
            422,
            "amount",
        ),
        ("/events", with_record(f'{{"note": {"[" * 20}{"]" * 20}}}'), 422, "note"),
        ("/events", "[" * 100_000, 422, None),
        ("/events", json.dumps(event(0) | {"record": RECORDS[0]}), 409, "id"),
        ("/events", json.dumps([{}] * (MAX_ITEMS + 1)), 413, None),
        ("/events", " " * (MAX_BYTES + 1), 413, None),
        ("/events?reasons=many", json.dumps(event(20)), 422, "reasons"),
        ("/score?reasons=1", json.dumps([event(0)] * (MAX_EXPLAINED + 1)), 413, None),
        ("/score", with_record('{"time": "soon"}'), 422, "time"),
        ("/labels", '{"id": "tx-0", "label": "frad"}', 422, "label"),
        ("/labels", '{"id": "tx-0", "label": []}', 422, "label"),
        ("/labels", '{"id": "tx-0"}', 422, "label"),
        ("/labels", '{"id": "tx-0", "label": "ok", "at": "soon"}', 422, "at"),
        ("/labels?partial=perhaps", "[]", 422, "partial"),
        ("/forget", '{"entity": {}}', 422, "entity"),
        ("/forget", '{"entity": {"costumer": "C1"}}', 422, ANY),
        ("/withdraw", '{"since": "soon"}', 422, ANY),
        ("/nowhere", "{}", 404, None),
        ("/health", "{}", 405, None),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_refusal_names_the_field_and_changes_nothing(
    server, path, body, status, field
):
    before = server.health()
    response = server.client.post(path, content=body)
    assert (response.status_code, response.json()["field"]) == (status, field)
    assert server.health() == before


@pytest.mark.parametrize(
    ("path", "items"),
    [
        ("/events", [event(21), {"id": 1, "record": {"amount": "lots"}}]),
        ("/events?reasons=1", [event(21), event(22) | {"id": "tx-21"}]),
        ("/score", [event(21), {"record": {"amount": "lots"}}]),
        ("/labels", [label(0), {"id": 1, "label": "frad"}]),
    ],
)
def test_a_list_with_a_bad_item_is_refused_whole(server, path, items):
    before = server.health()
    assert server.client.post(path, json=items).json()["index"] == 1
    assert server.health() == before


def test_a_body_of_unstated_length_is_cut_off_at_the_limit(server):
    chunks = (b" " * 2**20 for _ in range(5))
    assert server.client.post("/events", content=chunks).status_code == 413


def test_metrics_are_in_the_format_of_prometheus(server):
    from prometheus_client.parser import text_string_to_metric_families

    families = text_string_to_metric_families(server.client.get("/metrics").text)
    values = {s.name: s.value for family in families for s in family.samples}
    assert values["koil_observed_total"] == server.health()["observed"]
    assert values["koil_request_seconds_count"] > 0


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Type": "application/x-www-form-urlencoded"}, 200),  # curl -d
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "https://shop.example"}, 403),
        ({"Host": "shop.example"}, 403),
        ({"Host": "127.0.0.1.shop.example"}, 403),
    ],
)
def test_without_a_token_programs_may_call_and_pages_may_not(server, headers, status):
    response = server.client.post("/score", json=event(0), headers=headers)
    assert response.status_code == status


def test_a_token_guards_every_route(model, start):
    client = start(model, token="s3cret").client
    for value in ["", "Bearer", "Bearer s3cre", "Basic s3cret", b"Bearer \xe9"]:
        headers = {"Authorization": value}
        assert client.post("/events", json=event(0), headers=headers).status_code == 401
        assert client.get("/health", headers=headers).status_code == 401
    headers = {"Authorization": "Bearer s3cret", "Host": "koil.example"}
    assert client.get("/health", headers=headers).json()["waiting"] == 0


def test_another_address_needs_a_token(model, monkeypatch, capsys):
    from koil._serve.server import find_address

    monkeypatch.setenv("KOIL_TOKEN", " ")
    monkeypatch.setattr(socket, "create_server", None)  # nothing may listen there
    assert main(["serve", str(model), "--host", "0.0.0.0"]) == 1
    assert "KOIL_TOKEN" in capsys.readouterr().err
    assert find_address("0.0.0.0", 80, Guard("", b"s3cret"))[1] == ("0.0.0.0", 80)


def test_a_port_in_use_is_an_error_that_leaves_no_files(model, server, start):
    second = start(model, "--port", server.url.rpartition(":")[2])
    assert second.stop() == 1
    assert "in use" in second.log
    assert list(model.parent.glob("model*")) == [model]


@pytest.mark.filterwarnings("ignore")
def test_a_young_model_goes_on_through_its_renewals(tmp_path, start):
    twin = Detector(positive="fraud", memory_size=200_000, random_state=0)
    twin.partial_fit(RECORDS[:50], LABELS[:50]).save(model := tmp_path / "young.koil")
    server = start(model)
    answers = server.post("/events?reasons=1", list(map(event, range(20))))
    assert [a["score"] for a in answers] == [
        observe(twin, n)["score"] for n in range(20)
    ]
    server.kill()
    assert start(model).post("/events", event(20)) == observe(twin, 20)


def test_a_bare_learner_of_sparse_rows_takes_fields_by_place(tmp_path, start):
    X = sparse.random(100, 5000, density=0.002, format="csr", random_state=0)
    learner = KOILClassifier(random_state=0).fit(X, np.arange(100) % 5 == 0)
    learner.save(model := tmp_path / "bare.koil")
    server = start(model)
    items = [{"id": n, "record": {"0": n, "3": 1}} for n in range(2)]
    expected = learner.decision_function(
        sparse.csr_matrix(([1.0, 1, 1], ([0, 1, 1], [3, 0, 3])), shape=(2, 5000))
    )
    answers = server.post("/events?reasons=1", items)
    assert [answer["score"] for answer in answers] == pytest.approx(expected)
    assert answers[0]["probability"] is None
    for record in [{"5000": 1}, {"1": "lots"}, {"1": None}, {"1": "inf"}]:
        batch = [items[0] | {"id": 4}, {"id": 5, "record": record}]
        refusal = server.client.post("/events", json=batch)
        assert (refusal.status_code, refusal.json()["field"]) == (422, *record)
    assert server.health()["waiting"] == 2


def test_the_server_keeps_to_its_description(model, start, tmp_path):
    pytest.importorskip("schemathesis")
    server = start(model, token="s3cret")
    command = [
        *(
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{server.url}/openapi.json",
        ),
        *("--header", "Authorization: Bearer s3cret", "--checks", "all"),
        # Which values a column can read is more than JSON Schema can say.
        *("--exclude-checks", "positive_data_acceptance"),
        *("--phases", "fuzzing", "--max-examples", "10", "--seed", "0"),
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
