"""Columns of names, of free text, and of yes and no."""

import math
import unicodedata
from functools import lru_cache

from koil._features.cells import TRUTH, fold, key
from koil._features.columns import Column
from koil._features.hashing import Categories, Phrases, Words, hash_key
from koil._features.limits import LONGEST_TEXT
from koil._features.plain import Plain, text_of
from koil._features.readers import Cells, ColumnReader, Setting

# Scripts that put no spaces between words: each of their characters counts as one.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


class CategoryReader(ColumnReader, Categories):
    """Gives a hash, which needs no state however many categories come."""

    def __init__(self, column: Column, setting: Setting) -> None:
        Categories.__init__(self, setting.missing, column.keep_case)
        super().__init__(column, setting)

    def read(self, value: Plain, row: int) -> float:
        category = self._category(value)
        return math.nan if category is None else hash_key(category)

    def _category(self, value: Plain) -> str | None:
        text = text_of(value)
        if len(text) > LONGEST_TEXT and self._setting.is_hashed:
            return text
        category = key(text)
        if category in self._setting.missing:
            return None
        return key(text, keep_case=True) if self.column.keep_case else category


class FlagReader(CategoryReader):
    """Gives 1 for yes and 0 for no."""

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        self.codes = {hash_key(word): float(truth) for word, truth in TRUTH.items()}

    def read(self, value: Plain, row: int) -> float:
        word = self._category(value)
        if word is not None and word not in TRUTH:
            self._warn(
                value,
                row,
                "is neither yes nor no. Such values count as missing; to keep them "
                "apart, name the column with `categories=`.",
            )
        return float(TRUTH.get(word or "", math.nan))


class AnswerReader(CategoryReader):
    """A category in which all spellings of yes are one, and so are those of no."""

    def __init__(self, column: Column, setting: Setting) -> None:
        super().__init__(column, setting)
        self.codes = {hash_key(word): self.read(word, 0) for word in TRUTH}

    def _category(self, value: Plain) -> str | None:
        word = super()._category(value)
        return word if word not in TRUTH else "yes" if TRUTH[word] else "no"


class WordsReader(ColumnReader, Words):
    def __init__(self, column: Column, setting: Setting) -> None:
        Words.__init__(self, setting.missing, column.n_words)
        super().__init__(column, setting)

    def read(self, value: Plain, row: int) -> Cells:
        text = text_of(value)[:LONGEST_TEXT]
        if key(text) in self._setting.missing:
            return math.nan
        return self.hash_words(spaced(text))


class PhraseReader(ColumnReader, Phrases):
    """Gives short text as a category, and then as words."""

    def __init__(self, column: Column, setting: Setting) -> None:
        self._as_category = CategoryReader(column, setting)
        Phrases.__init__(self, setting.missing, column.width, self._as_category)
        super().__init__(column, setting)

    def read(self, value: Plain, row: int) -> Cells:
        category = self._as_category.read(value, row)
        if math.isnan(category):
            return category
        return category, *self.hash_words(spaced(text_of(value)))


def spaced(text: str) -> str:
    """Fold text, and put spaces around each character beyond ASCII that is a word."""
    text = fold(text[:LONGEST_TEXT])
    return text if text.isascii() else "".join(map(_spaced_character, text))


@lru_cache(maxsize=8192)
def _spaced_character(character: str) -> str:
    if character.isascii():
        return character
    is_in_word = unicodedata.category(character)[0] in "LMN"
    if is_in_word and not unicodedata.name(character, "").startswith(_UNSPACED):
        return character
    return f" {character} "
