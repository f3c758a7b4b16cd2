from typing import final

from koil._core.memory.directory import Directory

@final
class Beliefs:
    @property
    def directory(self) -> Directory: ...
