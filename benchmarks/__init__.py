"""Measurements for the docs. Run one from the checkout: `python -m benchmarks.speed`.

The public modules `data`, `models`, `timing` and `report` are shared by the scripts
and by the asv suite.
"""

import os

# Set before NumPy loads. One thread each keeps a comparison fair, and a forced core
# type would slow the peers' matrix products but not koil.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
