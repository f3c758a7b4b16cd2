"""Simulated readings of machines, whose faults creep up from their own levels."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from koil._parameters import check_integer
from koil.datasets._records import HOUR, Batch, Period, in_batches, to_times

# By sensor: the fleet's level, the noise of a reading as a share of the machine's
# level, how much of that noise the load explains, and its share of the faults.
_SENSORS = "vibration", "temperature", "current", "pressure"
_LEVELS = np.array([3.0, 60.0, 18.0, 6.0])
_NOISE = np.array([0.06, 0.015, 0.04, 0.03])
_FROM_LOAD = np.array([0.3, 0.5, 0.9, 0.0])
_FAULTS = np.array([0.65, 0.35, 0.0, 0.0])

# In units of a reading's noise.
_SPREAD = 8.0  # of the machines' levels
_WANDER = 2.5  # of one machine's level over the months
_KNOCK = 4.0
_CREEP = 3.0, 6.0  # reached when the machine fails

_HOURS_TO_WANDER = 700
_HOURS_TO_FAIL = 16, 32
_FAULTY_FROM = 0.35  # of the way to the failure
_FAULTS_AN_HOUR = 0.002
_KNOCKS_AN_HOUR = 0.015


def sensor_stream(
    *,
    batch_size: int = 1000,
    n_machines: int = 200,
    random_state: int | np.random.Generator | None = None,
) -> Iterator[Batch]:
    """Yield batches of machines' hourly readings for ever, in order of time.

    Each machine has noisy levels of its own, which wander slowly, and takes harmless
    knocks. In a fault its vibration or temperature creeps up for 16 to 32 hours, by
    less than machines differ, until it fails and is mended. The last two thirds of a
    fault, about 3% of the rows, are positive. The rows do not depend on `batch_size`.

    Parameters
    ----------
    batch_size : int, default=1000
    n_machines : int, default=200
    random_state : int, Generator or None, default=None

    Yields
    ------
    records : list of dict
        With a "time", "machine", "load", "vibration", "temperature", "current" and
        "pressure".
    y : ndarray of shape (batch_size,)
        1 for a machine that is about to fail, and otherwise 0.
    """
    check_integer("batch_size", batch_size)
    fleet = _Fleet(
        check_integer("n_machines", n_machines), np.random.default_rng(random_state)
    )
    return in_batches(map(fleet.live, count()), batch_size)


class _Fleet:
    """Machines that report once an hour, each at its own minute."""

    def __init__(self, n: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._names = [f"m{i}" for i in rng.permutation(n).tolist()]
        self._seconds = np.sort(rng.uniform(0, HOUR, n))
        self._levels = rng.normal(0, _SPREAD, (n, len(_SENSORS)))
        self._wander = rng.normal(0, _WANDER, self._levels.shape)
        self._progress = np.zeros(n)  # from 0 when sound to 1 when it fails
        self._pace = np.zeros(n)
        self._creep = np.zeros(self._levels.shape)

    def live(self, hour: int) -> Period:
        """Return one hour's readings, and whether each machine is about to fail."""
        self._wear()
        rng, (n, n_sensors) = self._rng, self._levels.shape
        load = rng.normal(size=(n, 1))
        noise = rng.normal(0, np.sqrt(1 - _FROM_LOAD**2), (n, n_sensors))
        knocks = _KNOCK * (rng.random((n, n_sensors)) < _KNOCKS_AN_HOUR)
        own = self._levels + self._wander + self._progress[:, None] * self._creep
        readings = _LEVELS * np.exp(_NOISE * (own + _FROM_LOAD * load + noise + knocks))
        columns = {
            "time": to_times(hour * HOUR + self._seconds),
            "machine": self._names,
            "load": (0.6 + 0.1 * load[:, 0]).clip(0, 1).round(2).tolist(),
            **dict(zip(_SENSORS, readings.round(3).T.tolist(), strict=True)),
        }
        return columns, self._progress > _FAULTY_FROM

    def _wear(self) -> None:
        rng, kept = self._rng, 1 - 1 / _HOURS_TO_WANDER
        steps = rng.normal(0, _WANDER * np.sqrt(1 - kept**2), self._wander.shape)
        self._wander = kept * self._wander + steps

        self._progress += self._pace
        failed = self._progress > 1
        self._progress[failed] = self._pace[failed] = 0
        begins = (self._pace == 0) & (rng.random(len(failed)) < _FAULTS_AN_HOUR)
        n = np.count_nonzero(begins)
        self._pace[begins] = 1 / rng.uniform(*_HOURS_TO_FAIL, n)
        sensors = rng.multinomial(1, _FAULTS, n)
        self._creep[begins] = sensors * rng.uniform(*_CREEP, (n, 1))
