from koil.kernels._base import Kernel

class Laplacian(Kernel):
    gamma: float | None
    def __init__(self, gamma: float | None = None) -> None: ...
