"""The bounds on a schema, and on what it reads."""

MAX_COLUMNS = 10_000  # Also of the fields in one record.
MAX_INDEX = 2**24 - 1
MAX_CATEGORIES = 1_000
MAX_WORDS = 256
MAX_DEPTH = 50

# In characters.
MAX_NAME = 1_000
MAX_QUANTITY = 200  # The cell of a number or a date.
MAX_RECORD = 10_000_000
LONGEST_TEXT = 10_000  # As much of a cell as is folded or split into words.
