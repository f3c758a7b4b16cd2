# All that a compiled kernel may cimport; see docs/reference/plugins.md.

from koil._core.kernel cimport (
    CompiledKernel,
    Stored,
    dot_products,
    exponentiate,
    manhattan_distances,
    mix_powers,
    squared_distances,
    squared_norm,
    stored_row,
)
from koil._core.row cimport Row
