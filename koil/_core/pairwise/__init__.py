"""The steps of the paper: one pairwise learner, and an ensemble of them."""
