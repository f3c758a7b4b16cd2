"""Policies decide who leaves a full buffer, and who inherits its weight."""

from koil._parameters import check_integer, check_real
from koil._plugins import Policy, register_policy
from koil.policies._check import check_policy
from koil.policies._fifo import FIFO, FIFOPlusPlus
from koil.policies._in_use import InUse
from koil.policies._least_loss import LeastLoss
from koil.policies._reservoir import RS, RSPlusPlus

__all__ = [
    "FIFO",
    "RS",
    "FIFOPlusPlus",
    "InUse",
    "LeastLoss",
    "Policy",
    "RSPlusPlus",
    "check_integer",
    "check_policy",
    "check_real",
    "register_policy",
]
