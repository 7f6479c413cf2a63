"""The tables of results/README.md, as Markdown."""

from collections.abc import Callable, Iterable
from pathlib import Path

import targets
from runs import Runs, load

Table = list[list[str]]

SIZES = {1: "1 key", 64: "64 keys", 4096: "4096 keys", 1048576: "1,048,576 keys"}
BASELINES = Path(__file__).parents[1] / "baselines"


def number(value: float | None, scale: float = 1) -> str:
    """Three significant digits, or all of them before the point."""
    if value is None:
        return "-"
    value *= scale
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def code(name: str) -> str:
    return f"`{name}`"


def all_threads(runs: Runs) -> int:
    return max(runs.thread_counts(targets.OURS))


def by_size(subjects: Iterable[str], cell: Callable[[str, int], str]) -> Table:
    body = [[code(subject), *(cell(subject, keys) for keys in SIZES)] for subject in subjects]
    return [["", *SIZES.values()], *body]


def hits(runs: Runs, counter: str, threads: int) -> Table:
    subjects = runs.subjects("hit") + runs.subjects("peer")
    return by_size(subjects, lambda s, keys: number(runs.hit(s, counter, keys, threads)))


def machine(runs: Runs) -> Table:
    facts = runs.context
    return [
        ["", ""],
        ["Release", f"hkcache {facts['release']}"],
        ["Processor", f"{facts.get('cpu', facts.get('Model name'))}, {facts['topology']}"],
        ["System", f"{facts['Kernel']}, hypervisor {facts.get('Hypervisor vendor', 'none')}"],
        ["GPU", f"{facts.get('GPU', 'none')}, driver {facts.get('Driver', 'none')}"],
        ["Build", f"{facts['compiler']}, `{facts['cflags']}`, shared library"],
        ["C library", f"glibc {facts['glibc']}"],
        ["Instruction counter", code(facts["counter"])],
        ["Command", code(facts["Command"])],
        *([f"Run apart: {code(rows)}", where] for rows, where in facts.get("apart", {}).items()),
    ]


def goals(runs: Runs) -> Table:
    body = [[f.what, f.measured(), f.target(), f.verdict().lower()] for f in targets.figures(runs)]
    return [["", "measured", "target", ""], *body]


def gate_counts(compiler: str) -> Runs:
    return load(BASELINES / f"{compiler}-x86_64.json")


def gate() -> Table:
    gcc, clang = gate_counts("gcc-12"), gate_counts("clang-14")
    columns = [(gcc, "budget"), (gcc, "instructions"), (clang, "instructions")]
    body = [
        [code(name), *(number(counts.value(name, key)) for counts, key in columns)]
        for name in sorted(gcc.rows, key=natural)
    ]
    return [["", "budget", "gcc 12", "clang 14"], *body]


def scaling(runs: Runs) -> Table:
    def row(subject: str) -> list[str]:
        paired = runs.value(f"scaling/{subject}/threads:{threads}", "kept")
        apart = targets.ratio(runs.hit(subject, "ns"), runs.hit(subject, "ns", threads=threads))
        return [code(subject), *("-" if kept is None else f"{kept:.0%}" for kept in (paired, apart))]

    threads = all_threads(runs)
    return [["", "in paired rounds", "in separate runs"], row(targets.OURS), row("control")]


def writer(runs: Runs) -> Table:
    def cell(subject: str, keys: int) -> str:
        name = f"writer/{subject}/{keys}"
        ns, changes = runs.value(name, "ns"), runs.value(name, "changes_per_second")
        return "-" if ns is None else f"{number(ns)} ({number(changes, 1e-3)})"

    peers = [peer for peer in runs.subjects("peer") if f"writer/{peer}/64" in runs.rows]
    return by_size(runs.subjects("hit") + peers, cell)


def ladder(runs: Runs) -> Table:
    threads = all_threads(runs)
    columns = [("instructions", 1), ("ns", 1), ("ns", threads)]
    body = [
        [code(rung), *(number(runs.hit(rung, counter, 64, count)) for counter, count in columns)]
        for rung in runs.subjects("ladder")
    ]
    return [["", "instructions", "ns, 1 thread", f"ns, {threads} threads"], *body]


def natural(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in name.split("/")]


def listing(runs: Runs, prefix: str, columns: dict[str, str], scale: float = 1) -> Table:
    body = [
        [code(name), *(number(runs.value(name, counter), scale) for counter in columns.values())]
        for name in sorted(runs.rows, key=natural)
        if name.startswith(prefix)
    ]
    return [["", *columns], *body]


