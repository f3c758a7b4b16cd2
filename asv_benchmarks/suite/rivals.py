"""koil's time over a rival's, taken in turns in one process."""

from benchmarks.races import RACES

from .common import MAX_ROWS, SMOKE, skipped_without_data, unit


class _Race:
    race: str
    param_names = ("learner", "data")
    params: tuple[list[str], list[str]]
    timeout = 300

    def __init_subclass__(cls) -> None:
        race = RACES[cls.race]
        cls.params = list(race.learners), ["mammography", "kdd99_r2l_u2r"]

    @unit("times the rival's time")
    def track_ratio(self, learner: str, data: str) -> float:
        with skipped_without_data():
            return RACES[self.race].run(learner, data, 1 if SMOKE else 5, MAX_ROWS).cost


class FitAgainstNystroem(_Race):
    race = "fit"


class ScoreAgainstNystroem(_Race):
    race = "score"


class OneRowAgainstRiver(_Race):
    race = "one-row"


class PythonPolicyAgainstBuiltIn(_Race):
    race = "policy"
