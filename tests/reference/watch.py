"""Noticing a column that changes, and carrying the stored rows over the change."""

from dataclasses import dataclass, field

import numpy as np

from tests.reference.columns import limits, review_sentinels

BLOCK = 256


@dataclass
class Habit:
    # The least and the greatest level and spread of a block, and the latest.
    least: np.ndarray = field(default_factory=lambda: np.zeros(2))
    most: np.ndarray = field(default_factory=lambda: np.zeros(2))
    latest: np.ndarray = field(default_factory=lambda: np.zeros(2))
    streak: int = 0
    n_blocks: int = 0
    n_still: int = 0
    n_scaled: int = 0
    mean: float = 0.0
    inverse_sd: float = 0.0

    def rescale(self, mean, inverse_sd):
        if inverse_sd < 3 * self.inverse_sd:
            ratio, shift = inverse_sd / self.inverse_sd, (self.mean - mean) * inverse_sd
            self.least, self.most = np.array([self.least, self.most]) * ratio + [
                shift,
                0,
            ]
        else:
            self.least, self.most, self.n_scaled = np.zeros(2), np.zeros(2), 0
        self.mean, self.inverse_sd = mean, inverse_sd

    def note_constant(self, differs):
        self.n_blocks += 1
        self.n_still += not differs
        self.streak = self.streak + (self.n_blocks > 6) if differs else 0

    def note(self, z, is_pinned):
        block = np.array([z.mean(), z.std() * (z.var() > 1e-8)])
        self.n_still += block[1] == 0 and abs(block[0]) < 0.5
        is_awake = not self.slept() or (self.n_blocks < 6 and block[1] > 0)
        self.n_blocks += 1
        if is_pinned and is_awake:
            self.streak = 0
            return
        if not self.n_scaled:
            self.least = self.most = block
        slack = 0.5 * self.most[1] + 0.02
        least = self.least[1] / 1.3 if self.least[1] > self.most[1] / 4 else 0
        low, high = [self.least[0] - slack, least], self.most * [1, 1.3] + [slack, 0]
        if self.n_scaled >= 6 and ((block < low) | (block > high)).any():
            self.streak += 1
        else:
            if self.streak and self.n_scaled:
                self.widen(self.latest)
            self.widen(block)
            self.streak = 0
        self.latest, self.n_scaled = block, self.n_scaled + 1

    def widen(self, block, fading=1 / 2048):
        self.least = np.minimum(self.least + fading * (block - self.least), block)
        self.most = np.maximum(self.most + fading * (block - self.most), block)

    def slept(self):
        return self.n_still >= 0.9 * (self.n_blocks - self.streak)