def launches(runs: Runs) -> Table:
    columns = {
        "hkcache, ns": "ns",
        "bare, ns": "bare_ns",
        "hkcache, instructions": "instructions",
        "bare, instructions": "bare_instructions",
    }
    head, *body = listing(runs, "launch/", columns)
    ratios = [runs.value(row[0].strip("`"), "ratio") for row in body]
    cells = ["-" if ratio is None else f"{ratio:.3f}x" for ratio in ratios]
    return [[*head, "time ratio"], *([*row, cell] for row, cell in zip(body, cells, strict=True))]


def batches(runs: Runs) -> Table:
    columns = {"batch, ns": "ns", "direct, ns": "direct_ns", "graph by hand, ns": "graph_ns"}
    return listing(runs, "batch/cuda/steps/", columns)


def batch_ways(runs: Runs) -> Table:
    columns = {"batch, ns": "ns", "direct, ns": "direct_ns", "plain graph, ns": "graph_ns"}
    return listing(runs, "batch/cuda/wide/", columns)


def batch_long(runs: Runs) -> Table:
    def cell(change: str, length: int) -> str:
        speedups = targets.long_speedups(runs, change, length)
        return f"{min(speedups):.2f} to {max(speedups):.2f}" if speedups else "-"

    names = [name for name in runs.rows if name.startswith(targets.BATCH_LONG)]
    lengths = sorted({int(name.split("/")[-2]) for name in names})
    body = [[str(n), *(cell(change, n) for change in targets.BATCH_CHANGES)] for n in lengths]
    return [["kernels", *map(code, targets.BATCH_CHANGES)], *body]


def batch_sweep(runs: Runs) -> Table:
    def cell(name: str) -> str:
        ours, direct, graph = (runs.value(name, c) for c in ("to_direct", "direct_ns", "graph_ns"))
        return f"{ours:.2f} ({graph / direct:.2f})" if ours and direct and graph else "-"

    prefix = targets.BATCH_SWEEP
    kinds = [f"{c}/{wait}" for c in targets.BATCH_SPEEDUPS for wait in ("queued", "waited")]
    lengths = sorted({int(n.rsplit("/", 1)[1]) for n in runs.rows if n.startswith(prefix)})
    body = [[str(n), *(cell(f"{prefix}{kind}/{n}") for kind in kinds)] for n in lengths]
    return [["kernels", *map(code, kinds)], *body]


def disk_hits(runs: Runs) -> Table:
    columns = {
        "hit, µs": "hit_us",
        "without the load, µs": "unloaded_us",
        "by hand, µs": "by_hand_us",
        "ratio": "ratio",
        "lone hit, µs": "lone_hit_us",
        "lone ratio": "lone_ratio",
        "ratio to a plain `dlopen`": "in_place_ratio",
        "compile, ms": "compile_ms",
    }
    return listing(runs, "disk/hit/", columns)


def disk_starts(runs: Runs) -> Table:
    ways = {"hkcache": "", "without the load": "unloaded_", "by hand": "by_hand_"}
    counts = (10, 100, 1000)
    body = [
        [code(name), way, *(number(runs.value(name, f"{prefix}each_of_{n}_us")) for n in counts)]
        for name in sorted(runs.rows)
        if name.startswith("disk/start/")
        for way, prefix in ways.items()
    ]
    return [["", "", *(f"{n:,} kernels" for n in counts)], *body]


def remote_hits(runs: Runs) -> Table:
    columns = {
        "hit, µs": "hit_us",
        "without a directory, µs": "without_dir_us",
        "compile, ms": "compile_ms",
    }
    return listing(runs, "remote/hit/", columns)


def servers(runs: Runs) -> Table:
    columns = {
        "hit, µs": ("hit", "hit_us"),
        "compile, ms": ("hit", "compile_ms"),
        "200 one by one, ms": ("warmup", "one_by_one_ms"),
        "200 in a warm-up, ms": ("warmup", "warmup_ms"),
        "wait for a killed holder, ms": ("takeover", "longest_ms"),
    }
    kinds = sorted({name.split("/")[2] for name in runs.rows if name.startswith("server/")})
    body = [
        [code(kind), *(number(runs.value(f"server/{r}/{kind}", c)) for r, c in columns.values())]
        for kind in kinds
    ]
    return [["", *columns], *body]


