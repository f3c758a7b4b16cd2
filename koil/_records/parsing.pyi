from collections.abc import Iterable

from koil._records.scanner import Scanner

def unix_seconds(value: float) -> float: ...

class Quantities(Scanner):
    style: str | None
    def __init__(self, sentinels: Iterable[float] = (), width: int = 1) -> None: ...

class Numbers(Quantities):
    largest: float
    is_plain: bool

class NumbersOrNames(Numbers): ...

class Moments(Quantities):
    earliest: float
    has_format: bool
    counts_days: bool
    def seconds(self, value: float) -> float: ...

class Hours(Scanner): ...