class ReferenceWatch:
    def __init__(self, d):
        self.habits = [Habit() for _ in range(d)]
        self.block, self.witnesses, self.n_unsettled = [], [], 0

    @property
    def streak(self):
        return max(habit.streak for habit in self.habits)

    def is_review_due(self, by_rows, by_rare_class):
        planned = by_rare_class or (by_rows and not self.block)
        return self.streak >= 5 or (planned and not 0 < self.n_unsettled <= 5)

    def note(self, x, side, scaling):
        if self.streak >= 2 and len(self.block) % 2:
            self.witnesses.append(x)
        self.block.append((x, side))
        if len(self.block) < BLOCK:
            return
        X, sides = map(np.array, zip(*self.block, strict=True))
        X, usual_rate = scaling.real(X), scaling.n[1] / scaling.n.sum()
        Z, differs = scaling.standardise(X), abs(X - scaling.mean) > 1e-12 * abs(X)
        for j, habit in enumerate(self.habits):
            if abs(sides.mean() - usual_rate) > 0.15:
                habit.streak = 0
            elif scaling.inverse_sd[j] == 0:
                habit.note_constant(differs[:, j].any())
            else:
                span = (scaling.ceiling - scaling.floor) * scaling.inverse_sd
                habit.note(Z[:, j], is_pinned=span[j] < 1)
        self.block, self.n_unsettled = [], self.n_unsettled + 1 if self.streak else 0
        self.witnesses = self.witnesses if self.streak >= 2 else []

    def follow(self, scaling, stored, ages):
        """The stored rows in today's units, and each change's count, mean and sd."""
        if self.streak < 5:
            return stored, {}
        stored, real, changes = stored.copy(), scaling.real(stored), {}
        seen = scaling.real(self.witnesses[-384:])
        steady = all(habit.most[0] - habit.least[0] < 1 for habit in self.habits)
        for j, habit in enumerate(self.habits):
            if habit.streak < 4:
                continue
            old = scaling.mean[j], np.sqrt(scaling.variance[j])
            since = ages - habit.streak * BLOCK  # rows from each one to the first sign
            _, codes = review_sentinels([], seen[:, j])
            values = seen[~np.isnan(seen[:, j]) & ~np.isin(seen[:, j], codes), j]
            new = judge(habit, old, real[since > BLOCK, j], values, codes, steady)
            if new is None:
                habit.widen(habit.latest, fading=0)
            elif habit.slept():
                usual = np.isclose(real[:, j], old[0], rtol=1e-12, atol=0)
                gone = (since > -BLOCK * usual) & ~np.isin(real[:, j], values)
                stored[gone & ~np.isnan(real[:, j]), j] = np.nan
                self.habits[j] = Habit()
            else:
                t_old, t_new = ((real[:, j] - mean) / sd for mean, sd in (old, new))
                looks_old = abs(t_old) + np.log(old[1]) < abs(t_new) + np.log(new[1])
                is_old = (since > np.where(looks_old, -BLOCK, BLOCK)) & ~np.isnan(t_old)
                stored[is_old, j] = new[0] + new[1] * t_old[is_old]
                habit.mean, habit.inverse_sd = new[0], 1 / new[1]
            if new is not None:
                changes[j] = len(values), *new
            habit.streak = 0
        scaling.sample = self.witnesses[-384:][::6]
        self.witnesses, self.n_unsettled = [], 0
        return stored, changes


def minority(values):
    is_usual = values == np.median(values)
    return values[~is_usual] if is_usual.mean() > 0.5 else values


def judge(habit, old, before, values, codes, steady):
    """The new mean and deviation, if the column has woken or changed its units."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(values) < 16 or len(values) - counts.max() < 8:
        return None
    kept, (low, high) = values, limits(values)
    kept = np.clip(kept[abs(kept - (low + high) / 2) <= 2 * (high - low)], low, high)
    mean, sd = kept.mean(), kept.std()
    if habit.slept():
        is_rich = len(distinct) >= 16 and counts.max() < len(values) / 2
        return (mean, sd) if steady or is_rich else None

    before = before[~np.isnan(before)]
    old_pile = np.unique(before, return_counts=True)[1].max() / len(before)
    if (
        habit.least[1] == 0
        or np.isin(codes, before).any()
        or np.isin(distinct, before).mean() > 0.5
        or max(counts[0], counts[-1]) / len(values) > max(0.05, 5 * old_pile)
    ):
        return None
    (old_mean, old_sd), (levels, _) = old, habit.most - habit.least
    wandering = max(levels / habit.most[1], np.log(habit.most[1] / habit.least[1]))
    shift, stretch = abs(mean - old_mean) / max(sd, old_sd), abs(np.log(sd / old_sd))
    if max(shift, stretch / np.log(1.8)) < 1 + 3 * wandering**2:
        return None
    squares = (values - np.median(values)) ** 2
    doubt = min(1.5 * squares.std() / squares.mean() / np.sqrt(len(values)), 0.5)
    if doubt == 0.5 or counts.max() > len(values) / 2:
        was = abs(minority(before) - np.median(before))
        now = [
            np.median(abs(minority(values) - np.median(v))) for v in (before, values)
        ]
        if len(was) < 8 or (np.clip(now, *np.quantile(was, [0.05, 0.9])) == now).all():
            return None
    plain_sd = old_sd * mean / old_mean if abs(old_mean) > old_sd / 2 else 0
    return mean, plain_sd if plain_sd > 0 and abs(np.log(sd / plain_sd)) < doubt else sd
