"""The results as Markdown tables, with the published figures where they are known."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from koil._markdown import table
from koil._reproduce.data import DataSet, Published
from koil._reproduce.experiments import AT_PUBLISHED_SETTINGS, Results
from koil._reproduce.protocol import (
    KOIL_VARIANTS,
    MAIN_VARIANT,
    MKL_VARIANTS,
    POLICIES,
    UNLIMITED,
    Variant,
    policy_title,
)

BASELINES = {
    "perceptron": "Perceptron",
    "oam_seq": "OAM-seq",
    "opauc": "OPAUC",
    "norma": "NORMA",
    "rbp": "RBP",
    "forgetron": "Forgetron",
    "projectron": "Projectron",
    "projectron++": "Projectron++",
}


@dataclass(frozen=True)
class AUCColumn:
    title: str
    # For the name of a data set: a mean, perhaps with its standard deviation.
    cell: Callable[[str], Sequence[float] | None]


@dataclass(frozen=True)
class Report:
    sets: Sequence[DataSet]
    results: Results
    published: Published

    def markdown(self) -> str:
        synthetic = [data.name for data in self.sets if data.synthetic]
        real = [data.name for data in self.sets if not data.synthetic]
        main = real or synthetic
        single = self._beside_published(KOIL_VARIANTS)
        sections = {
            "Table II: synthetic sets": _tabulate(synthetic, single),
            "Table III: one kernel": _tabulate(real, single),
            "Table IV: multiple kernels": _tabulate(
                real, [*self._beside_published(MKL_VARIANTS), self._vote()]
            ),
            "FIFO++ at the published settings": _tabulate(
                main, self._at_published_settings()
            ),
            "Policies beside an unlimited budget": _tabulate(
                main, [self._at_end_of_stream(p) for p in (*POLICIES, UNLIMITED)]
            ),
            "Mean AUC by budget": self._by_budget(main),
            "Mean AUC by repeat": self._by_repeat(main),
            "Chosen settings: log2 C, log2 gamma": self._settings(),
            "The paper's baselines, quoted": _tabulate(
                synthetic + real,
                [self._quoted(key, title) for key, title in BASELINES.items()],
                with_means=False,
            ),
        }
        return "\n\n".join(f"### {h}\n\n{text}" for h, text in sections.items() if text)

    def _measured(self, key: str, title: str, output: str = "auc") -> AUCColumn:
        def cell(name: str) -> list[float] | None:
            runs = self.results.get((name, key), {}).get(output)
            return runs and [np.mean(runs), np.std(runs, ddof=1)]

        return AUCColumn(title, cell)

    def _quoted(self, key: str, title: str = "paper") -> AUCColumn:
        return AUCColumn(title, lambda name: self.published.auc.get((name, key)))

    def _beside_published(self, variants: Sequence[Variant]) -> list[AUCColumn]:
        return [
            column
            for v in variants
            for column in (self._measured(v.key, v.title), self._quoted(v.key))
        ]

    def _vote(self) -> AUCColumn:
        return self._measured(Variant("mkl", "fifo++").key, "FIFO++, vote", "vote")

    def _at_published_settings(self) -> list[AUCColumn]:
        if not any(key == AT_PUBLISHED_SETTINGS for _, key in self.results):
            return []
        measured = self._measured(AT_PUBLISHED_SETTINGS, MAIN_VARIANT.title)
        return [measured, self._quoted(MAIN_VARIANT.key)]

    def _at_end_of_stream(self, policy: str) -> AUCColumn:
        def cell(name: str) -> list[float]:
            return [np.mean(self.results[name, "stream"]["auc"][policy][-1])]

        return AUCColumn(policy_title(policy), cell)

    def _by_budget(self, names: Sequence[str]) -> str:
        results = [self.results[name, "budget"] for name in names]
        rows = []
        for policy in POLICIES:
            means = [np.mean(result["auc"][policy], axis=1) for result in results]
            cells = (f"{mean:.3f}" for mean in np.mean(means, axis=0))
            rows.append([policy_title(policy), *cells])
        return table(["budget", *results[0]["values"]], rows)

    def _by_repeat(self, names: Sequence[str]) -> str:
        """How far the folds that chose the settings flatter them."""
        sets = [data for data in self.sets if data.name in names]
        if any(data.folds.shape[1] == 1 for data in sets):
            return ""
        rows = []
        for variant in self._variants():
            means = []
            for data in sets:
                runs = self.results[data.name, variant.key]["auc"]
                n_first = len(data.splits(0))
                means.append([np.mean(runs[:n_first]), np.mean(runs[n_first:])])
            cells = (f"{mean:.4f}" for mean in np.mean(means, axis=0))
            rows.append([variant.full_title, *cells])
        return table(["variant", "first repeat", "other repeats"], rows)

    def _variants(self) -> list[Variant]:
        synthetic = all(data.synthetic for data in self.sets)
        return KOIL_VARIANTS if synthetic else KOIL_VARIANTS + MKL_VARIANTS

    def _settings(self) -> str:
        def cell(name: str, variant: Variant) -> str:
            settings = self.results.get((name, variant.key), {}).get("settings", {})
            return ", ".join(f"{math.log2(value):g}" for value in settings.values())

        variants = self._variants()
        header = ["data", *(variant.full_title for variant in variants)]
        rows = [[d.name, *(cell(d.name, v) for v in variants)] for d in self.sets]
        return table(header, rows)


def _tabulate(
    names: Sequence[str], columns: Sequence[AUCColumn], with_means: bool = True
) -> str:
    """A row for each data set, without the columns that would be empty."""
    columns = [column for column in columns if any(map(column.cell, names))]
    if not columns:
        return ""
    rows = [
        [name, *(_format(column.cell(name)) for column in columns)] for name in names
    ]
    groups = {"mean": names} if with_means and len(names) > 1 else {}
    if groups and "shuttle" in names:  # the paper does not say how it was scaled
        groups["without shuttle"] = [name for name in names if name != "shuttle"]
    for title, group in groups.items():
        rows.append([f"**{title}**", *(_mean(column, group) for column in columns)])
    return table(["data", *(column.title for column in columns)], rows)


def _format(cell: Sequence[float] | None) -> str:
    if cell and math.isnan(cell[0]):
        return "diverged"
    return " ± ".join(f"{value:.3f}" for value in cell or [])


def _mean(column: AUCColumn, names: Sequence[str]) -> str:
    """Empty unless every set has a figure, so that means in a row are comparable."""
    means = [(column.cell(name) or [math.nan])[0] for name in names]
    return "" if np.isnan(means).any() else f"**{np.mean(means):.4f}**"
