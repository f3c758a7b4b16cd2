"""A memory of fixed size for entities and words; see docs/reference/memory.md."""
