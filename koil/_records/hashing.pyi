from collections.abc import Iterable

from koil._records.scanner import Scanner

def hash_key(key: str) -> float: ...

class Keys(Scanner):
    def __init__(self, missing: Iterable[str], width: int) -> None: ...

class Categories(Keys):
    codes: dict[float, float] | None
    is_closed: bool
    def __init__(self, missing: Iterable[str], keep_case: bool) -> None: ...

class Words(Keys):
    def hash_words(self, text: str) -> tuple[float, ...]: ...

class Phrases(Words):
    def __init__(
        self, missing: Iterable[str], width: int, whole_text: Categories
    ) -> None: ...
