import numpy as np
from numpy.typing import NDArray

def text_chunks(
    capsule: object,
) -> list[tuple[bytes, NDArray[np.int64], NDArray[np.int64]]] | None: ...
