from koil._core.memory.directory import Directory

class Beliefs:
    @property
    def directory(self) -> Directory: ...
