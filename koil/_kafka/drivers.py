"""The two loops of `koil stream`: a learner, and a scorer that only reads its model."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

import msgspec
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaException,
    TopicPartition,
)

from koil._detector.pipeline import Pipeline
from koil._kafka.clients import (
    Place,
    Properties,
    Sender,
    Topics,
    close_consumer,
    fetch,
    look_up,
    make_consumer,
    open_letter,
)
from koil._kafka.timeline import Lane, Letter, take_earliest
from koil._serve.answers import score, sift, take
from koil._serve.journal import Entry
from koil._serve.keeper import Keeper
from koil._serve.messages import Answer, Complaint, Event, Feedback, Refusal
from koil._serve.monitoring import Notices, Served

BATCH_BYTES = 2**19  # about 1,200 events, which take well under 100 ms
# A partition that runs so far ahead of the others is paused until half is taken.
LANE_BYTES = 16 * 2**20
SECONDS_BETWEEN_LOOKS = 5.0  # at the topics, for new partitions and lost brokers
_SECONDS_BETWEEN_SETTLING = 1.0
_SECONDS_TO_SETTLE, _SECONDS_TO_LEAVE = 1.0, 10.0
_SECONDS_OF_REST = 0.05
_BATCH, _DELIVERED = "kafka", "delivered"  # the kinds of entry in the journal

Mail = tuple[Sequence[Letter], Sequence[Event | Feedback | Complaint], Sequence[Answer]]


class Share(NamedTuple):
    """The partitions that leave `remainder` when divided by `n_shares`."""

    remainder: int = 0
    n_shares: int = 1


class KafkaBatch(NamedTuple):
    """What a learner takes at once, from the cluster with this ID."""

    cluster: str
    letters: list[Letter]


class Driver:
    """What a learner and a scorer have in common. It is a monitor's `Feed`."""

    def __init__(
        self, properties: Properties, topics: Topics, consumer: Consumer
    ) -> None:
        self._topics, self._consumer, self._notices = topics, consumer, Notices()
        self._sender = Sender(properties, topics, self._notices)
        self._offsets: dict[Place, int] = {}  # of the next message to take
        self._cluster = ""
        self._broker_fault: str | None = None
        self._last_settling = time.monotonic()

    @property
    def fault(self) -> str | None:
        return self._broker_fault or self._sender.fault

    def figures(self) -> dict[str, object]:
        lags: dict[str, int | None] = {}
        for part in self._consumer.assignment():
            place, name = (part.topic, part.partition), f"{part.topic}/{part.partition}"
            _, end = self._consumer.get_watermark_offsets(part, cached=True)
            taken = end if self._is_idle(place) else self._offsets.get(place, 0)
            lags[name] = max(end - taken, 0) if end >= 0 else None  # not told yet
        known = [lag for lag in lags.values() if lag is not None]
        return {
            "lag": sum(known) if known and len(known) == len(lags) else None,
            "lags": lags,
            "dead_letters": self._sender.n_dead_letters,
        }

    def close(self) -> None:
        close_consumer(self._consumer)

    async def watch(self, model: Served) -> None:
        """Look at the topics for ever."""
        while True:
            sizes, self._broker_fault = await asyncio.to_thread(self._look)
            if self._broker_fault is not None:
                self._notices.tell(self._broker_fault, OSError())
            self._adapt(sizes, model.pipeline)
            await asyncio.sleep(0.5 if self._broker_fault else SECONDS_BETWEEN_LOOKS)

    def _look(self) -> tuple[dict[str, int], str | None]:
        """The number of partitions of each topic that exists, and what is wrong."""
        topics, sizes, fault = self._topics, {}, None
        for topic in filter(None, [topics.events, topics.labels, topics.verdicts]):
            # Where brokers make topics when first asked, only a producer's asking does.
            client = (
                self._sender.producer if topic == topics.verdicts else self._consumer
            )
            try:
                self._cluster, sizes[topic] = look_up(client, topic)
            except LookupError as error:
                fault = str(error)
            except OSError as error:
                return {}, str(error)
        return sizes, fault

    def _adapt(self, sizes: dict[str, int], pipeline: Pipeline) -> None:
        """Act on the topics' sizes."""

    def _is_idle(self, place: Place) -> bool:
        """Whether all is taken, though a transaction's marker may follow."""
        return False

    def _settles_now(self) -> bool:
        """Every so often, wait for the verdicts so far. Say whether they arrived."""
        if time.monotonic() - self._last_settling < _SECONDS_BETWEEN_SETTLING:
            return False
        is_settled = self._sender.settle(_SECONDS_TO_SETTLE)
        self._last_settling = time.monotonic()
        return is_settled

    def _list_offsets(self) -> list[TopicPartition]:
        return [TopicPartition(*place, at) for place, at in self._offsets.items()]


