"""The policies and kernels that are benchmarked: all that have a name.

That includes those of any package that is installed beside koil.
"""

from benchmarks.models import Weakest

try:
    from koil._plugins import kernel_registry as kernels
    from koil._plugins import policy_registry as policies
except ImportError:  # asv runs today's suite on older commits too
    from koil.kernels._base import registry as kernels
    from koil.policies._base import registry as policies

POLICIES = {name: name for name in policies.names()} | {"python": Weakest()}
KERNELS = {name: name for name in kernels.names()}
