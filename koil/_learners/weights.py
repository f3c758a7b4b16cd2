"""Sample weights. They scale each step, so mean something only near an average of 1."""

from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# Weights that average more than this factor from 1 are worth a warning.
WEIGHT_TOLERANCE = 5.0
_WEIGHT_ADVICE = (
    "Weights scale each step and should average 1: divide them by their mean."
)


def check_weights(weights: ArrayLike | None, n_rows: int) -> Floats | None:
    if weights is None:
        return None
    try:
        checked = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"sample_weight must hold a number for each row ({error}). The model is "
            "unchanged."
        ) from None
    if checked.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight must have shape {(n_rows,)}, not {checked.shape}."
        )
    checked = np.ascontiguousarray(np.broadcast_to(checked, n_rows))
    valid = (checked >= 0) & (checked < np.inf)
    if not valid.all():
        row = int(valid.argmin())
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} has "
            f"{checked[row]}. The model is unchanged."
        )
    return checked


def within_reason(weights: Floats) -> Floats:
    """All of a stream's weights, divided by their mean if that is far from 1."""
    used, largest = weights[weights > 0], weights.max()
    mean = largest * (used / largest).mean()  # which cannot overflow
    # One rare row may rightly weigh as much as thousands.
    is_heavy = mean - largest / len(used) > WEIGHT_TOLERANCE
    return weights / mean if is_heavy or mean * WEIGHT_TOLERANCE < 1 else weights


def describe_stray_mean(mean: float) -> str:
    return (
        f"sample_weight averages {mean:.3g}, so the model may rank badly. "
        f"{_WEIGHT_ADVICE}"
    )


def blame_weights(error: ValueError, weights: ArrayLike | None) -> NoReturn:
    """Raise a step's error again, naming the weights if any is large."""
    largest = 0.0 if weights is None else np.max(weights, initial=0.0)
    if type(error) is not ValueError or largest <= WEIGHT_TOLERANCE:
        raise error
    raise ValueError(
        f"Learning failed with sample_weight as large as {largest:.3g}. "
        f"{_WEIGHT_ADVICE} If they do already, this is the cause: {error}"
    ) from error
