from collections.abc import Iterable

from koil._features.scanner import Scanner

def unix_seconds(value: float) -> float: ...

class Quantities(Scanner):
    style: str | None
    def __init__(self, sentinels: Iterable[float] = (), width: int = 1) -> None: ...

class Numbers(Quantities): ...
class NumbersOrNames(Numbers): ...

class Moments(Quantities):
    earliest: float

class Hours(Scanner): ...
