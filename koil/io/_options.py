"""The options of `read`, checked."""

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

from koil._features.cells import DATE_STYLES, NUMBER_STYLES, key
from koil._features.hints import several
from koil._features.labels import spellings
from koil._features.layouts import can_separate
from koil._features.limits import MAX_CATEGORIES, MAX_INDEX

FORMATS = ("csv", "parquet", "libsvm", "jsonl", "arff", "zeek")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(kw_only=True)
class Options:
    """What the caller said; `read` documents the fields."""

    label: str | None = None
    positive: Sequence[str] = ()
    negative: Sequence[str] = ()
    one_vs_rest: bool = False
    blank_is_negative: bool = False
    id_column: str | None = None
    weight: str | None = None
    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    numeric: Sequence[str] = ()
    words: Sequence[str] = ()
    time: str | None = None
    keep_case: Sequence[str] | bool = ()
    missing: Sequence[str] = ()
    hashed: bool = False
    max_categories: int | None = None
    n_features: int | None = None
    index_base: int | None = None
    features: int | Sequence[str] | None = None
    frozen: bool = False
    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_bad_rows: bool = False

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Take columns and labels as numbers too, and one name for a list of one."""
        for name in ("label", "id_column", "weight", "time"):
            if given.get(name) is not None:
                given[name] = str(given[name])
        for name in ("ignore", "text", "numeric", "words", "missing"):
            given[name] = several(given.get(name))
        for name in ("positive", "negative"):
            given[name] = spellings(given.get(name))
        if given.get("keep_case") is not True:
            given["keep_case"] = several(given.get("keep_case"))
        return cls(**given)

    @property
    def missing_keys(self) -> list[str]:
        return sorted({key(text) for text in self.missing})

    @property
    def case_names(self) -> list[str]:
        return several(self.keep_case)

    def __post_init__(self) -> None:
        self._check_choice("format", FORMATS)
        self._check_choice("decimal", NUMBER_STYLES)
        self._check_choice("dates", DATE_STYLES)
        self._check_count("max_categories", MAX_CATEGORIES)
        self._check_count("n_features", MAX_INDEX + 1)
        self._check_choice("index_base", (0, 1))
        if isinstance(self.features, Iterable):
            self.features = [str(name) for name in self.features]
            if not 0 < len(set(self.features)) == len(self.features):
                raise ValueError("features must name one or more different columns.")
        else:
            self._check_count("features", MAX_INDEX + 1)
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not can_separate(self.separator):
                raise ValueError(
                    "separator must be one ASCII punctuation mark, 'tab' or 'space', "
                    f"not {self.separator!r}."
                )
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise ValueError(f"Unknown text encoding {self.encoding!r}.") from None
            self.encoding = codecs.lookup(self.encoding).name

    def _check_choice(self, name: str, choices: Sequence[object]) -> None:
        value = getattr(self, name)
        if value is not None and value not in choices:
            raise ValueError(f"{name} must be one of {choices}, not {value!r}.")

    def _check_count(self, name: str, limit: int) -> None:
        value = getattr(self, name)
        if value is None:
            return
        if not isinstance(value, Integral) or not 1 <= int(value) <= limit:
            raise ValueError(f"{name} must be from 1 to {limit:,}, not {value!r}.")
        setattr(self, name, int(value))
