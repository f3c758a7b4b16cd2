"""The messages of many partitions, in one order of time."""

import heapq
from collections import deque

from msgspec import Struct

# A partition that should have more, but is silent for this long, is not waited for.
SECONDS_OF_PATIENCE = 5.0
_OVERHEAD = 250  # bytes that a letter takes beside its value


class Letter(Struct, array_like=True, gc=False):
    """A Kafka message, as the journal keeps it."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    is_label: bool
    key: bytes | None
    value: bytes


class Lane:
    """What has been fetched from one partition, and not taken yet."""

    def __init__(self, holds_labels: bool) -> None:
        self.holds_labels = holds_labels
        self.letters: deque[Letter] = deque()
        self.n_bytes = 0
        self.is_caught_up = False  # the broker had no more when it was last asked
        self.awaited_since: float | None = None

    def extend(self, letters: list[Letter], *, is_caught_up: bool) -> None:
        self.letters.extend(letters)
        self.n_bytes += sum([len(letter.value) + _OVERHEAD for letter in letters])
        self.is_caught_up, self.awaited_since = is_caught_up, None

    def next_time(self) -> int:
        """A letter is no later than the one behind it, whatever its timestamp says."""
        letters = self.letters
        first = letters[0].timestamp
        return min(first, letters[1].timestamp) if len(letters) > 1 else first

    def must_be_awaited(self, now: float) -> bool:
        """Whether an earlier letter than those in hand may still come from here."""
        if self.letters or self.is_caught_up:
            return False
        if self.awaited_since is None:
            self.awaited_since = now
        return now - self.awaited_since < SECONDS_OF_PATIENCE


def take_earliest(lanes: list[Lane], n_bytes: int, now: float) -> list[Letter]:
    """Take letters in order of time, for as long as that order is certain.

    Each partition keeps its own order, and at the same time an event precedes a label.
    """
    heads = [
        (lane.next_time(), lane.holds_labels, number, lane)
        for number, lane in enumerate(lanes)
        if lane.letters
    ]
    # Every lane is asked, so that the waits for several run at once.
    if not heads or sum(lane.must_be_awaited(now) for lane in lanes):
        return []
    heapq.heapify(heads)
    taken = []
    while heads and n_bytes > 0:
        _, holds_labels, number, lane = heads[0]
        taken.append(letter := lane.letters.popleft())
        size = len(letter.value) + _OVERHEAD
        lane.n_bytes -= size
        n_bytes -= size
        if lane.letters:
            heapq.heapreplace(heads, (lane.next_time(), holds_labels, number, lane))
        elif lane.is_caught_up:
            heapq.heappop(heads)
        else:
            break
    return taken
