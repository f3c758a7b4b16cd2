"""The bounds on a schema."""

MAX_COLUMNS = 10_000
MAX_INDEX = 2**24 - 1
MAX_CATEGORIES = 1_000
MAX_WORDS = 256
LONGEST_TEXT = 10_000  # Characters of a cell that are folded or split into words.
