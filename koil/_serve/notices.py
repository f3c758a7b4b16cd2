"""The detector's warnings: to the caller who drew them, and sparingly to the log."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from koil._detector.verdicts import EventWarning
from koil._features import InputWarning

log = logging.getLogger("koil.serve")

_LINES_A_MINUTE = 10
_PER_REQUEST = 5


class Notices:
    def __init__(self) -> None:
        self.count = 0
        self._fresh: list[str] = []
        self._logged: set[str] = set()
        self._minute = 0.0

    @contextmanager
    def catching(self) -> Iterator[None]:
        with warnings.catch_warnings():
            # Else Python shows each text once, and remembers them all for ever.
            warnings.simplefilter("always", EventWarning)
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = self._catch
            yield

    def take(self) -> list[str]:
        """Return the first few different warnings since the last call."""
        taken, self._fresh = self._fresh, []
        return taken

    def tell(self, text: str, error: BaseException | None = None) -> None:
        """Log what any number of requests might cause, but only so often."""
        if (now := time.monotonic()) >= self._minute:
            self._logged, self._minute = set(), now + 60
        # Errors have their own allowance, so that no flood of warnings hides them.
        room = _LINES_A_MINUTE * (1 if error is None else 2) - len(self._logged)
        if room > 0 and text not in self._logged:
            self._logged.add(text)
            text += " More go unlogged for a minute." * (room == 1)
            if error is None:
                log.warning(text)
            else:
                log.error(text, exc_info=None if isinstance(error, OSError) else error)

    def _catch(self, message: Warning | str, *_: object, **__: object) -> None:
        text = str(message)
        self.count += 1
        if len(self._fresh) < _PER_REQUEST and text not in self._fresh:
            self._fresh.append(text)
        self.tell(text)
