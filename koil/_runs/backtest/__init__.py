"""Replay a history through a pipeline, each label at the time that it arrived.

The events are read twice. The first pass takes their times, IDs and labels, from which
every label gets its turn. The second feeds the pipeline, and keeps no row.
"""

from koil._runs.backtest.evidence import Sample
from koil._runs.backtest.plan import FIRST_DATE, make_plan
from koil._runs.backtest.replay import Replayed, replay
from koil._runs.backtest.sources import Given, open_history
from koil._runs.backtest.survey import Truth

__all__ = [
    "FIRST_DATE",
    "Given",
    "Replayed",
    "Sample",
    "Truth",
    "make_plan",
    "open_history",
    "replay",
]
