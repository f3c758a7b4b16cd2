from enum import IntFlag
from typing import final

import numpy as np

from koil._core.memory.directory import Directory

HISTORY: np.dtype[np.void]
ENTITY: np.dtype[np.void]
N_AMOUNTS: int

class Fact(IntFlag):
    COUNT = 0
    NEGATIVES = 5
    POSITIVES = 9
    GAP = 13
    LATEST = 18
    SINCE_POSITIVE = 22
    STREAK = 27
    RELATIVE = 34

@final
class Histories:
    @property
    def directory(self) -> Directory: ...
