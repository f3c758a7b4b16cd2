"""A memory of fixed size for entities and words; see docs/memory.md."""
