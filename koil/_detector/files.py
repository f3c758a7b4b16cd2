"""A detector's methods for files, which need pyarrow only once they are called."""

import os
from functools import partial
from typing import Any

import numpy as np

from koil._detector.clock import Wait
from koil._detector.owner import StateOwner
from koil._detector.results import Results
from koil._persistence.lock import exclusive
from koil._rankers.base import Floats

# The parameters of a detector, and what `koil.io.read` calls them.
READER_OPTIONS = {
    **{name: name for name in ("positive", "negative", "words", "ignore", "keep_case")},
    "time": "time",
    "categories": "text",
    "numbers": "numeric",
}


class FileMixin(StateOwner):
    """What `koil train` and `koil score` do, from Python."""

    def learn_file(
        self,
        source: Any,
        *,
        delay: Wait = 0,
        shuffle: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Results:
        """Test and train on a file in constant memory, as `koil train` does.

        Parameters
        ----------
        source, **options
            As for `koil.io.read`; name the `label` column.
        delay : int, str or timedelta, default=0
            As for `test_then_train`, but the last labels are learned at the end.
        shuffle : bool, default=False
            Take the rows in random order, which reads them all into memory.
        checkpoint : path, optional
            Save there every few seconds, and at the end. Loaded from one, a detector
            takes up the same file where it stopped.

        Returns
        -------
        dict
            The figures that `koil train --json` prints.
        """
        from koil._detector.file_pass import FilePass

        seed = None
        if shuffle:
            seed = self.random_state if isinstance(self.random_state, int) else 0
        learning = FilePass(self, source, options, delay=delay, shuffle_seed=seed)
        if checkpoint is None:
            learning.run()
            return learning.finish()
        save = partial(self.save, checkpoint)  # type: ignore[attr-defined]
        with exclusive(checkpoint):
            learning.run(save=save)
            results = learning.finish()
            save()
        return results

    def score_file(self, source: Any, **options: Any) -> Floats:
        """Return the scores that `koil score` writes: higher for the positive label.

        `source` and `options` are as for `koil.io.read`.
        """
        from koil._detector.file_scores import FileScores

        with FileScores(self, source, options) as batches:
            return np.concatenate([np.empty(0), *(batch.scores for batch in batches)])
