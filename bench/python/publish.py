"""Fills the tables of pages from results/{cpu,gpu}.json, after storing a new run there if given."""

import argparse
import json
import re
import sys
from pathlib import Path

import headlines
import tables
from runs import Row, Runs, load

# Nothing else is kept, since Google Benchmark adds the host's name and the program's path.
PUBLIC_FACTS = ["compiler", "cflags", "glibc", "counter", "cpu", "topology"]
ON_THE_GPU = re.compile(r"cuda|_gpu|^python")
# A marker, its table, and the line under the table that says where it was measured.
TABLE = re.compile(r"(<!-- table: ([\w-]+) -->\n)(?:\|.*\n)*(?:\nMeasured with .*\n)?")
VERSION_HEADER = Path(__file__).parents[2] / "include/hkcache/version.h"


def release() -> str:
    """That of this checkout, in which the run's programs were built."""
    parts = re.findall(r"#define HK_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", VERSION_HEADER.read_text())
    return ".".join(parts)


def read(folder: Path) -> Runs:
    runs = load(folder / "suite.json", *folder.glob("python.json"), *folder.glob("triton.json"))
    for name, row in runs.rows.items():
        if "error_message" not in row:
            continue
        if not row["error_message"].startswith("skipped: "):
            raise ValueError(f"{name} failed: {row['error_message']}")
        row["error_message"] = "skipped: not available"  # a reason may hold paths
    lines = (folder / "machine.txt").read_text().splitlines()
    machine = dict(line.split(": ", 1) for line in lines if ": " in line)
    facts = {key: runs.context[key] for key in PUBLIC_FACTS if key in runs.context}
    return Runs({"release": release()} | facts | machine, runs.rows)


def widest_label(name: str, kept: set[str]) -> str:
    """The shortest beginning of a row's name that covers none of the rows from other runs."""
    starts = [name[: i + 1] for i, character in enumerate(name) if character == "/"]
    return next((s for s in starts if not any(other.startswith(s) for other in kept)), name)


def published(results: Path) -> Runs:
    return load(results / "cpu.json", results / "gpu.json")


def merged(results: Path, part: Runs) -> Runs:
    """The published results, with the rows of a run of some benchmarks in place of their own."""
    runs = published(results)
    measured = {name: row for name, row in part.rows.items() if "error_message" not in row}
    if not measured:
        raise ValueError("it has no results")
    apart = runs.context.setdefault("apart", {})
    kept = runs.rows.keys() - measured.keys()
    for label in sorted({widest_label(name, kept) for name in measured}):
        for narrower in [old for old in apart if old.startswith(label)]:
            del apart[narrower]
        apart[label] = part.origin()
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


def filled(page: Path, runs: Runs) -> str:
    rendered = tables.render(runs) | headlines.render(runs)
    return TABLE.sub(lambda m: m[1] + rendered[m[2]], page.read_text())


def publish(run: Path | None, merge: bool, results: Path, pages: list[Path]) -> None:
    if run is None:
        runs = published(results)
    else:
        runs = merged(results, read(run)) if merge else read(run)
        runs.rows = {name: rounded(row) for name, row in runs.rows.items()}
    # Nothing is written until every page has been rendered.
    texts = {page: filled(page, runs) for page in pages}
    if run is not None:
        texts[results / "cpu.json"] = document(runs, on_the_gpu=False)
        texts[results / "gpu.json"] = document(runs, on_the_gpu=True)
    for path, text in texts.items():
        path.write_text(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the folder of cpu.json and gpu.json")
    parser.add_argument("pages", type=Path, nargs="+", metavar="page")
    parser.add_argument("--run", type=Path, help="a folder that tools/gpu-bench.sh wrote")
    parser.add_argument("--merge", action="store_true", help="keep the rows that the run lacks")
    arguments = parser.parse_args()
    if arguments.merge and not arguments.run:
        parser.error("--merge needs --run")
    try:
        publish(arguments.run, arguments.merge, arguments.results, arguments.pages)
    except (OSError, ValueError, KeyError) as error:
        print(f"cannot publish {arguments.run or arguments.results}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
