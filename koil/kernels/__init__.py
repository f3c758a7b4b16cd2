"""Kernels measure how alike two rows are."""

from koil._parameters import check_integer, check_real
from koil._plugins import Kernel, register_kernel, resolve_gamma
from koil.kernels._check import check_kernel
from koil.kernels._gaussian import Gaussian
from koil.kernels._laplacian import Laplacian
from koil.kernels._linear import Linear
from koil.kernels._multiscale import Multiscale
from koil.kernels._polynomial import Polynomial

__all__ = [
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Linear",
    "Multiscale",
    "Polynomial",
    "check_integer",
    "check_kernel",
    "check_real",
    "register_kernel",
    "resolve_gamma",
]
