"""Policies decide who leaves a full buffer, and who inherits its weight."""

from koil.policies._base import Policy, register_policy
from koil.policies._check import check_policy
from koil.policies._fifo import FIFO, FIFOPlusPlus
from koil.policies._least_loss import LeastLoss
from koil.policies._reservoir import RS, RSPlusPlus

__all__ = [
    "FIFO",
    "RS",
    "FIFOPlusPlus",
    "LeastLoss",
    "Policy",
    "RSPlusPlus",
    "check_policy",
    "register_policy",
]
