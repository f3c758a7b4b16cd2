from koil.kernels._base import Kernel

class Gaussian(Kernel):
    gamma: float | None
    def __init__(self, gamma: float | None = None) -> None: ...
