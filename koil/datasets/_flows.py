"""A simulated log of network flows, with port scans among honest bursts."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from koil._parameters import check_integer
from koil.datasets._records import HOUR, Batch, Period, in_batches, to_times

_N_SERVERS = 300
_COMMON_PORTS = (443, 80, 53, 22, 445, 25, 3389, 5432, 8080, 993, 389, 3306)
_OTHER_PORTS = range(20_000, 21_000)

# By kind of session: its share of the flows, the least and most flows that it has,
# and the chance that one of them goes unanswered.
_SCAN = 2  # after ordinary visits and honest bursts
_SHARES = np.array([0.85, 0.12, 0.03])
_SIZES = np.array([[1, 4], [15, 45], [15, 45]])
_UNANSWERED = np.array([0.15, 0.4, 0.6])
_SECONDS = 20, 120  # that a session lasts


def flow_stream(
    *,
    batch_size: int = 1000,
    n_hosts: int = 200,
    flows_an_hour: int = 3000,
    random_state: int | np.random.Generator | None = None,
) -> Iterator[Batch]:
    """Yield batches of raw network flows for ever, in order of time.

    About 3% belong to scans, in which a host tries 15 to 45 ports of a server within
    two minutes. Honest bursts are as quick and four times as common, but keep to one
    or two ports. Any host may do either. The rows do not depend on `batch_size`.

    Parameters
    ----------
    batch_size : int, default=1000
    n_hosts : int, default=200
    flows_an_hour : int, default=3000
    random_state : int, Generator or None, default=None

    Yields
    ------
    records : list of dict
        With a "time", "host", "server", "port", "bytes" and "duration".
    y : ndarray of shape (batch_size,)
        1 for a flow of a scan, and otherwise 0.
    """
    check_integer("batch_size", batch_size)
    check_integer("flows_an_hour", flows_an_hour)
    network = _Network(
        check_integer("n_hosts", n_hosts), np.random.default_rng(random_state)
    )
    hours = (network.live(hour, flows_an_hour) for hour in count())
    return in_batches(hours, batch_size)


def _popularity(n: int) -> NDArray[np.float64]:
    """Zipf's law: a few take much of the traffic, and the rest a long tail."""
    weights = 1 / np.arange(1, n + 1)
    return weights / weights.sum()


class _Network:
    """Hosts, some far busier than others, that open sessions with servers."""

    def __init__(self, n_hosts: int, rng: np.random.Generator) -> None:
        self._rng = rng
        activity = rng.lognormal(0.0, 0.8, n_hosts)
        self._activity = activity / activity.sum()
        self._ports = np.append(_COMMON_PORTS, rng.permutation(_OTHER_PORTS))
        self._usual_bytes = rng.lognormal(8.0, 1.0, len(self._ports))

    def live(self, hour: int, n: int) -> Period:
        """Return one hour's flows, `n` on average, and whether each is of a scan."""
        rng = self._rng
        rush = 1 - 0.4 * np.cos(2 * np.pi * (hour - 2) / 24)
        kinds = np.repeat(range(3), rng.poisson(rush * n * _SHARES / _SIZES.mean(1)))
        sizes = rng.integers(_SIZES[kinds, 0], _SIZES[kinds, 1], endpoint=True)
        lengths = rng.uniform(*_SECONDS, len(kinds))
        starts = hour * HOUR + rng.uniform(0, HOUR - lengths)
        hosts = rng.choice(len(self._activity), len(kinds), p=self._activity)
        servers = rng.choice(_N_SERVERS, len(kinds), p=_popularity(_N_SERVERS))

        sessions = np.repeat(np.arange(len(kinds)), sizes)
        seconds = starts[sessions] + rng.uniform(0, lengths[sessions])
        order = np.argsort(seconds)
        sessions, seconds = sessions[order], seconds[order]
        ports = self._choose_ports(kinds, sessions)
        is_lost = rng.random(len(ports)) < _UNANSWERED[kinds[sessions]]
        sent = rng.lognormal(np.log(self._usual_bytes[ports]), 1.0).astype(int)
        sent[is_lost] = 60 * rng.integers(1, 4, is_lost.sum())
        durations = rng.lognormal(np.where(is_lost, 0.0, -0.5), 1.0)
        columns = {
            "time": to_times(seconds),
            "host": [f"h{i}" for i in hosts[sessions].tolist()],
            "server": [f"s{i}" for i in servers[sessions].tolist()],
            "port": [f"tcp/{port}" for port in self._ports[ports].tolist()],
            "bytes": sent.tolist(),
            "duration": durations.round(3).tolist(),
        }
        return columns, kinds[sessions] == _SCAN

    def _choose_ports(
        self, kinds: NDArray[np.intp], sessions: NDArray[np.intp]
    ) -> NDArray[np.intp]:
        """Scans favour popular ports as all do, so a port alone says little."""
        rng, n_ports = self._rng, len(self._ports)
        popularity = _popularity(n_ports)
        usual = rng.choice(n_ports, (len(kinds), 2), p=popularity)
        ports = usual[sessions, rng.binomial(1, 0.2, len(sessions))]
        for scan in np.flatnonzero(kinds == _SCAN):
            flows = np.flatnonzero(sessions == scan)
            ports[flows] = rng.choice(n_ports, len(flows), replace=False, p=popularity)
        return ports
