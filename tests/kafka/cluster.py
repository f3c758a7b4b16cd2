"""librdkafka's test cluster on loopback, or the real brokers that KOIL_KAFKA names."""

import ctypes
import json
import os
import uuid
from collections import defaultdict

import pytest

from tests.serve.servers import wait_for

kafka = pytest.importorskip("confluent_kafka")
admin = pytest.importorskip("confluent_kafka.admin")

REAL_BROKERS = os.environ.get("KOIL_KAFKA")
N_BROKERS, N_PARTITIONS = 2, 4
QUIET = {"log_level": 0}


class MockBrokers:
    """Through rdkafka_mock.h, since the Python client cannot steer the cluster."""

    def __init__(self):
        self._library = ctypes.CDLL(kafka.cimpl.__file__)
        settings = self._call("conf_new")
        for name, value in [("test.mock.num.brokers", N_BROKERS), *QUIET.items()]:
            self._call("conf_set", settings, name.encode(), b"%d" % value, None, 0)
        self._client = self._call("new", 0, settings, None, 0)
        self._cluster = self._call("handle_mock_cluster", self._client)
        addresses = self._call("mock_cluster_bootstraps", self._cluster)
        self.addresses = ctypes.string_at(addresses).decode()

    def create(self, topic, n_partitions):
        self._call("mock_topic_create", self._cluster, topic.encode(), n_partitions, 1)

    def turn(self, state):
        for broker in range(1, N_BROKERS + 1):
            self._call(f"mock_broker_set_{state}", self._cluster, broker)

    def close(self):
        self._call("destroy", self._client)

    def _call(self, name, *arguments):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))


class RealBrokers:
    def __init__(self):
        self.addresses, self._topics = REAL_BROKERS, []
        self._admin = admin.AdminClient({"bootstrap.servers": REAL_BROKERS})

    def create(self, topic, n_partitions):
        self._admin.create_topics([admin.NewTopic(topic, n_partitions)])[topic].result()
        self._topics.append(topic)

    def turn(self, state):
        pytest.skip("real brokers are not ours to stop")

    def close(self):
        for deleted in self._admin.delete_topics(self._topics).values():
            deleted.result()


class Cluster:
    """Topics of a test's own. That of the dead letters is not made."""

    def __init__(self, like=None):
        self.control = RealBrokers() if REAL_BROKERS else MockBrokers()
        self.brokers = self.control.addresses
        self.name = like.name if like else f"koil-test-{uuid.uuid4().hex[:8]}"
        self.events, self.labels, self.verdicts = topics = [
            f"{self.name}-{use}" for use in ("events", "labels", "verdicts")
        ]
        for topic in topics:
            self.control.create(topic, N_PARTITIONS)
        self._settings = {"bootstrap.servers": self.brokers, **QUIET}
        self._producer = kafka.Producer(self._settings | {"enable.idempotence": True})
        self._readers = {}
        self._read = defaultdict(list)

    def send(self, topic, content, key=None, **options):
        is_raw = content is None or isinstance(content, bytes)
        value = content if is_raw else json.dumps(content)
        self._producer.produce(topic, value, key, **options)

    def flush(self):
        assert self._producer.flush(60) == 0

    def read(self, topic, is_enough):
        """All the topic's messages from its beginning, once there are enough."""
        if topic not in self._readers:
            settings = {"group.id": "tests", "enable.auto.commit": False}
            reader = kafka.Consumer(
                self._settings | settings | {"fetch.wait.max.ms": 20}
            )
            first = kafka.OFFSET_BEGINNING
            reader.assign(
                [kafka.TopicPartition(topic, n, first) for n in range(N_PARTITIONS)]
            )
            self._readers[topic] = reader

        def read_on():
            messages = self._readers[topic].consume(10_000, 0.05)
            self._read[topic] += [m for m in messages if m.error() is None]
            return not messages and is_enough(self._read[topic])

        wait_for(read_on)
        return self._read[topic]

    def read_verdicts(self, n_events):
        """Every verdict that was sent, by ID, once so many events have one."""

        def by_id(messages):
            found = defaultdict(list)
            for message in messages:
                verdict = json.loads(message.value())
                found[verdict.pop("id")].append(verdict)
            return found

        return by_id(self.read(self.verdicts, lambda ms: len(by_id(ms)) >= n_events))

    def close(self):
        for reader in self._readers.values():
            reader.close()
        self._producer = None
        self.control.close()
