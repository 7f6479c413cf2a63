"""Draws the charts of a results folder from its cpu.json and gpu.json.

Usage: charts.py FOLDER

The SVG has no background, and only mid-tones, so one file reads on a light page and on a dark one.
"""

import json
import math
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

WIDTH = 800
INK = "#707b87"
OURS = "#2f81f7"
OTHER = "#8c959f"
PYTHON = "#bf8700"
SERIES = ["#bf8700", "#2da44e", "#e5534b", "#a371f7", "#db61a2", "#1b9aaa"]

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
    "python/cupy": "CuPy RawKernel, from Python",
    "python/cuda_core": "cuda.core, from Python",
    "python/triton": "Triton, from Python",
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


def text(x: float, y: float, words: str, style: str = "", colour: str = INK) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{colour}" {style}>{escape(words)}</text>'


def picture(title: str, note: str, height: float, parts: list[str]) -> str:
    size = f'width="{WIDTH}" height="{height:.0f}" viewBox="0 0 {WIDTH} {height:.0f}"'
    font = 'font-size="13" font-family="Segoe UI, Helvetica, Arial, sans-serif"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {font}>',
        f"<title>{escape(title)}</title>",
        text(4, 20, title, 'font-size="17" font-weight="bold"'),
        text(4, 40, note, 'font-size="12"'),
        *parts,
        "</svg>\n",
    ]
    return "\n".join(lines)


def bar_chart(title: str, note: str, panels: list[str], bars: list[Bar]) -> str:
    left, top, step, label_room = 260, 80, 26, 60
    span = (WIDTH - left) / len(panels)
    parts = []
    for row, bar in enumerate(bars):
        ink, weight = (OURS, "bold") if bar.colour == OURS else (INK, "normal")
        style = f'text-anchor="end" font-weight="{weight}"'
        parts.append(text(left - 10, top + row * step + 14, bar.title, style, ink))
    for panel, heading in enumerate(panels):
        x = left + panel * span
        parts.append(text(x, top - 10, heading, 'font-weight="bold"'))
        largest = max(bar.values[panel] for bar in bars)
        for row, bar in enumerate(bars):
            value, y = bar.values[panel], top + row * step
            length = value / largest * (span - label_room)
            size = f'x="{x:.1f}" y="{y}" width="{length:.1f}" height="18"'
            parts.append(f'<rect {size} fill="{bar.colour}"/>')
            label = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
            parts.append(text(x + length + 6, y + 14, label))
    return picture(title, note, top + len(bars) * step + 4, parts)


def hit_chart(cpu: Results, title: str, subjects: list[str]) -> str:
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


def peers_chart(cpu: Results) -> str:
    peers = sorted(cpu.subjects("peer/"), key=lambda peer: cpu.hit(peer, "instructions"))
    return hit_chart(cpu, "What a hit costs", ["hit/site", LOOKUP, *peers])


def ladder_chart(cpu: Results) -> str:
    rungs = [*cpu.subjects("ladder/"), LOOKUP, "hit/site"]
    return hit_chart(cpu, "From a naive lookup to hkcache, one change a rung", rungs)


def launch_chart(gpu: Results) -> str:
    row = gpu.rows["launch/cuda/null_stream"]
    bars = [
        Bar("bare cuLaunchKernel, from C", [row["bare_ns"] / 1e3], OTHER),
        # The two sides' own medians drift apart by more than they differ in a pair.
        Bar("hkcache with lookup, from C", [row["bare_ns"] * row["ratio"] / 1e3], OURS),
    ]
    peers = sorted((r["ns"], name) for name, r in gpu.rows.items() if name.startswith("python/"))
    bars += [Bar(TITLES.get(name, name), [ns / 1e3], PYTHON) for ns, name in peers]
    note = f"Host time for a kernel with four arguments; less is better. {gpu.context['GPU']}"
    return bar_chart("What a CUDA launch costs", note, ["microseconds"], bars)


def throughputs(cpu: Results, subject: str) -> dict[int, float]:
    """Millions of hits a second over all threads, by their number."""
    rows = [row for name, row in cpu.rows.items() if name.startswith(f"{subject}/64/")]
    return {row["threads"]: row["threads"] * 1e3 / row["ns"] for row in rows}


def scaling_chart(cpu: Results) -> str:
    left, right, top, bottom = 60, 540, 64, 350
    curves = {s: throughputs(cpu, s) for s in ["control", LOOKUP, *cpu.subjects("peer/")]}
    colours = dict(zip(curves, [OTHER, OURS, *SERIES * len(curves)], strict=False))
    values = [value for curve in curves.values() for value in curve.values()]
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    most = max(2, *curves[LOOKUP])

    def x_of(threads: int) -> float:
        return left + (right - left) * math.log(threads, most)

    def y_of(value: float) -> float:
        return bottom - (bottom - top) * (math.log10(value) - low) / (high - low)

    middle = 'text-anchor="middle"'
    parts = [text(x_of(threads), bottom + 20, str(threads), middle) for threads in curves[LOOKUP]]
    parts.append(text((left + right) / 2, bottom + 40, "threads", middle))
    for decade in range(low, high + 1):
        y = y_of(10**decade)
        parts.append(f'<path d="M{left} {y:.1f}H{right}" stroke="{INK}" stroke-opacity="0.3"/>')
        parts.append(text(left - 8, y + 4, f"{10**decade:,}", 'text-anchor="end"'))

    label_y = 0.0
    for subject, curve in sorted(curves.items(), key=lambda item: -item[1][max(item[1])]):
        points = " ".join(f"{x_of(threads):.1f},{y_of(v):.1f}" for threads, v in curve.items())
        dashes = "5 4" if subject == "control" else "none"
        stroke = f'stroke-width="{3 if subject == LOOKUP else 2}" stroke-dasharray="{dashes}"'
        colour = colours[subject]
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" {stroke}/>')
        label_y = max(label_y + 16, y_of(curve[max(curve)]) + 4)  # labels must not overlap
        weight = 'font-weight="bold"' if subject == LOOKUP else ""
        parts.append(text(right + 10, label_y, TITLES.get(subject, subject), weight, colour))
    note = f"64 keys, log scales; more is better. {cpu.machine()}, {cpu.context['topology']}"
    return picture("Millions of hits a second, all threads together", note, bottom + 48, parts)


def main(arguments: list[str]) -> int:
    if len(arguments) != 1 or arguments[0].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 2
    folder = Path(arguments[0])
    try:
        cpu, gpu = read(folder / "cpu.json"), read(folder / "gpu.json")
        charts = {
            "hits": peers_chart(cpu),
            "ladder": ladder_chart(cpu),
            "scaling": scaling_chart(cpu),
        }
        if "launch/cuda/null_stream" in gpu.rows:
            charts["launch"] = launch_chart(gpu)
        else:
            print("No CUDA launch was measured, so there is no launch.svg.")
            (folder / "launch.svg").unlink(missing_ok=True)
        for name, chart in charts.items():
            (folder / f"{name}.svg").write_text(chart)
    except (OSError, ValueError, KeyError) as error:
        print(f"cannot draw the charts of {folder}: {error!r}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
