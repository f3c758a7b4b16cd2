from koil._plugins import Kernel

class Polynomial(Kernel):
    degree: int
    gamma: float | None
    coef0: float
    def __init__(
        self, degree: int = 3, *, gamma: float | None = 1.0, coef0: float = 0.0
    ) -> None: ...
