# All that a compiled policy may cimport; see docs/reference/plugins.md.

from koil._core.kernel cimport exponentiate
from koil._core.policy cimport NO_HEIR, CompiledPolicy
from koil._core.row cimport Row
from koil._core.view cimport (
    View,
    ages,
    now,
    removal_costs,
    similarities,
    uniform,
    vector,
    weights,
)
