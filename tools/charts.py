"""Draws the charts of a results folder from its cpu.json and gpu.json.

Usage: charts.py FOLDER

The SVG has no background, and only mid-tones, so one file reads on a light page and on a dark one.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

WIDTH = 9  # inches
INK = "#707b87"
OURS = "#2f81f7"
OTHER = "#8c959f"
SERIES = ["#bf8700", "#2da44e", "#e5534b", "#a371f7", "#db61a2", "#1b9aaa"]
STYLE = {
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "hkcache",  # the same results give the same file
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.edgecolor": "none",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
}

LOOKUP = "hit/cached_lookup"
TITLES = {
    "hit/site": "hkcache, typed call site",
    LOOKUP: "hkcache, hk_cached_lookup",
    "control": "control: nothing shared",
    "peer/std_mutex": "mutex + std::unordered_map",
    "peer/abseil_shared_mutex": "shared_mutex + Abseil",
    "peer/tbb_hash_map": "oneTBB concurrent_hash_map",
    "peer/tbb_unordered_map": "oneTBB concurrent_unordered_map",
    "peer/urcu_lfht": "liburcu cds_lfht",
    "peer/libxsmm": "LIBXSMM dispatch",
    "ladder/1_naive": "naive: lock, key string, configuration",
    "ladder/2_keep_configuration": "keep the configuration",
    "ladder/3_no_key_string": "compare fields, not a key string",
    "ladder/4_intern_options": "intern the options",
    "ladder/5_open_addressing": "open addressing, not chains",
    "ladder/6_stored_hashes": "store each part's hash",
    "ladder/7_rcu": "RCU, not a lock",
    "ladder/8_inline_rcu": "inline the read section",
}
# Each makes one driver launch for each call from Python. A batch does not, so it has no bar.
PYTHON_TITLES = {
    "python/hkcache": "hkcache, on PyTorch's tensors",
    "python_alternating/hkcache": "hkcache, two kernels in turn",
    "python/hkcache_on_cupy": "hkcache, on CuPy's arrays",
    "python/tvm_ffi": "tvm-ffi, on PyTorch's tensors",
    "python/cupy": "CuPy RawKernel, on CuPy's arrays",
    "python/cuda_core": "cuda.core, on addresses",
    "python/triton": "Triton, on PyTorch's tensors",
}


@dataclass
class Results:
    context: dict[str, str]
    rows: dict[str, dict[str, Any]]

    def hit(self, subject: str, counter: str) -> float:
        return float(self.rows[f"{subject}/64/threads:1"][counter])

    def subjects(self, group: str) -> list[str]:
        names = [n for n in self.rows if n.startswith(group) and n.endswith("/64/threads:1")]
        return [name.removesuffix("/64/threads:1") for name in names]

    def machine(self) -> str:
        return f"{self.context.get('cpu', 'unknown processor')}, {self.context['compiler']}"


@dataclass
class Bar:
    title: str
    values: list[float]  # one for each panel
    colour: str


def read(path: Path) -> Results:
    document = json.loads(path.read_text())
    rows = {row["name"]: row for row in document["benchmarks"] if "error_message" not in row}
    return Results(document["context"], rows)


def start_chart(title: str, note: str, height: float, data: object) -> Figure:
    """`data` becomes the file's description, by which a test tells that a chart is up to date."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    figure.set_label(json.dumps([title, note, data]))
    figure.text(0.005, 1 - 0.25 / height, title, size=13, weight="bold")
    figure.text(0.005, 1 - 0.47 / height, note, size=9)
    figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - 0.58 / height))
    return figure


def save(figure: Figure, path: Path) -> None:
    description = figure.get_label()
    metadata = {"Title": json.loads(description)[0], "Description": description, "Date": None}
    figure.savefig(path, transparent=True, metadata=metadata)


def bar_chart(title: str, note: str, panels: list[str], bars: list[Bar]) -> Figure:
    figure = start_chart(title, note, 1 + 0.28 * len(bars), [[b.title, b.values] for b in bars])
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for panel, axes in enumerate(all_axes):
        values = [bar.values[panel] for bar in bars]
        drawn = axes.barh([bar.title for bar in bars], values, 0.7, color=[b.colour for b in bars])
        axes.bar_label(drawn, [f"{v:,.0f}" if v >= 100 else f"{v:.3g}" for v in values], padding=4)
        axes.set_title(panels[panel], loc="left", size=10, weight="bold")
        axes.set(xticks=[], xlim=(0, 1.2 * max(values)), ylim=(len(bars) - 0.5, -0.5))
    for label, bar in zip(all_axes[0].get_yticklabels(), bars, strict=True):
        if bar.colour == OURS:
            label.set(color=OURS, weight="bold")
    return figure


