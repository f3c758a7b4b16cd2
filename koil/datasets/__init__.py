"""Generated problems, as fixed sets and as endless streams. Nothing is downloaded."""

from koil.datasets._flows import flow_stream
from koil.datasets._mixtures import make_stream
from koil.datasets._payments import payment_stream
from koil.datasets._sensors import sensor_stream
from koil.datasets._synthetic import make_synthetic, synthetic_stream

__all__ = [
    "flow_stream",
    "make_stream",
    "make_synthetic",
    "payment_stream",
    "sensor_stream",
    "synthetic_stream",
]
