"""The second-order learner (docs/reference/bayesian.md); see `learner.pyx`."""
