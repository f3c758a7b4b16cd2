from collections.abc import Hashable, Sequence
from enum import IntEnum, StrEnum
from typing import Final, Literal, final

from koil._core.state import State
from koil._events.delays import Delays
from koil._events.ledger import Ledger
from koil._events.lessons import Flags, Floats, Integers, Sides
from koil._events.spans import Span

NO_LABEL: int

class Part(IntEnum):
    HISTORIES = 1
    BELIEFS = 2
    COUNTS = 4
    WHOLE = 7

class Outcome(StrEnum):
    LEARNED = "learned"
    HELD = "held"
    REPEATED = "repeated"
    CORRECTED = "corrected"
    BLOCKED = "blocked"
    TOO_LATE = "too late"
    UNKNOWN = "unknown"

@final
class DueLesson:
    trace: Final[Floats]
    entry: Final[int]
    row: Final[int]
    y: Final[int]
    part: Final[int]
    weight: Final[float]
    score: Final[float]
    alert: Final[bool]

@final
class Timetable:
    has_overflowed: bool
    def __init__(self, ledger: Ledger) -> None: ...
    @property
    def delays(self) -> Delays: ...
    @property
    def early(self) -> dict[str, tuple[int, float, float]]: ...
    @property
    def n_lessons(self) -> int: ...
    @property
    def n_expired(self) -> int: ...
    @property
    def is_presuming(self) -> bool: ...
    def configure(
        self, wait: Literal["auto"] | Span | None, limit: int | None
    ) -> None: ...
    def advance(self, now: float) -> int: ...
    def enter(self, id: Hashable, digest: float, width: float) -> int: ...
    def draw(self, entry: int, share: float) -> bool: ...
    def is_open(self, entry: int) -> bool: ...
    def is_held(self, entry: int) -> bool: ...
    def plan(
        self,
        ids: list[Hashable],
        times: Floats,
        digests: list[int],
        width: float,
        start: int,
        arrivals: tuple[Integers, list[Hashable], Integers, Floats],
        outcomes: list[Outcome],
    ) -> tuple[int, int]: ...
    def plan_taught(
        self,
        times: Floats,
        y: Sides,
        entered: tuple[list[Hashable], Floats, list[int], int, bool] | None,
    ) -> None: ...
    def pass_taught(self, y: int) -> int: ...
    def count_taught(self, n_rows: float, n_positives: float) -> None: ...
    def abandon_plan(self) -> int: ...
    def keep_promises(self, entries: Integers, y: Sides) -> Flags: ...
    def label(self, id: Hashable, y: int, at: float) -> Outcome: ...
    def withdraw(self, since: float, is_time: bool) -> int: ...
    def next_lesson(self) -> DueLesson | None: ...
    def take_lessons(self, most: int) -> tuple[Integers, Floats, Floats, Floats]: ...
    def adopt(
        self,
        ids: list[Hashable],
        facts: Floats,
        traces: Sequence[Floats],
        statuses: Sequence[int],
    ) -> None: ...
    def restart(self, ledger: Ledger, n_rows: float, now: float) -> None: ...
    def refresh(self) -> None: ...
    def get_state(self) -> State: ...
    def set_state(self, state: State) -> None: ...
