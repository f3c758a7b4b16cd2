"""From encoded rows to scores: a learner, with what stands in front of it."""
