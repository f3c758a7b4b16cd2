"""The bounds that keep memory constant. docs/reference/files.md states each of them."""

MAX_LINE_BYTES = 4 * 2**20
MAX_TITLE_LINES = 100
MAX_DEPTH = 32  # Of objects in JSON.
MAX_EXPANSION = 2_000  # Twice what gzip can reach.
FREE_EXPANSION_BYTES = 2**26  # Up to this size, any expansion is allowed.
MAX_PAGE_BYTES = 2**27  # Parquet decompresses a page whole.
MAX_WINDOW_BYTES = 2**29  # For xz, whose best preset needs an eighth of it.
# A Detector keeps some hundreds of rows, several times over.
MAX_RECENT_VALUES, RECENT_ROWS = 4_000_000, 500

# A new schema is learned from the first rows within these bounds, never from a number
# of blocks, so that it does not depend on how the input arrives.
SAMPLE_ROWS = 2_000
SAMPLE_CELLS = 2_000_000
SAMPLE_BYTES = 2**24

BLOCK_BYTES = 2**20
BATCH_BYTES = 2**24
BATCH_CELLS = 2**20
