from koil.kernels._base import Kernel

class Multiscale(Kernel):
    gamma: float | None
    def __init__(self, gamma: float | None = None) -> None: ...
