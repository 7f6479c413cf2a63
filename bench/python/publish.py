"""Turns what tools/gpu-bench.sh wrote into results/{cpu,gpu}.json and the tables of a page."""

import argparse
import json
import re
import sys
from pathlib import Path

import tables
from runs import Row, Runs, load

# Nothing else is kept, since Google Benchmark adds the host's name and the program's path.
PUBLIC_FACTS = ["compiler", "cflags", "glibc", "counter", "cpu", "topology"]
ON_THE_GPU = re.compile(r"cuda|_gpu|^python")
TABLE = re.compile(r"(<!-- table: ([\w-]+) -->\n)(?:\|.*\n)*")


def read(folder: Path) -> Runs:
    runs = load(folder / "suite.json", *folder.glob("python.json"))
    for name, row in runs.rows.items():
        if "error_message" not in row:
            continue
        if not row["error_message"].startswith("skipped: "):
            raise ValueError(f"{name} failed: {row['error_message']}")
        row["error_message"] = "skipped: not available"  # a reason may hold paths
    lines = (folder / "machine.txt").read_text().splitlines()
    machine = dict(line.split(": ", 1) for line in lines if ": " in line)
    facts = {key: runs.context[key] for key in PUBLIC_FACTS if key in runs.context}
    return Runs(facts | machine, runs.rows)


def widest_label(name: str, kept: set[str]) -> str:
    """The shortest beginning of a row's name that covers none of the rows from other runs."""
    starts = [name[: i + 1] for i, character in enumerate(name) if character == "/"]
    return next((s for s in starts if not any(other.startswith(s) for other in kept)), name)


def merged(results: Path, part: Runs) -> Runs:
    """The published results, with the rows of a run of some benchmarks in place of their own."""
    runs = load(results / "cpu.json", results / "gpu.json")
    measured = {name: row for name, row in part.rows.items() if "error_message" not in row}
    if not measured:
        raise ValueError("it has no results")
    facts = part.context
    where = f"{facts.get('cpu', facts.get('Model name'))}, {facts['topology']}"
    if "GPU" in facts:
        where += f", {facts['GPU']}, driver {facts['Driver']}"
    apart = runs.context.setdefault("apart", {})
    kept = runs.rows.keys() - measured.keys()
    for label in sorted({widest_label(name, kept) for name in measured}):
        for narrower in [old for old in apart if old.startswith(label)]:
            del apart[narrower]
        apart[label] = where
    runs.rows |= measured
    return runs


def rounded(row: Row) -> Row:
    return {key: float(f"{v:.5g}") if isinstance(v, float) else v for key, v in row.items()}


def document(runs: Runs, on_the_gpu: bool) -> str:
    """Google Benchmark's layout, with a line for each benchmark."""
    lines = [
        json.dumps({"name": name, **row})
        for name, row in runs.rows.items()
        if bool(ON_THE_GPU.search(name)) == on_the_gpu
    ]
    context, benchmarks = json.dumps(runs.context, indent=1), ",\n".join(lines)
    return f'{{"context": {context},\n"benchmarks": [\n{benchmarks}\n]}}\n'


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source", "results", "page"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--merge", action="store_true", help="keep the rows that the run lacks")
    arguments = parser.parse_args()
    try:
        runs = read(arguments.source)
        if arguments.merge:
            runs = merged(arguments.results, runs)
        runs.rows = {name: rounded(row) for name, row in runs.rows.items()}
        rendered = tables.render(runs)
        page = TABLE.sub(lambda m: m[1] + rendered[m[2]], arguments.page.read_text())
        (arguments.results / "cpu.json").write_text(document(runs, on_the_gpu=False))
        (arguments.results / "gpu.json").write_text(document(runs, on_the_gpu=True))
        arguments.page.write_text(page)
    except (OSError, ValueError, KeyError) as error:
        print(f"cannot publish {arguments.source}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
