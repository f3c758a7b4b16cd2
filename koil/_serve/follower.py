"""A read-only server's model, which follows its file as a writer replaces it."""

import asyncio
from pathlib import Path
from typing import NoReturn

from koil._detector.detector import Detector
from koil._persistence.container import read_checksum
from koil._serve.messages import Message, Refusal
from koil._serve.notices import Notices


class Follower:
    """Stands where a `Keeper` would. It takes no lock and writes no file."""

    is_read_only = True
    n_unsaved = n_saves = 0

    def __init__(self, path: Path) -> None:
        self._path, self._checksum = path, read_checksum(path)
        self.detector, self.notices = Detector.load(path), Notices()
        self.fault: str | None = None

    def submit(self, message: Message) -> NoReturn:
        raise Refusal(403, "This server is read-only: it answers POST /score alone.")

    async def tend(self) -> None:
        """Load the file again if it is another; if that fails, keep the model."""
        try:
            if (checksum := read_checksum(self._path)) != self._checksum:
                self._checksum = checksum
                self.detector = await asyncio.to_thread(Detector.load, self._path)
                self.fault = None
        except (OSError, ValueError) as error:
            if isinstance(error, OSError):
                self._checksum = b""  # it may pass, so try again
            self.fault = f"The last model that loaded is still served. {error}"
            self.notices.tell(self.fault)
