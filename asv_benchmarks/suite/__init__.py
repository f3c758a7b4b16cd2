"""The asv suite. asv reads larger as worse, so quality is tracked as 1 - AUC."""

import sys
from pathlib import Path

# For `benchmarks`. It goes last, so that the koil that asv installed is found first.
sys.path.append(str(Path(__file__).resolve().parents[2]))

import benchmarks  # noqa: F401 (it limits the threads, so it must load before NumPy)
