"""The policies and kernels that are benchmarked. Add your own here."""

from benchmarks.models import Weakest

POLICIES = {
    "rs": "rs",
    "rs++": "rs++",
    "fifo": "fifo",
    "fifo++": "fifo++",
    "least-loss": "least-loss",
    "python": Weakest(),
}

KERNELS = {
    "gaussian": "gaussian",
    "laplacian": "laplacian",
    "multiscale": "multiscale",
    "linear": "linear",
    "polynomial": "polynomial",
}
