import numpy as np

N_RECORDS: int
SIGNAL: np.dtype[np.void]
TOKENS_A_SIGNAL: int
