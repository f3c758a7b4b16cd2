from koil._plugins import Policy

class InUse(Policy):
    half_life: float
    def __init__(self, half_life: float = 100.0) -> None: ...