class LearningDriver(Driver):
    """Takes events and labels in order of time. It is a keeper's `Relay`.

    Each batch is journalled before it is acted on, so a replay takes the same messages
    in the same order and gives the same verdicts. The offsets are the model's own, and
    no consumer group may move a partition away from the histories that it built.
    """

    def __init__(self, properties: Properties, topics: Topics, share: Share) -> None:
        needs = {"enable.auto.commit": False}
        group = f"koil-{topics.events}-learner"
        super().__init__(properties, topics, make_consumer(properties, group, needs))
        self._share = share
        self._lanes: dict[Place, Lane] = {}
        self._paused: set[Place] = set()
        self._replayed: list[Mail] = []  # since the last sign of delivery
        self._is_midway = False  # and stays so if a batch raises

    def redo(self, pipeline: Pipeline, entry: Entry) -> int:
        if entry.kind == _DELIVERED:
            self._replayed.clear()
            return 0
        batch = msgspec.msgpack.decode(entry.body, type=KafkaBatch)
        self._replayed.append(_act(pipeline, batch))
        return len(batch.letters)

    def settle(self, seconds: float) -> bool:
        replayed, self._replayed = self._replayed, []
        for mail in replayed:
            self._sender.send(*mail)
        return self._sender.settle(seconds) and not self._is_midway

    async def run(self, keeper: Served) -> None:
        assert isinstance(keeper, Keeper)
        is_unsettled = bool(self._replayed)
        self.settle(0)
        letters: list[Letter] = []
        while True:
            await asyncio.sleep(0)
            if self._settles_now() and is_unsettled:
                self._note_delivery(keeper)
                is_unsettled = False
            if self._sender.is_backed_up:
                await asyncio.sleep(_SECONDS_OF_REST)
            elif letters := letters or self._next_batch():
                batch = KafkaBatch(self._cluster, letters)
                entry = Entry(_BATCH, msgspec.msgpack.encode(batch))
                try:
                    keeper.record([entry], len(letters))
                except Refusal:  # the disk is full, and the batch waits for room
                    await asyncio.sleep(_SECONDS_BETWEEN_SETTLING)
                    continue
                self._is_midway = True
                self._sender.send(*_act(keeper.pipeline, batch))
                self._is_midway = False
                self._advance(keeper.pipeline)
                letters, is_unsettled = [], True

    def _advance(self, pipeline: Pipeline) -> None:
        marks = pipeline.bookmarks.get("offsets", {})
        for place in self._lanes:
            if (name := _bookmark_of(self._cluster, place)) in marks:
                self._offsets[place] = marks[name]

    def _is_idle(self, place: Place) -> bool:
        lane = self._lanes[place]
        return lane.is_caught_up and not lane.letters

    def _note_delivery(self, keeper: Keeper) -> None:
        """Spare a restart from sending these again, and tell Kafka's tools the lag."""
        with suppress(Refusal):
            keeper.record([Entry(_DELIVERED, b"")])
        if self._offsets:
            self._consumer.commit(offsets=self._list_offsets(), asynchronous=True)

    def _adapt(self, sizes: dict[str, int], pipeline: Pipeline) -> None:
        """Read any partition of our share that is not being read yet."""
        topics, (first, n_shares) = self._topics, self._share
        sizes = {t: n for t, n in sizes.items() if t in (topics.events, topics.labels)}
        if n_shares > 1 and len(set(sizes.values())) > 1:
            raise ValueError(
                f"With --share, {topics.events!r} and {topics.labels!r} need equally "
                "many partitions, or a label would not reach its event's learner."
            )
        if n_shares > min(sizes.values(), default=n_shares):
            raise ValueError(
                f"{topics.events!r} has fewer partitions than --share's N."
            )
        new = [
            (topic, number)
            for topic, size in sizes.items()
            for number in range(first, size, n_shares)
            if (topic, number) not in self._lanes
        ]
        for place in new:
            self._lanes[place] = Lane(holds_labels=place[0] == topics.labels)
        self._advance(pipeline)
        for place in new:
            offset = self._offsets.get(place, OFFSET_BEGINNING)
            self._consumer.incremental_assign([TopicPartition(*place, offset)])

    def _next_batch(self) -> list[Letter]:
        lanes = list(self._lanes.values())
        is_rich = sum(lane.n_bytes for lane in lanes) >= BATCH_BYTES
        if is_rich and (letters := take_earliest(lanes, BATCH_BYTES, time.monotonic())):
            return letters
        self._pace()
        self._fetch()
        return take_earliest(lanes, BATCH_BYTES, time.monotonic())

    def _fetch(self) -> None:
        fetched: dict[Place, list[Letter]] = defaultdict(list)
        letters, ends = fetch(self._consumer, self._topics.labels, self._notices)
        for letter in letters:
            fetched[letter.topic, letter.partition].append(letter)
        for place in fetched.keys() | ends.keys():
            is_caught_up = True
            if letters := fetched[place]:
                part = TopicPartition(*place)
                _, end = self._consumer.get_watermark_offsets(part, cached=True)
                last = letters[-1].offset
                is_caught_up = last + 1 >= end or last < ends.get(place, 0)
            self._lanes[place].extend(letters, is_caught_up=is_caught_up)

    def _pace(self) -> None:
        for place, lane in self._lanes.items():
            if lane.n_bytes > LANE_BYTES and place not in self._paused:
                self._consumer.pause([TopicPartition(*place)])
                self._paused.add(place)
            elif lane.n_bytes <= LANE_BYTES // 2 and place in self._paused:
                self._consumer.resume([TopicPartition(*place)])
                self._paused.remove(place)


