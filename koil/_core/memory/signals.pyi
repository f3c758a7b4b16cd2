from enum import IntFlag
from typing import final

import numpy as np
from numpy.typing import NDArray

from koil._core.memory.directory import Directory

CODING: NDArray[np.float32]
HEADER: np.dtype[np.void]
SIGHTING: np.dtype[np.void]
SUBJECT: np.dtype[np.void]
TRACK: np.dtype[np.void]
LABEL_SCALES: tuple[int, ...]
TIME_SCALES: tuple[int, ...]
N_SIGNALS: int

class Kind(IntFlag):
    COUNTS = 0
    RATES = 1
    SUMS = 2
    DISTINCT = 3
    COURSE = 4

class Course(IntFlag):
    FROM_LAST = 0
    FROM_USUAL = 1
    JUMP = 2
    DRIFT = 3
    CREEP = 4
    LEVEL = 5

@final
class Signals:
    @property
    def directory(self) -> Directory: ...
