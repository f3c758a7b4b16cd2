"""LightGBM on windowed features of entities, as a team with a feature store builds it.

A row's features come from the columns of the rows up to it, and from the labels that
have arrived by then. Entities, numbers and windows are chosen from the rows that are
not judged, by the same rules for every table.
"""

from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.event_tables import EventTable

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Features = Iterator[tuple[str, Floats | Integers]]

WINDOWS = {"short": 1 / 500, "medium": 1 / 30, "long": 1 / 4}  # of the unjudged time
MAX_ENTITIES = 8
N_PAIRED = 3  # entities that are paired with each other, and whose numbers are averaged
N_SPREAD = 4  # entities whose distinct values of each other are counted
N_NUMBERS = 5
MAX_CATEGORIES = 50  # a column with more is known by its histories alone
N_FITS = 3
N_NEGATIVES = 30_000


class Timeline:
    """The rows of each key in order, in which every row looks up the key it `asks`."""

    def __init__(self, keys: Integers, asks: Integers | None = None) -> None:
        self._events = pd.DataFrame({"key": keys, "row": np.arange(len(keys))})
        self._asks = keys if asks is None else asks

    def latest(self, stops: Integers) -> Integers:
        """For each row, its key's last row before its stop, or -1. Stops never fall."""
        found = pd.merge_asof(
            pd.DataFrame({"key": self._asks, "stop": stops}),
            self._events,
            left_on="stop",
            right_on="row",
            by="key",
            allow_exact_matches=False,
        )
        return found["row"].fillna(-1).to_numpy(np.int64)

    def running_sum(self, values: Floats) -> Floats:
        """Each key's sum up to each row, and a last 0 that the row -1 finds."""
        return np.append(pd.Series(values).groupby(self._events["key"]).cumsum(), 0.0)

    def running_max(self, values: Floats) -> Floats:
        highest = pd.Series(values).groupby(self._events["key"]).cummax()
        return np.append(highest, -np.inf)


