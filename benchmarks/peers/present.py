"""The tables and the plot of the comparison."""

from pathlib import Path
from statistics import mean, median

from sklearn.metrics import roc_auc_score

from benchmarks import data, report
from benchmarks.models import LEARNERS
from benchmarks.peers.contestants import CONTESTANTS
from benchmarks.peers.measure import Result, Results, Run, Speed
from koil.evaluation import label_average

CONTROL = "Control: average of past labels"


def title(name: str) -> str:
    return CONTESTANTS[name]().title


def results_of(results: Results, name: str, protocol: str) -> list[Result]:
    runs = (Run(name, protocol, data_set) for data_set in data.PROTOCOLS[protocol])
    return [results[run] for run in runs if run in results]


def mean_auc(results: Results, name: str, protocol: str) -> float | None:
    aucs = [result.auc for result in results_of(results, name, protocol)]
    return mean(aucs) if aucs else None


def control_auc(data_set: str) -> float:
    _, y = data.load(data_set)
    return roc_auc_score(y, label_average(y))


def auc_cells(aucs: list[float | None]) -> list[str]:
    """To three places, with the best in bold."""
    cells = ["" if auc is None else f"{auc:.3f}" for auc in aucs]
    return [f"**{cell}**" if cell == max(cells) else cell for cell in cells]


def summary(results: Results, speeds: dict[str, Speed]) -> str:
    columns = {
        protocol: [mean_auc(results, name, protocol) for name in speeds]
        for protocol in data.PROTOCOLS
    }
    control = mean(map(control_auc, data.ORDERED_STREAMS))
    rows = []
    for name, *aucs in zip(speeds, *map(auc_cells, columns.values()), strict=True):
        rates = [f"{float(f'{rate:.2g}'):,.0f}" for rate in speeds[name]]
        size = median(each.n_bytes for each in results_of(results, name, "shuffled"))
        rows.append([title(name), *aucs, *rates, f"{size / 1000:,.1f}"])
    rows.append([CONTROL, "", "", f"{control:.3f}", "", "", ""])
    header = [f"AUC, {protocol.replace('_', ' ')}" for protocol in columns]
    header += ["rows learned a second", "rows scored a second", "size, kB"]
    return report.table(["", *header], rows)


def set_by_set(results: Results) -> str:
    rows = []
    for protocol, data_sets in data.PROTOCOLS.items():
        for data_set in data_sets:
            found = [results.get(Run(name, protocol, data_set)) for name in CONTESTANTS]
            aucs = [result.auc if result else None for result in found]
            aucs.append(control_auc(data_set) if protocol == "in_order" else None)
            rows.append([protocol.replace("_", " "), data_set, *auc_cells(aucs)])
    return report.table(["protocol", "data", *map(title, CONTESTANTS), "Control"], rows)


def plot(results: Results, speeds: dict[str, Speed], path: Path) -> None:
    from matplotlib.figure import Figure

    panels = {"paper": "The paper's 14 sets", "shuffled": "7 shuffled streams"}
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    for ax, (protocol, heading) in zip(
        figure.subplots(1, 2), panels.items(), strict=True
    ):
        for i, (name, speed) in enumerate(speeds.items()):
            ax.scatter(
                speed.learning,
                mean_auc(results, name, protocol) or [],
                s=90,
                marker="osD"[i % 3] if name in LEARNERS else "^v<>P"[i % 5],
                facecolor=f"C{i}" if name in LEARNERS else "white",
                edgecolor=f"C{i}",
                linewidth=1.8,
                zorder=2,
                label=title(name).replace("`", ""),
            )
        ax.set(title=heading, xscale="log", xlabel="Rows learned a second")
        ax.set(ylabel="Mean AUC, untuned")
        ax.margins(0.1)
        ax.grid(alpha=0.3)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=110)
