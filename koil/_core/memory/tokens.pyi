from enum import IntFlag

import numpy as np

FAMILY: np.dtype[np.void]

class Reading(IntFlag):
    NEVER = 0
    ALWAYS = 1
    VALUE = 2
    MAGNITUDE = 3
    STEP = 4
    SLOPE = 5
    TENT = 6
    TAIL = 7
    BITS = 8
    WORDS = 9
    LINE = 10
    HAT = 11
