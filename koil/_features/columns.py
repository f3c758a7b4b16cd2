"""What a schema keeps of one column, and the features that this gives."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from koil._features.fields import Role
from koil._features.report import listed, shown

# Version 2 of the schema: the fields that each kind of column gives.
ROLES = {
    "number": (Role.NUMBER,),
    "flag": (Role.NUMBER,),
    "time": (Role.NUMBER,),  # Of day.
    "code": (Role.CODE,),
    "category": (Role.CATEGORY,),
    "answer": (Role.CATEGORY,),  # Yes or no so far, but text may say anything.
    "words": (Role.WORDS,),
    "phrase": (Role.CATEGORY, Role.WORDS),  # Short enough to come again whole.
    "moment": (Role.TIME,),
    "clock": (Role.CLOCK,),
    "mixed": (Role.NUMBER, Role.CATEGORY),
    "open": (Role.NUMBER, Role.CATEGORY),  # Empty in the first rows.
}

# Version 1 gives only numbers, so a date is taken apart.
DATE_PARTS = {
    "date": ("days", "weekday"),
    "datetime": ("days", "weekday", "hour"),
    # The stream's own clock. Its days would set every later row apart from all before.
    "clock date": ("weekday",),
    "clock datetime": ("weekday", "hour"),
    "days": ("days",),
}
# A column with no value in the first rows is "empty", and has room for one feature.
# Its first value makes it a "number", a "flag", "days", or "numbered": text as the
# number of its category.
ONE_HOT_KINDS = ("number", "flag", "time", "text", "empty", "numbered", *DATE_PARTS)
DATE_KINDS = ("moment", "clock", *DATE_PARTS)

# A learner's width is fixed, yet categories keep arriving. The late ones share three
# spare features, each as its own pattern of -1, 0 and 1, the sparsest patterns first.
# Saved models depend on this order.
N_SPARE = 3
LATE_CODES = np.array(
    sorted(
        product((1.0, 0.0, -1.0), repeat=N_SPARE),
        key=lambda code: (np.count_nonzero(code), -sum(code)),
    )[1:]
)

# The `unit` of a date that may be any number of seconds, not only a recent Unix time.
SECONDS = "s"

_SHORT_KINDS = {
    "flag": "yes or no",
    "answer": "yes or no",
    "time": "time of day",
    "phrase": "words",
    "open": "empty",
    **dict.fromkeys(["text", "numbered"], "category"),
    **dict.fromkeys(["moment", "date", "datetime", "days"], "time"),
    **dict.fromkeys(["clock date", "clock datetime"], "clock"),
}
_DESCRIPTIONS = {
    "flag": "yes or no",
    "answer": "yes or no",
    "time": "time of day",
    "code": "whole number, as a size and as a name",
    "phrase": "words, and the whole as a category",
    "moment": "date or time",
    "clock": "date or time of the row",
    "mixed": "numbers and categories",
    "open": "empty at first, so numbers or categories",
    "datetime": "date and time",
    "days": "date",
    "clock date": "date of the row (its weekday is used)",
    "clock datetime": "date and time of the row (weekday and hour are used)",
    "empty": "empty so far",
}


@dataclass
class Column:
    name: str
    kind: str
    style: str | None = None  # The decimal mark, or the order of day and month.
    unit: str = ""
    categories: list[str] = field(default_factory=list)
    n_one_hot: int = 0  # The first so many categories have a feature each.
    keep_case: bool = False
    n_words: int = 0

    @property
    def runs(self) -> list[tuple[Role, int]]:
        """The role and width of each of its fields."""
        if self.kind == "text":
            return [(Role.NUMBER, self.n_one_hot + N_SPARE)]
        if self.kind not in ROLES:
            return [(Role.NUMBER, len(DATE_PARTS.get(self.kind, [self.kind])))]
        return [(r, self.n_words if r == Role.WORDS else 1) for r in ROLES[self.kind]]

    @property
    def width(self) -> int:
        return sum(width for _, width in self.runs)

    @property
    def feature_names(self) -> list[str]:
        name = self.name
        if self.kind == "text":
            own = [f"{name}={text}" for text in self.categories[: self.n_one_hot]]
            return own + [f"{name}:late{i + 1}" for i in range(N_SPARE)]
        if self.kind in DATE_PARTS:
            return [f"{name}:{part}" for part in DATE_PARTS[self.kind]]
        if self.kind in ("mixed", "open"):
            return [name, f"{name}:category"]
        words = [f"{name}:word{i + 1}" for i in range(self.n_words)]
        return words if self.kind == "words" else [name, *words]

    @property
    def is_full(self) -> bool:
        return len(self.categories) >= self.n_one_hot + len(LATE_CODES)

    @property
    def short_kind(self) -> str:
        return _SHORT_KINDS.get(self.kind, self.kind)

    def describe(self) -> str:
        details = _DESCRIPTIONS | {
            "number": f"number in {self.unit}" if self.unit else "number",
            "numbered": f"text, numbered ({listed(self.categories, 5)})",
            "text": f"text ({listed(self.categories, 5)})",
        }
        name = self.name if self.name.isprintable() else shown(self.name)
        case = ", by case" if self.keep_case else ""
        return f"{name}: {details.get(self.kind, self.kind)}{case}"
