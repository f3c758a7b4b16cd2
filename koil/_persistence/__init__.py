"""The model file, as docs/reference/saving.md describes it. It imports no learner."""
