"""The model file, as docs/saving.md describes it. It knows of no learner."""
