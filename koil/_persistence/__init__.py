"""The model file, as docs/saving.md describes it. It imports no learner."""
