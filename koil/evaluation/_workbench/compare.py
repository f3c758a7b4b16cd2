"""Run every candidate on every stream, in parallel."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

from sklearn.utils.parallel import Parallel, delayed

from koil._estimators.settings import Seed, check_n_jobs, make_rng
from koil._parameters import check_flag, check_integer
from koil.evaluation._workbench.candidates import Choices, make_candidates
from koil.evaluation._workbench.intervals import RowLuck
from koil.evaluation._workbench.results import Comparison, summarise
from koil.evaluation._workbench.runs import Run, run
from koil.evaluation._workbench.streams import Given, open_streams


def compare(
    streams: Any = None,
    *,
    policies: Choices = (),
    kernels: Choices = (),
    budgets: Sequence[int | None] = (),
    learners: Choices = ("koil",),
    settings: Mapping[str, Sequence[Any]] | None = None,
    n_runs: int = 10,
    n_rows: int | None = None,
    shuffle: bool = True,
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
        A learner given by name has the settings of `koil.Detector`. One with its own
        `random_state` is seeded apart from the others.
    budgets : list
    settings : dict of lists, optional
        Values of other parameters, such as `{"policy__rate": [1, 4]}`, for those
        candidates that have them.
    n_runs : int, default=10
        On each stream.
    n_rows : int, optional
        The most in a run. By default all, or 20,000 of a generated stream.
    shuffle : bool, default=True
        If False, given rows keep their order, and each run skips a random tenth.
    scale : bool, default=True
        If False, the kernel sees the features in their own units.
    random_state : int, RandomState, Generator or None, default=0
    n_jobs : int or None, default=-1
        The processes to run in; -1 means one for each core.
    progress : bool or callable, default=False
        True prints it. A function is called with the runs done and their total.
    **options
        For `koil.io.load`, such as `label`.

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
    candidates = make_candidates(learners, policies, kernels, budgets, settings or {})
    opened = open_streams(streams, n_rows, check_flag("shuffle", shuffle), options)
    seed = int(make_rng(random_state).integers(2**32))

    tasks = list(product(range(n_runs), opened, range(len(candidates))))
    jobs = (
        delayed(run)(
            candidates[c],
            name,
            opened[name],
            [seed, r, opened[name].key],
            scale=scale,
            traced=r == 0,
        )
        for r, name, c in tasks
    )
    finished = Parallel(n_jobs, verbose=5 * (progress is True), return_as="generator")
    runs: list[dict[str, list[Run]]] = [{s: [] for s in opened} for _ in candidates]
    luck = {
        name: RowLuck(stream.positive, len(candidates))
        for name, stream in opened.items()
        if isinstance(stream, Given)
    }
    for n_done, result in enumerate(finished(jobs), 1):
        r, name, c = tasks[n_done - 1]
        if result.influences is not None:
            luck[name].add(r, c, *result.influences)
            result.influences = None  # as large as the stream
        runs[c][name].append(result)
        if callable(progress):
            progress(n_done, len(tasks))

    comparison = Comparison()
    comparison._shuffled = shuffle and bool(luck)
    for c, candidate in enumerate(candidates):
        _warn_again(candidate.name, runs[c])
        variances = [luck[name].variance(c) if name in luck else 0 for name in opened]
        comparison.append(summarise(candidate, runs[c], runs[0], variances))
    return comparison


def _warn_again(candidate: str, runs: Mapping[str, Sequence[Run]]) -> None:
    """A worker's warnings would be lost. Those of one run stand for the others'."""
    for stream, each in runs.items():
        for message in next((r.warned for r in each if r.warned), ()):
            warnings.warn(f"{candidate} on {stream}: {message}", stacklevel=3)