def remote_traffic(runs: Runs) -> Table:
    columns = {"requests": "requests", "bytes in": "bytes_in", "bytes out": "bytes_out"}
    body = [
        [code(name), kind, *(number(runs.value(name, f"{kind}_{c}")) for c in columns.values())]
        for name in sorted(runs.rows)
        if name.startswith("remote/traffic/")
        for kind in ("hit", "miss", "wait")
    ]
    return [["", "", *columns], *body]


def real(runs: Runs) -> Table:
    columns = {
        "hkcache, ms": "ms",
        "plain, ms": "plain_ms",
        "ratio": "ratio",
        "first run, ms": "first_ms",
        "plain first run, ms": "plain_first_ms",
        "rounds": "rounds",
    }
    return listing(runs, "real/", columns)


def with_figures(table: Table) -> Table:
    head, *body = table
    return [head, *(row for row in body if set(row[1:]) != {"-"})]


def profile(runs: Runs) -> Table:
    return with_figures(listing(runs, "profile/", {"added, ns": "added_ns"}))


def probes(runs: Runs) -> Table:
    columns = {"bare, ns": "bare_ns", "profiled, ns": "probed_ns", "added, ns": "added_ns", "ratio": "ratio"}
    return with_figures(listing(runs, "probe/", columns))


def profile_memory(runs: Runs) -> Table:
    columns = {"when the trace is full, MB": "resident_trace_full", "at the end, MB": "resident_end"}
    _, *probed = with_figures(listing(runs, "probe/", columns, 1e-6))
    return listing(runs, "profile/long/", columns, 1e-6) + probed


def python(runs: Runs) -> Table:
    rows = {name: row for name, row in runs.rows.items() if name.startswith("python")}
    body = [[code(n), row.get("label", "-"), number(row.get("ns"))] for n, row in rows.items()]
    return [["", "version", "ns"], *body]


def markdown(table: Table) -> str:
    head, *body = table
    is_numeric = [all(row[i][:1] in "+-0123456789" for row in body) for i in range(len(head))]
    rule = ["---:" if numeric else "---" for numeric in is_numeric]
    return "".join("| " + " | ".join(row) + " |\n" for row in [head, rule, *body])


def render(runs: Runs) -> dict[str, str]:
    """By the name that marks a table's place in the page."""
    memory = {
        "a handle, table full": "bytes_table_full",
        "a handle, table just grown": "bytes_table_grown",
        "a closure": "bytes_closure",
    }
    misses = {"lookup, ms": "real_time", "first launch and wait, ms": "first_launch_ms"}
    crowds = {"among 10 entries, µs": "among_10_us", "among 10,000, µs": "among_10000_us"}
    cycles = {"heap after a tenth, kB": "heap_tenth", "heap at the end, kB": "heap_end"}
    warm_ups = {"one by one, ms": "one_by_one_ms", "at once, ms": "real_time", "speed-up": "speedup"}
    caches = {
        "hkcache, instructions": "instructions",
        "Boost.Compute, instructions": "peer_instructions",
        "hkcache, ns": "ns",
        "Boost.Compute, ns": "peer_ns",
        "ratio of times": "ratio",
    }
    tables = {
        "machine": machine(runs),
        "targets": goals(runs),
        "gate": gate(),
        "instructions": hits(runs, "instructions", 1),
        "one-thread": hits(runs, "ns", 1),
        "all-threads": hits(runs, "ns", all_threads(runs)),
        "boost-compute": listing(runs, "boost_compute/", caches),
        "scaling": scaling(runs),
        "writer": writer(runs),
        "ladder": ladder(runs),
        "memory": listing(runs, "memory/", memory),
        "cycles": listing(runs, "cycles/", cycles, 1e-3),
        "launches": launches(runs),
        "python": python(runs),
        "batches": batches(runs),
        "batch-ways": batch_ways(runs),
        "batch-long": batch_long(runs),
        "batch-sweep": batch_sweep(runs),
        "misses": listing(runs, "miss/", misses),
        "warm-ups": listing(runs, "warmup/", warm_ups),
        "disk-hits": disk_hits(runs),
        "disk-crowds": listing(runs, "disk/crowd/", crowds),
        "disk-starts": disk_starts(runs),
        "real": real(runs),
        "remote-hits": remote_hits(runs),
        "servers": servers(runs),
        "remote-traffic": remote_traffic(runs),
        "profile": profile(runs),
        "probes": probes(runs),
        "profile-memory": profile_memory(runs),
    }
    return {name: markdown(table) for name, table in tables.items()}
