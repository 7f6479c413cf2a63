"""Google Benchmark's JSON, reduced to one row a benchmark: the median of its repetitions."""

import json
import re
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]

# What Google Benchmark appends to a name, but for the number of threads.
SUFFIXES = re.compile(r"/(iterations:\d+|repeats:\d+|real_time|manual_time)")
BOOKKEEPING = {
    "name",
    "run_name",
    "run_type",
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "aggregate_name",
    "aggregate_unit",
    "cpu_time",
}


@dataclass
class Runs:
    context: Row
    rows: dict[str, Row]

    def value(self, name: str, counter: str) -> float | None:
        """None if the benchmark did not run, was skipped or failed."""
        row = self.rows.get(name, {})
        return None if "error_message" in row else row.get(counter)

    def hit(self, subject: str, counter: str, keys: int = 64, threads: int = 1) -> float | None:
        return self.value(f"{subject}/{keys}/threads:{threads}", counter)

    def subjects(self, prefix: str) -> list[str]:
        """Such as "peer/libxsmm" for "peer", in the order in which they ran."""
        names = [name.split("/") for name in self.rows]
        return list(dict.fromkeys("/".join(n[:2]) for n in names if n[0] == prefix))

    def origin(self, name: str = "") -> str:
        """The release and the machine that measured a row. Without a name, those of the main run."""
        facts = self.context
        labels = [label for label in facts.get("apart", {}) if name.startswith(label)]
        if labels:
            return str(facts["apart"][max(labels, key=len)])
        processor = facts.get("cpu", facts.get("Model name"))
        gpu = f", {facts['GPU']}, driver {facts['Driver']}" if "GPU" in facts else ""
        return f"hkcache {facts['release']} on {processor}, {facts['topology']}{gpu}"

    def thread_counts(self, subject: str) -> list[int]:
        prefix = f"{subject}/64/threads:"
        return sorted(int(n.removeprefix(prefix)) for n in self.rows if n.startswith(prefix))


def median_row(repetitions: list[Row]) -> Row:
    for row in repetitions:
        if row.get("error_occurred"):
            return {"error_occurred": True, "error_message": row["error_message"]}
    return {
        key: statistics.median(r[key] for r in repetitions) if isinstance(value, float) else value
        for key, value in repetitions[0].items()
        if key not in BOOKKEEPING
    }


def load(*paths: Path) -> Runs:
    context: Row = {}
    groups: dict[str, list[Row]] = {}
    for path in paths:
        document = json.loads(path.read_text())
        context |= document["context"]
        for row in document["benchmarks"]:
            name = SUFFIXES.sub("", row.get("run_name", row["name"]))
            if row.get("aggregate_name") == "median" and name not in groups:
                groups[name] = [row]  # the file holds only aggregates
            elif row.get("run_type") != "aggregate":
                groups.setdefault(name, []).append(row)
    return Runs(context, {name: median_row(rows) for name, rows in groups.items()})
