"""A simulated log of card payments, with fraud that comes and goes."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from koil._parameters import check_integer
from koil.datasets._records import DAY, Batch, Period, in_batches, to_times

_GOODS = (
    *("groceries", "fuel", "coffee", "books", "shoes", "lunch", "tickets", "flowers"),
    *("medicine", "toys", "paint", "parking", "dinner", "stamps", "haircut", "wine"),
)
_OCCASIONS = (
    *("for the week", "for a friend", "on the way home", "for the office"),
    *("with a voucher", "as agreed", "ordered by phone", "for the trip"),
)
_LURES = ("prize", "customs", "refund", "crypto", "inheritance", "lottery")
_DAYS_A_LURE = 90


def payment_stream(
    *,
    batch_size: int = 1000,
    n_customers: int = 2000,
    n_terminals: int = 1000,
    payments_a_day: int = 1000,
    random_state: int | np.random.Generator | None = None,
) -> Iterator[Batch]:
    """Yield batches of raw card payments for ever, in order of time.

    About 2% are fraud, of three kinds: a terminal is rigged for some weeks, a stolen
    card pays several times its owner's usual amounts, or the note has a scam's word,
    which changes every 90 days. The rows do not depend on `batch_size`.

    Parameters
    ----------
    batch_size : int, default=1000
    n_customers : int, default=2000
    n_terminals : int, default=1000
    payments_a_day : int, default=1000
    random_state : int, Generator or None, default=None

    Yields
    ------
    records : list of dict
        With a "time", "customer", "terminal", "amount", "channel" and "note".
    y : ndarray of shape (batch_size,)
        1 for fraud, and otherwise 0.
    """
    check_integer("batch_size", batch_size)
    check_integer("payments_a_day", payments_a_day)
    town = _Town(
        check_integer("n_customers", n_customers),
        check_integer("n_terminals", n_terminals),
        np.random.default_rng(random_state),
    )
    return in_batches((town.live(day, payments_a_day) for day in count()), batch_size)


class _Outbreaks:
    """Which of many entities are in bad hands. Each stays so for `days` or more."""

    def __init__(
        self, n: int, share: float, days: int, rng: np.random.Generator
    ) -> None:
        self._days, self._rng = days, rng
        self._daily_chance = share / (1.5 * days)
        self._last_day = np.where(rng.random(n) < share, rng.integers(0, days, n), -1)

    def on(self, day: int) -> NDArray[np.bool_]:
        """Move on to the next `day`, and return who is affected."""
        struck = self._rng.random(len(self._last_day)) < self._daily_chance
        lengths = self._rng.integers(self._days, 2 * self._days, struck.sum())
        self._last_day[struck] = day + lengths
        return self._last_day >= day


class _Town:
    """Customers who have usual amounts, and pay at the terminals near their homes."""

    def __init__(
        self, n_customers: int, n_terminals: int, rng: np.random.Generator
    ) -> None:
        self._rng, self._n_terminals = rng, n_terminals
        self._usual_amounts = rng.lognormal(3.4, 0.7, n_customers)
        self._homes = rng.integers(0, n_terminals, n_customers)
        self._rigged = _Outbreaks(n_terminals, 0.012, 28, rng)
        self._stolen = _Outbreaks(n_customers, 0.012, 10, rng)

    def live(self, day: int, n: int) -> Period:
        """Return one day's payments, and whether each is fraud."""
        rng = self._rng
        seconds = day * DAY + DAY * np.sort(rng.beta(4, 3, n))
        customers = rng.integers(0, len(self._homes), n)
        steps_from_home = rng.geometric(0.1, n)
        terminals = (self._homes[customers] + steps_from_home) % self._n_terminals

        is_skimmed = self._rigged.on(day)[terminals] & (rng.random(n) < 0.8)
        is_theft = self._stolen.on(day)[customers] & (rng.random(n) < 0.5)
        is_scam = rng.random(n) < 0.004

        amounts = self._usual_amounts[customers] * rng.lognormal(0.0, 0.35, n)
        amounts[is_theft] *= rng.uniform(3, 8, is_theft.sum())
        is_online = rng.random(n) < np.where(is_theft | is_scam, 0.7, 0.25)
        subjects = rng.choice(_GOODS, n).astype(object)
        is_lure = is_scam | (rng.random(n) < 0.001)
        subjects[is_lure] += f" and {_LURES[day // _DAYS_A_LURE % len(_LURES)]} fee"
        notes = zip(
            subjects, rng.choice(_OCCASIONS, n), rng.integers(1, 100, n), strict=True
        )
        columns = {
            "time": to_times(seconds),
            "customer": [f"C{i:05}" for i in customers.tolist()],
            "terminal": [f"T{i:05}" for i in terminals.tolist()],
            "amount": amounts.round(2).tolist(),
            "channel": np.where(is_online, "online", "in person").tolist(),
            "note": [f"{what} {why}, order {number}" for what, why, number in notes],
        }
        return columns, is_skimmed | is_theft | is_scam
