"""The bounds that keep memory constant. docs/files.md states each of them."""

MAX_LINE_BYTES = 4 * 2**20
MAX_COLUMNS = 10_000
MAX_INDEX = 2**24 - 1
MAX_CATEGORIES = 1_000
MAX_TITLE_LINES = 100

# A new schema is learned from a number of rows, never of bytes or blocks, so that it
# does not depend on how the input arrives.
SAMPLE_ROWS = 2_000
SAMPLE_CELLS = 2_000_000

BLOCK_BYTES = 2**20
BATCH_CELLS = 2**20
