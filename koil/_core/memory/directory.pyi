from typing import final

BYTES_A_SLOT: int
MOST_WORTH: int

@final
class Directory:
    @property
    def capacity(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def n_evictions(self) -> int: ...
