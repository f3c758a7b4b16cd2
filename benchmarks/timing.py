"""Timing that holds on a busy machine: rivals take turns, and ratios are medians."""

import gc
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Job = Callable[[], object]
Clock = Callable[[], float]


def seconds(job: Job, clock: Clock = time.process_time) -> float:
    """The time of one run, in CPU time unless another clock is given."""
    gc.collect(0)
    start = clock()
    job()
    return clock() - start


def in_turns(
    *jobs: Job, rounds: int = 5, clock: Clock = time.process_time
) -> NDArray[np.float64]:
    """Run each job once a round; return the seconds, one row for each job.

    Pass `clock=time.perf_counter` for work on several threads or processes.
    """
    return np.array([[seconds(job, clock) for job in jobs] for _ in range(rounds)]).T


def median_ratio(times: NDArray[np.float64], others: NDArray[np.float64]) -> float:
    """The median of the ratios round by round, in which slow spells cancel."""
    return float(np.median(times / others))


def peak_allocation(job: Job) -> int:
    """The most bytes that the job holds at once, NumPy's and koil's arrays included."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def multiply_adds_a_second() -> float:
    """The most that one core does in float64: the best of many matrix products."""
    side = 480
    a, b, out = np.random.default_rng(0).random((3, side, side))
    return side**3 / in_turns(lambda: np.matmul(a, b, out=out), rounds=100).min()
