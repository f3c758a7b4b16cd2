"""What asv tracks from commit to commit. To asv, larger is always worse."""

from koil import BayesianKOILClassifier, Detector, KOILClassifier
from koil.datasets import make_stream
from koil.evaluation import compare


class _Tracked:
    """A subclass names its plug-in as the entry point does."""

    policy, kernel = "fifo++", "gaussian"
    param_names = ("stream",)
    params = (("steady", "drifting"),)

    def setup(self, stream):
        self.model = KOILClassifier(
            policy=self.policy, kernel=self.kernel, random_state=0
        )
        self.X, self.y = make_stream(stream, random_state=0)

    def time_fit(self, stream):
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, stream):
        self.model.fit(self.X, self.y)

    def track_error(self, stream):
        (result,) = compare(stream, learners=[self.model], n_runs=3, n_jobs=1)
        return 1 - result.auc

    track_error.unit = "1 - AUC"

    def track_error_in_a_detector(self, stream):
        """As users meet it: behind the memory, and with labels that come late."""
        learner = BayesianKOILClassifier(
            policy=self.policy, kernel=self.kernel, budget=50
        )
        (result,) = compare(
            stream, learners=[Detector(learner)], delay=400, n_runs=3, n_jobs=1
        )
        return 1 - result.average_precision

    track_error_in_a_detector.unit = "1 - average precision"


class Weakest(_Tracked):
    policy = "weakest"


class Cauchy(_Tracked):
    kernel = "cauchy"
