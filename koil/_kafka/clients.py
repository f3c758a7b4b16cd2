"""Kafka's clients: their settings, reading messages, and delivering the answers."""

import logging
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer
from msgspec import UNSET

from koil._kafka.timeline import Letter
from koil._serve.messages import (
    MAX_NAME,
    Answer,
    Complaint,
    Event,
    Feedback,
    Judgement,
    Refusal,
    encode,
    read_item,
)
from koil._serve.monitoring import Notices, log

# With these, whatever is produced fits a broker's default limit of 1 MB.
MAX_KEY = 2**16
MAX_VALUE = 2**19
_MOST_MESSAGES, _SECONDS_TO_GATHER = 2000, 0.005  # in one fetch
_MOST_IN_FLIGHT = 50_000
_SECONDS_TO_CLOSE = 5.0
_PROPERTY = re.compile(r"([a-z][a-z0-9._]*)\s*[=:]\s*(.*)")

Client = TypeVar("Client", Consumer, Producer)
Properties = Mapping[str, object]
Place = tuple[str, int]  # a topic and a partition

_client_log = log.getChild("kafka")
_client_log.setLevel(logging.DEBUG)  # the property `debug` decides
# One file of properties serves both kinds of client, and each ignores the other's.
_client_log.addFilter(lambda record: "CONFWARN" not in record.getMessage())


class Topics(NamedTuple):
    events: str
    labels: str | None
    verdicts: str | None
    dead_letters: str


class Fetched(NamedTuple):
    letters: list[Letter]
    ends: dict[Place, int]  # the partitions whose end was reached, and its offset


def read_properties(path: Path) -> dict[str, str]:
    """Read lines of `name=value`. No error quotes one, since it may hold a secret."""
    content = path.read_bytes()
    try:
        text = content.decode("utf-16" if b"\0" in content else "utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not text in UTF-8.") from None
    properties = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if found := _PROPERTY.fullmatch(line):
            properties[found[1]] = found[2]
        elif line and not line.startswith(("#", "!")):
            raise ValueError(f"Line {number} of {path} is not of the form name=value.")
    return properties


def make_consumer(properties: Properties, group: str, needs: Properties) -> Consumer:
    usual = {
        "group.id": group,
        "auto.offset.reset": "earliest",
        # An idle partition's fetch holds up that of a busy one on the same broker.
        "fetch.wait.max.ms": 10,
        # By default a consumer that has fetched far ahead then rests for a second.
        "fetch.queue.backoff.ms": 10,
    }
    return _make(
        Consumer, {**usual, **properties, **needs, "enable.partition.eof": True}
    )


def close_consumer(consumer: Consumer) -> None:
    """Closing waits for the group's coordinator, which may be gone."""
    closing = threading.Thread(target=consumer.close, daemon=True)
    closing.start()
    closing.join(_SECONDS_TO_CLOSE)


def _make(kind: Callable[[dict[str, object]], Client], settings: Properties) -> Client:
    level = {} if "debug" in settings else {"log_level": 4}  # warnings and errors
    try:
        return kind({"client.id": "koil", **level, **settings, "logger": _client_log})
    except KafkaException as error:
        fault = error.args[0].str()
        raise ValueError(f"Kafka's client refuses its settings: {fault}") from None


def look_up(client: Consumer | Producer, topic: str) -> tuple[str, int]:
    """The cluster's ID, and how many partitions the topic has there.

    Raises an `OSError` if no broker answers, and a `LookupError` if they lack it.
    """
    try:
        cluster = client.list_topics(topic, timeout=2)
    except KafkaException as error:
        raise OSError(f"No broker answers. {error.args[0].str()}.") from None
    if (fault := cluster.topics[topic].error) is not None:
        raise LookupError(f"Cannot use the topic {topic!r}. {fault.str()}.")
    return cluster.cluster_id or "", len(cluster.topics[topic].partitions)


def fetch(consumer: Consumer, labels: str | None, notices: Notices) -> Fetched:
    """Wait a moment for messages. Those of the topic `labels` are marked."""
    letters, ends = [], {}
    # The client's stubs allow None for what only a message to be sent may lack.
    messages: list[Any] = consumer.consume(_MOST_MESSAGES, _SECONDS_TO_GATHER)
    for message in messages:
        topic = message.topic()
        partition = message.partition()
        offset = message.offset()
        if (error := message.error()) is None:
            time, key, value = message.timestamp()[1], message.key(), message.value()
            letters.append(
                Letter(
                    topic, partition, offset, time, topic == labels, key, value or b""
                )
            )
        elif error.code() == KafkaError._PARTITION_EOF:
            ends[topic, partition] = offset
        elif _is_fatal(error):
            raise OSError(f"Cannot go on reading from Kafka. {error.str()}.")
        else:
            notices.tell(f"Kafka: {error.str()}")
    return Fetched(letters, ends)


