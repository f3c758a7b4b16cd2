from typing import final

@final
class Schedule:
    def __init__(
        self,
        *,
        half_life: float | None,
        budget: int,
        last_rebase: int = 0,
        rare_at_rebase: int = 0,
    ) -> None: ...
    @property
    def statistics_retention(self) -> float: ...
    @property
    def last_rebase(self) -> int: ...
    @property
    def rare_at_rebase(self) -> int: ...
    def after(self, last_rebase: int, rare_at_rebase: int) -> Schedule: ...
