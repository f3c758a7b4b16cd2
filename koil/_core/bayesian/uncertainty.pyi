from typing import final

from koil._core.bayesian.learner import BayesianLearner
from koil._core.learner import Learner

@final
class Uncertainty(Learner):
    def __init__(self, model: BayesianLearner) -> None: ...
