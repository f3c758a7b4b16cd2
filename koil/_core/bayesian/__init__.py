"""The second-order learner (see docs/bayesian.md); `learner.pyx` has its step."""
