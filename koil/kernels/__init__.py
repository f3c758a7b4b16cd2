"""Kernels measure how alike two rows are."""

from koil.kernels._base import Kernel, register_kernel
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
    "check_kernel",
    "register_kernel",
]