def hit_chart(cpu: Results, title: str, subjects: list[str]) -> Figure:
    bars = [
        Bar(
            TITLES.get(subject, subject),
            [cpu.hit(subject, "instructions"), cpu.hit(subject, "ns")],
            OURS if subject.startswith("hit/") else OTHER,
        )
        for subject in subjects
    ]
    note = f"64 keys, one thread; times vary by a third between bars. {cpu.machine()}"
    return bar_chart(title, note, ["instructions", "nanoseconds"], bars)


def peers_chart(cpu: Results) -> Figure:
    peers = sorted(cpu.subjects("peer/"), key=lambda peer: cpu.hit(peer, "instructions"))
    return hit_chart(cpu, "What a hit costs", ["hit/site", LOOKUP, *peers])


def ladder_chart(cpu: Results) -> Figure:
    rungs = [*cpu.subjects("ladder/"), LOOKUP, "hit/site"]
    return hit_chart(cpu, "From a naive lookup to hkcache, one change a rung", rungs)


def launch_chart(gpu: Results) -> Figure:
    times = sorted((row["ns"], name) for name, row in gpu.rows.items() if name in PYTHON_TITLES)
    bars = [
        Bar(PYTHON_TITLES[name], [ns / 1e3], OURS if "hkcache" in name else OTHER)
        for ns, name in times
    ]
    note = f"A small kernel with four arguments, until it has finished; less is better. {gpu.context['GPU']}"
    return bar_chart("What a CUDA launch from Python costs", note, ["microseconds"], bars)


def throughputs(cpu: Results, subject: str) -> dict[int, float]:
    """Millions of hits a second over all threads, by their number."""
    rows = [row for name, row in cpu.rows.items() if name.startswith(f"{subject}/64/")]
    return {row["threads"]: row["threads"] * 1e3 / row["ns"] for row in rows}


def scaling_chart(cpu: Results) -> Figure:
    curves = {s: throughputs(cpu, s) for s in ["control", LOOKUP, *cpu.subjects("peer/")]}
    colours = dict(zip(curves, [OTHER, OURS, *SERIES * len(curves)], strict=False))
    note = f"64 keys, a separate run for each point, log scales. {cpu.machine()}, {cpu.context['topology']}"
    figure = start_chart("Millions of hits a second, all threads together", note, 4.4, curves)
    axes = figure.subplots()
    # The legend lists the curves in the order of their right ends.
    for subject, curve in sorted(curves.items(), key=lambda item: -item[1][max(item[1])]):
        axes.loglog(
            list(curve),
            list(curve.values()),
            "--" if subject == "control" else "-",
            color=colours[subject],
            linewidth=2.5 if subject == LOOKUP else 1.5,
            label=TITLES.get(subject, subject),
        )
    axes.set_xticks(list(curves[LOOKUP]), [str(threads) for threads in curves[LOOKUP]])
    axes.set_xlabel("threads")
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.minorticks_off()
    axes.grid(axis="y", color=INK, alpha=0.3)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, labelcolor="linecolor")
    return figure


def main(arguments: list[str]) -> int:
    if len(arguments) != 1 or arguments[0].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 2
    matplotlib.rcParams.update(STYLE)
    folder = Path(arguments[0])
    try:
        cpu, gpu = read(folder / "cpu.json"), read(folder / "gpu.json")
        charts = {
            "hits": peers_chart(cpu),
            "ladder": ladder_chart(cpu),
            "scaling": scaling_chart(cpu),
        }
        if "python/hkcache" in gpu.rows:
            charts["launch"] = launch_chart(gpu)
        else:
            print("No CUDA launch from Python was measured, so there is no launch.svg.")
            (folder / "launch.svg").unlink(missing_ok=True)
        for name, chart in charts.items():
            save(chart, folder / f"{name}.svg")
    except (OSError, ValueError, KeyError) as error:
        print(f"cannot draw the charts of {folder}: {error!r}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