def _is_fatal(error: KafkaError) -> bool:
    return error.fatal() or error.code() == KafkaError._FATAL


def open_letter(letter: Letter) -> Event | Feedback | Complaint:
    if letter.key is not None and len(letter.key) > MAX_KEY:
        return Complaint(f"A key may have {MAX_KEY:,} bytes at most.", status=413)
    try:
        item = read_item("labels" if letter.is_label else "events", letter.value)
    except Refusal as refusal:
        return refusal.complaint
    if type(item) is Event and item.id is None:
        # Every learner and scorer gives it the same one.
        item.id = _place_of(letter)[-MAX_NAME:]
    return cast("Event | Feedback", item)


def _place_of(letter: Letter) -> str:
    return f"{letter.topic}/{letter.partition}/{letter.offset}"


class Sender:
    """Delivers every verdict, however long that takes, and dead letters if it can."""

    def __init__(
        self, properties: Properties, topics: Topics, notices: Notices
    ) -> None:
        self.n_dead_letters = 0
        self.fault: str | None = None
        self._topics, self._notices = topics, notices
        self._unsent: list[tuple[bytes | None, bytes]] = []
        usual = {"enable.idempotence": True, "partitioner": "murmur2_random"}  # as Java
        needs = {"delivery.report.only.error": True}
        self.producer = _make(
            Producer,
            {**usual, "message.timeout.ms": 0, **properties, **needs}  # 0 is no limit
            | {"on_delivery": self._keep_unsent},
        )
        # A client of their own, so that no verdict waits on a topic that is absent.
        self._undertaker = _make(
            Producer,
            {**usual, "topic.metadata.propagation.max.ms": 1000, **properties, **needs}
            | {"on_delivery": lambda error, _: self._lose_dead_letter(error.str())},
        )

    @property
    def is_backed_up(self) -> bool:
        return bool(self._unsent) or len(self.producer) > _MOST_IN_FLIGHT

    def send(
        self,
        letters: Sequence[Letter],
        items: Sequence[Event | Feedback | Complaint],
        answers: Sequence[Answer],
    ) -> None:
        verdicts = []
        for letter, item, answer in zip(letters, items, answers, strict=True):
            if type(answer) is Judgement and self._topics.verdicts:
                answer.id = item.id  # type: ignore[union-attr, assignment]
                if len(value := encode(answer)) > MAX_VALUE:
                    answer.baseline = answer.reasons = answer.similar = UNSET
                    value = encode(answer)
                verdicts.append((letter.key, value))
            elif type(answer) is Complaint:
                self._bury(letter, answer)
        self._produce(verdicts)
        self.producer.poll(0)

    def settle(self, seconds: float) -> bool:
        """Wait for all that was sent to be acknowledged, and say whether it was."""
        unsent, self._unsent = self._unsent, []
        self._produce(unsent)
        n_left = self.producer.flush(seconds)
        if not n_left and not self._unsent:
            self.fault = None
        return not (n_left or self._unsent or self._undertaker.flush(seconds))

    def _produce(self, verdicts: list[tuple[bytes | None, bytes]]) -> None:
        produce, topic = self.producer.produce, self._topics.verdicts or ""
        for place, (key, value) in enumerate(verdicts):
            try:
                produce(topic, value, key)
            except (BufferError, KafkaException) as error:
                self._unsent += verdicts[place:]
                if isinstance(error, KafkaException):
                    self._fail(error.args[0])
                return

    def _keep_unsent(self, error: KafkaError, message: Message) -> None:
        self._unsent.append((message.key(), message.value() or b""))
        self._fail(error)

    def _fail(self, error: KafkaError) -> None:
        self.fault = f"Cannot write to {self._topics.verdicts!r}. {error.str()}."
        if _is_fatal(error):
            raise OSError(self.fault)
        self._notices.tell(self.fault, OSError())

    def _bury(self, letter: Letter, complaint: Complaint) -> None:
        """Pass a message on as it came, so that it can be mended and sent again."""
        self.n_dead_letters += 1
        place = _place_of(letter)
        self._notices.tell(f"The message {place} cannot be read. {complaint.error}")
        headers: dict[str, str | bytes | None] = {"koil-source": place}
        headers["koil-error"] = complaint.error
        if complaint.field is not None:
            headers["koil-field"] = complaint.field
        try:
            self._undertaker.produce(
                self._topics.dead_letters,
                letter.value[:MAX_VALUE],
                letter.key and letter.key[:MAX_KEY],
                headers=headers,
            )
        except (BufferError, KafkaException) as error:
            self._lose_dead_letter(str(error))

    def _lose_dead_letter(self, cause: str) -> None:
        topic = self._topics.dead_letters
        self._notices.tell(f"Dead letters cannot go to {topic!r}. {cause}", OSError())
