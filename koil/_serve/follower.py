"""A read-only model, which follows its file as a writer replaces it."""

import asyncio
from pathlib import Path

from koil._detector.saving import load_pipeline
from koil._serve.monitoring import Notices


class Follower:
    """Stands where a `Keeper` would. It takes no lock and writes no file.

    It opens the file only to load it, since Windows cannot replace an open one.
    """

    is_read_only = True
    n_unsaved = n_saves = 0

    def __init__(self, path: Path) -> None:
        self._path = path
        self._version: tuple[int, ...] = self._find_version()
        self.pipeline, _ = load_pipeline(path)
        self.notices = Notices()
        self.fault: str | None = None

    async def tend(self) -> None:
        """Load the file again if it is another; if that fails, keep the model."""
        try:
            if (version := self._find_version()) != self._version:
                self._version = version
                self.pipeline, _ = await asyncio.to_thread(load_pipeline, self._path)
                self.fault = None
        except (OSError, ValueError) as error:
            if isinstance(error, OSError):
                self._version = ()  # it may pass, so try again
            self.fault = f"The last model that loaded is still served. {error}"
            self.notices.tell(self.fault)

    def _find_version(self) -> tuple[int, ...]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
