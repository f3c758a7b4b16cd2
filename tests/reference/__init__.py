"""Slow, readable NumPy versions of the learners: the oracles of the tests."""
