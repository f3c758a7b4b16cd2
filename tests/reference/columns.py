"""What is usual in one column, and what is a sentinel."""

import numpy as np


class Sentinel:
    def __init__(self):
        self.counts, self.rows = np.zeros((2, 2))
        self.placed, self.place = False, 0.0

    def note(self, found, sides):
        self.counts += np.bincount(sides[found], minlength=2)
        self.rows += np.bincount(sides, minlength=2)

    def add(self, other):
        self.counts, self.rows = self.counts + other.counts, self.rows + other.rows
        self.placed |= other.placed


def limits(values):
    """The median less and plus 30 median deviations; [] if too few values deviate."""
    known = np.sort(values[~np.isnan(values)])
    if not len(known):
        return []
    median = known[(len(known) - 1) // 2]
    deviations = np.sort(np.abs(known - median))
    deviations = deviations[deviations > 1e-12 * abs(median)]
    if len(deviations) < 3:
        return []
    reach = 30 * deviations[(len(deviations) - 1) // 2]
    return [median - reach, median + reach]


def review_sentinels(known, values, stray=0):
    """Which of the known ones stay, and which values are new ones."""
    values = values[~np.isnan(values) & ~np.isin(values, known)]
    distinct = np.unique(values)
    if len(distinct) < 2:
        return known, []
    size = max((len(distinct) + 1) // 2, 2)
    runs = np.lib.stride_tricks.sliding_window_view(distinct, size)
    body = list(min(runs, key=lambda run: (np.ptp(run), abs(run[0]))))

    def gaps_away(value):
        gap = np.ptp(body) * max(50 / (len(body) - 1), 2)
        return max(min(body) - value, value - max(body)) / gap

    others = list(np.setdiff1d(distinct, body))
    while others and gaps_away(nearest := min(others, key=gaps_away)) <= 1:
        body.append(nearest)
        others.remove(nearest)

    stays = [v for v in known if gaps_away(v) > (0.25 if v else 1.5)]
    repeated = {v for v in others if np.sum(values == v) >= 2} | {stray} - {0, *stays}
    new = [v for v in repeated if gaps_away(v) > (1 if v else 6)]
    return stays, new if len(stays) + len(new) <= 8 else []
