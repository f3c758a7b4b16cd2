"""The learned scaling of columns, for the Bayesian learner and in front of the others.

`scaler` scales each row and gathers `statistics`, from which `review` now and then
makes the next scaling. `changes` deals with a column that changes its units.
"""
