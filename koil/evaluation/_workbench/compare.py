"""Run every candidate on every stream, in parallel."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from koil._detector.naming import Data
from koil._detector.settings import Settings
from koil._events.spans import Span, Wait, to_span
from koil._learners import Seed, check_n_jobs, make_rng
from koil._parameters import check_flag, check_integer
from koil._records import Table
from koil.evaluation._workbench.candidates import (
    Candidate,
    Choices,
    Grid,
    detectors_among,
    make_candidates,
    settings_of,
)
from koil.evaluation._workbench.intervals import RowLuck
from koil.evaluation._workbench.results import Comparison, summarise
from koil.evaluation._workbench.runs import Run, run
from koil.evaluation._workbench.streams import (
    Loaded,
    Recorded,
    Stream,
    load_streams,
    open_stream,
)


def compare(
    streams: Data = None,
    *,
    policies: Choices = (),
    kernels: Choices = (),
    budgets: Sequence[int | None] = (),
    learners: Choices | None = None,
    settings: Grid | None = None,
    detector: bool | None = None,
    delay: Wait = 0,
    n_runs: int = 10,
    n_rows: int | None = None,
    shuffle: bool | None = None,
    scale: bool = True,
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    progress: bool | Callable[[int, int], object] = False,
    **options: Any,
) -> Comparison:
    """Find out whether a policy, kernel or setting ranks better than another.

    Each combination of the choices is a candidate, and the first is the baseline. All
    get the same rows, orders and seeds, and score each row before they learn it.

    Parameters
    ----------
    streams : path, (X, y), str, or a list or dict of them, optional
        A str may name a stream of `koil.datasets.make_stream`. By default all four.
    policies, kernels, learners : list or dict
        Names or instances; a dict or a pair `(name, choice)` names them in the table.
        A learner may be a `Detector`. The default is "bayesian" in a Detector, and else
        "koil". One with its own `random_state` is seeded apart from the others.
    budgets : list
    settings : dict of lists, optional
        Values of other parameters, such as `{"policy__rate": [1, 4]}`, for those
        candidates that have them.
    detector : bool, optional
        Whether the learners run in a `Detector`. By default they do if a stream is a
        raw table (a file, a frame or dicts), or if there is a `delay`.
    delay : int, str or timedelta, default=0
        How late the labels are, as for `Detector.test_then_train`.
    n_runs : int, default=10
        On each stream.
    n_rows : int, optional
        The most in a run. By default all, or 20,000 of a generated stream.
    shuffle : bool, optional
        If False, given rows keep their order, and each run skips a random tenth. That
        is the default for a table with a clock.
    scale : bool, default=True
        If False, a bare learner sees the features in their own units.
    random_state : int, RandomState, Generator or None, default=0
    n_jobs : int or None, default=-1
        The processes to run in; -1 means one for each core.
    progress : bool or callable, default=False
        True prints it. A function is called with the runs done and their total.
    **options
        For files, as `koil.io.read` takes them, such as `label`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from koil.evaluation import compare
    >>> fifo, rs = compare("drifting", policies=["fifo++", "rs"], n_runs=4, n_jobs=1)
    >>> rs.verdict
    'worse'
    """
    check_integer("n_runs", n_runs)
    check_flag("scale", scale)
    check_n_jobs(n_jobs)
    if n_rows is not None:
        check_integer("n_rows", n_rows)
    if shuffle is not None:
        check_flag("shuffle", shuffle)
    span, detectors = to_span("delay", delay), detectors_among(learners)
    if detector is None and not scale:
        detector = False
    if detector is not None and not check_flag("detector", detector) and span.length:
        raise ValueError("Only a Detector waits for labels, so `delay=` needs one.")
    if not scale and (detector or detectors):
        raise ValueError("A Detector always scales its columns.")
    reading = settings_of(detectors[0]) if detectors else Settings()
    loaded = load_streams(streams, reading, options, raw=detector is not False)
    if detector is None:
        tables = (s.X for s in loaded.values() if isinstance(s, Loaded))
        detector = span.length > 0 or any(isinstance(X, Table) for X in tables)
    candidates = make_candidates(
        learners, policies, kernels, budgets, settings or {}, in_detector=detector
    )
    opened = {
        name: open_stream(name, source, n_rows, shuffle, reading)
        for name, source in loaded.items()
    }
    seed = int(make_rng(random_state).integers(2**32))

    tasks = list(product(range(n_runs), opened, range(len(candidates))))
    jobs = (
        delayed(run)(
            candidates[c],
            name,
            opened[name],
            [seed, r, opened[name].key],
            delay=span,
            scale=scale,
            traced=r == 0,
        )
        for r, name, c in tasks
    )
    finished = Parallel(n_jobs, verbose=5 * (progress is True), return_as="generator")
    runs: list[dict[str, list[Run]]] = [{s: [] for s in opened} for _ in candidates]
    luck = {
        name: RowLuck(stream.data.positive, len(candidates))
        for name, stream in opened.items()
        if isinstance(stream, Recorded)
    }
    for n_done, result in enumerate(finished(jobs), 1):
        r, name, c = tasks[n_done - 1]
        if result.influences is not None:
            luck[name].add(r, c, *result.influences)
            result.influences = None  # as large as the stream
        runs[c][name].append(result)
        if callable(progress):
            progress(n_done, len(tasks))

    comparison = Comparison(notes=list(_notes(candidates, opened, span, delay)))
    for c, candidate in enumerate(candidates):
        _warn_again(candidate.name, runs[c])
        variances = [
            luck[name].variance(c) if name in luck else (0, 0) for name in opened
        ]
        comparison.append(summarise(candidate, runs[c], runs[0], np.array(variances)))
    return comparison


def _notes(
    candidates: list[Candidate], streams: dict[str, Stream], span: Span, delay: Wait
) -> Iterator[str]:
    if all(candidate.detector for candidate in candidates):
        yield "The learners ran in a Detector; `detector=False` runs them bare."
    if span.length:
        yield f"Labels came {delay}{'' if span.is_time else ' rows'} late."
    elif any(candidate.detector for candidate in candidates):
        yield "Labels were instant; `delay=` makes them late."
    if any(isinstance(s, Recorded) and s.shuffle for s in streams.values()):
        yield "Each run shuffled the rows; `shuffle=False` keeps their order."


def _warn_again(candidate: str, runs: Mapping[str, Sequence[Run]]) -> None:
    """A worker's warnings would be lost. Those of one run stand for the others'."""
    for stream, each in runs.items():
        for message in next((r.warned for r in each if r.warned), ()):
            warnings.warn(f"{candidate} on {stream}: {message}", stacklevel=3)