class ScoringDriver(Driver):
    """Scores the partitions that its consumer group gives it.

    An offset is committed only once the verdicts before it have been acknowledged.
    """

    def __init__(self, properties: Properties, topics: Topics) -> None:
        needs = {"enable.auto.commit": True, "enable.auto.offset.store": False}
        group = f"koil-{topics.events}-{topics.verdicts}"
        super().__init__(properties, topics, make_consumer(properties, group, needs))

    async def run(self, model: Served) -> None:
        consumer = self._consumer
        consumer.subscribe([self._topics.events], on_revoke=self._hand_over)
        try:
            while True:
                await asyncio.sleep(0)
                if self._settles_now():
                    self._store_offsets()
                if self._sender.is_backed_up:
                    await asyncio.sleep(_SECONDS_OF_REST)
                else:
                    self._answer(model.pipeline)
        except asyncio.CancelledError:
            self._hand_over(consumer, [])
            raise

    def _answer(self, pipeline: Pipeline) -> None:
        letters, ends = fetch(self._consumer, None, self._notices)
        items = cast(list[Event | Complaint], list(map(open_letter, letters)))
        self._sender.send(letters, items, sift(score, pipeline, items))
        self._offsets |= ends | _offsets_after(letters)

    def _store_offsets(self) -> None:
        for offset in self._list_offsets():
            with suppress(KafkaException):  # the partition is another's by now
                self._consumer.store_offsets(offsets=[offset])

    def _hand_over(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        """The client commits the stored offsets before it lets the partitions go."""
        if self._sender.settle(_SECONDS_TO_LEAVE):
            self._store_offsets()
        for part in partitions:
            self._offsets.pop((part.topic, part.partition), None)


def _act(pipeline: Pipeline, batch: KafkaBatch) -> Mail:
    items = list(map(open_letter, batch.letters))
    answers = sift(take, pipeline, items)
    pipeline.bookmarks["offsets"] = pipeline.bookmarks.get("offsets", {}) | {
        _bookmark_of(batch.cluster, place): offset
        for place, offset in _offsets_after(batch.letters).items()
    }
    return batch.letters, items, answers


def _bookmark_of(cluster: str, place: Place) -> str:
    """A model that moves from a test cluster must not skip the real one's messages."""
    return "/".join(map(str, [cluster, *place]))


def _offsets_after(letters: Iterable[Letter]) -> dict[Place, int]:
    return {(letter.topic, letter.partition): letter.offset + 1 for letter in letters}