class FeatureStore:
    def __init__(self, table: EventTable) -> None:
        self.frame, n, cut = table.frame, len(table.y), table.first_judged
        self.y, self.rows, self.cut = table.y.astype(float), np.arange(n), cut
        # For each row, the first whose label it may not see.
        self.unlabelled = np.minimum(self.rows, cut)
        if table.delay is not None:
            self.unlabelled = np.maximum(self.rows - table.delay, 0)

        self.times = self.frame.select_dtypes(["datetime", "datetimetz"])
        self.numbers = self.frame.select_dtypes(["number", "bool"]).astype(float)
        texts = self.frame.drop(columns=[*self.times, *self.numbers])
        self.sizes = texts[:cut].nunique().sort_values(ascending=False, kind="stable")
        self.codes = {name: encode(texts[name]) for name in self.sizes.index}
        self.clock = self.rows.astype(float)
        if self.times.shape[1] and table.delay is not None:
            elapsed = self.times.iloc[:, 0] - self.times.iloc[0, 0]
            self.clock = elapsed.dt.total_seconds().cummax().to_numpy()
        self.starts = {
            window: np.searchsorted(self.clock, self.clock - share * self.clock[cut])
            for window, share in WINDOWS.items()
        }

    def raw_columns(self) -> pd.DataFrame:
        columns = dict(self.numbers)
        for name, times in self.times.items():
            columns |= {f"{name} hour": times.dt.hour, f"{name} day": times.dt.weekday}
        for name in self.sizes.index[self.sizes <= MAX_CATEGORIES]:
            columns[name] = pd.Series(self.codes[name], dtype="category")
        return pd.DataFrame(columns)

    def histories(self) -> pd.DataFrame:
        return pd.DataFrame({k: v.astype(np.float32) for k, v in self._features()})

    def _features(self) -> Features:
        entities, numbers = self._choose_entities(), self._choose_numbers()
        everyone = Timeline(np.zeros_like(self.rows))
        for window in ("short", "medium"):
            yield f"rate, {window}", self._labels_in(everyone, self.starts[window])[1]
        for name, timeline in self._timelines(entities):
            averaged = numbers if name in entities[:N_PAIRED] else []
            for feature, values in self._of_entity(timeline, averaged):
                yield f"{name}: {feature}", values
        for name, other in permutations(entities[:N_SPREAD], 2):
            for window, values in self._distinct(self.codes[name], self.codes[other]):
                yield f"{name}: distinct {other}, {window}", values

    def _choose_entities(self) -> list[str]:
        """The columns of most values, but for rows' own IDs and for second names."""
        chosen: list[str] = []
        for name, size in self.sizes[self.sizes.between(3, 0.95 * self.cut)].items():
            pairs = (pair(self.codes[name], self.codes[e])[: self.cut] for e in chosen)
            if all(codes.max() >= 1.02 * size for codes in pairs):
                chosen.append(name)
        return chosen[:MAX_ENTITIES]

    def _choose_numbers(self) -> list[str]:
        """Those whose ranks go most with the labels known before any row is judged."""
        known = self.numbers[: self.unlabelled[self.cut]]
        ranks = known.loc[:, known.nunique() > 2].rank()
        strengths = ranks.corrwith(pd.Series(self.y[: len(known)])).abs()
        return list(strengths.nlargest(N_NUMBERS).index)

    def _timelines(self, entities: list[str]) -> Iterator[tuple[str, Timeline]]:
        for name in entities:
            yield name, Timeline(self.codes[name])
        for a, b in combinations(entities[:N_PAIRED], 2):
            yield f"{a} and {b}", Timeline(pair(self.codes[a], self.codes[b]))
            first, second = self.frame[a], self.frame[b]
            if second[: self.cut].isin(first[: self.cut].unique()).mean() > 0.5:
                # They name the same parties, as payer and payee do.
                u, v = np.split(encode(pd.concat([first, second])), 2)
                there, back = np.split(pair(np.append(u, v), np.append(v, u)), 2)
                yield f"{a} as {b}", Timeline(v, asks=u)
                yield f"{b} as {a}", Timeline(u, asks=v)
                yield f"{b} to {a}", Timeline(there, asks=back)

    def _of_entity(self, timeline: Timeline, numbers: list[str]) -> Features:
        last = timeline.latest(self.rows)
        edges = {window: timeline.latest(s) for window, s in self.starts.items()}
        counts = timeline.running_sum(np.ones(len(last)))
        yield "since its last", self.clock - np.append(self.clock, np.nan)[last]
        yield "count", counts[last]
        for window, edge in edges.items():
            yield f"count, {window}", counts[last] - counts[edge]

        for name in numbers:
            x = self.numbers[name].to_numpy()
            sums = timeline.running_sum(np.nan_to_num(x))
            filled = timeline.running_sum(np.isfinite(x).astype(float))
            is_size = np.nanmin(x[: self.cut]) >= 0
            for window, edge in edges.items():
                mean = divide(sums[last] - sums[edge], filled[last] - filled[edge])
                yield f"mean {name}, {window}", mean
                yield f"own {name}, {window}", divide(x, mean) if is_size else x - mean

        labelled = timeline.latest(self.unlabelled)
        struck = timeline.running_max(np.where(self.y == 1, self.clock, -np.inf))
        since = self.clock - struck[labelled]
        yield "last label", np.append(self.y, np.nan)[labelled]
        yield "since a positive", np.where(np.isinf(since), np.nan, since)
        starts = self.starts | {"ever": np.zeros_like(last)}
        for window in ("medium", "long", "ever"):
            positives, rate = self._labels_in(timeline, starts[window])
            yield f"positives, {window}", positives
            yield f"rate, {window}", rate

    def _labels_in(self, timeline: Timeline, starts: Integers) -> tuple[Floats, Floats]:
        """The positives and their rate, in a window that ends at the newest label."""
        last = timeline.latest(self.unlabelled)
        edge = timeline.latest(starts[self.unlabelled])
        sums, counts = map(timeline.running_sum, (self.y, np.ones(len(self.y))))
        positives = sums[last] - sums[edge]
        return positives, divide(positives, counts[last] - counts[edge])

    def _distinct(self, keys: Integers, values: Integers) -> Features:
        """A row counts for its key until it leaves the window or its value recurs."""
        n, rows = len(keys), pd.Series(self.rows)
        recurs = rows.groupby(pair(keys, values)).shift(-1, fill_value=n).to_numpy()
        # With keys spaced so, one sorted array counts for all. Lower keys cancel.
        offsets = keys * (n + 1)
        now = offsets + self.rows
        n_begun = np.searchsorted(np.sort(now), now, "right")
        for window, starts in self.starts.items():
            ends = np.minimum(recurs, np.searchsorted(starts, self.rows, "right"))
            yield (
                window,
                n_begun - np.searchsorted(np.sort(offsets + ends), now, "right"),
            )


def encode(column: pd.Series) -> Integers:
    return column.factorize(use_na_sentinel=False)[0]


def pair(a: Integers, b: Integers) -> Integers:
    return encode(pd.Series(a * (b.max() + 1) + b))


def divide(a: Floats, b: Floats) -> Floats:
    return a / np.where(b > 0, b, np.nan)


def feature_store(table: EventTable) -> Floats:
    """The log odds of the judged rows, from trees that are fitted afresh as they go."""
    import lightgbm

    store, y = FeatureStore(table), table.y
    raw, histories = store.raw_columns(), store.histories()
    X = pd.concat([raw, histories], axis=1, ignore_index=True)
    settings = {
        "objective": "binary",
        "learning_rate": 0.03,
        "num_leaves": 15,
        "min_data_in_leaf": 30,
        "lambda_l2": 10,
        "cat_smooth": 50,
        "feature_fraction": min(0.8, 6 / X.shape[1] ** 0.6),
        "max_bin_by_feature": [255] * raw.shape[1] + [63] * histories.shape[1],
        "force_col_wise": True,
        "num_threads": 1,
        "seed": 0,
        "verbose": -1,
    }
    rng, scores = np.random.default_rng(0), []
    judged = store.rows[table.first_judged :]
    for rows in np.array_split(judged, N_FITS if table.delay else 1):
        known = y[: store.unlabelled[rows[0]]] == 1
        share = min(N_NEGATIVES / np.count_nonzero(~known), 1.0)
        taken = np.flatnonzero(known | (rng.random(len(known)) < share))
        trees = lightgbm.train(settings, lightgbm.Dataset(X.iloc[taken], y[taken]), 200)
        odds = trees.predict(X.iloc[rows], raw_score=True, num_threads=1)
        scores.append(odds + np.log(share))  # as if all negatives had been taken
    return np.concatenate(scores)
