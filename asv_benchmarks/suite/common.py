"""What the benchmark classes share."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from asv_runner.benchmarks.mark import SkipNotImplemented

from benchmarks.data import MissingData

Function = TypeVar("Function", bound=Callable[..., Any])

# A smoke run shows that each benchmark works, and its figures are thrown away.
SMOKE = "KOIL_SMOKE" in os.environ
MAX_ROWS = 1000 if SMOKE else None


class Timed:
    """CPU time, with enough short samples for asv to tell a change from noise."""

    timer = staticmethod(time.process_time)
    number = 1
    repeat = (4, 10, 1.0)  # at least, at most, and seconds after which to stop
    rounds = 2
    warmup_time = 0
    timeout = 300


def unit(name: str) -> Callable[[Function], Function]:
    def decorate(benchmark: Function) -> Function:
        vars(benchmark)["unit"] = name
        return benchmark

    return decorate


@contextmanager
def skipped_without_data() -> Iterator[None]:
    try:
        yield
    except MissingData as reason:
        raise SkipNotImplemented(str(reason)) from None
