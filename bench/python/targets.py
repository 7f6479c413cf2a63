"""Checks the suite's targets against its JSON, and prints each figure beside its target."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runs import Runs, load

OURS = "hit/cached_lookup"
BACKENDS = ("host", "opencl_cpu", "opencl_gpu", "cuda")
SERVERS = ("redis", "rediss", "s3", "s3_https")
BATCH_SPEEDUPS = {"nothing": 4.3, "arguments": 3.2, "grids": 1.9}
BATCH_SWEEP = "batch/cuda/sweep/"
BATCH_LONG = "batch/cuda/long/"
BATCH_CHANGES = ("nothing", "arguments", "grids", "random_grids")
BATCH_AGAINST_GRAPH = {
    "overlap": 1.4,
    "programmatic": 1.4,
    "overlap_4096": 0.98,
    "programmatic_4096": 0.98,
    "lanes": 3.0,
    "one_cluster": 0.9,
    "arguments_waited": 1.1,
}


@dataclass
class Figure:
    what: str
    value: float | None
    form: str
    at_least: float | None = None
    at_most: float | None = None

    def measured(self) -> str:
        return "-" if self.value is None else self.form.format(self.value)

    def target(self) -> str:
        if self.at_least is not None:
            return "at least " + self.form.format(self.at_least)
        return "" if self.at_most is None else "at most " + self.form.format(self.at_most)

    def verdict(self) -> str:
        if self.value is None:
            return "not measured"
        if self.at_least is not None:
            return "reached" if self.value >= self.at_least else "MISSED"
        if self.at_most is not None:
            return "reached" if self.value <= self.at_most else "MISSED"
        return ""


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def in_turns(runs: Runs, keys: int, what: str, target: float | None) -> Figure:
    peers = [name.removeprefix("peer/") for name in runs.subjects("peer")]
    ratios = [(r, p) for p in peers if (r := runs.value(f"duel/{p}/{keys}", "ratio"))]
    least, name = min(ratios) if ratios else (None, "no peer ran")
    return Figure(f"{what} ({name})", least, "{:.2f}x", at_least=target)


def in_instructions(runs: Runs, what: str, target: float) -> Figure:
    counter = "instructions"
    costs = [(c, peer) for peer in runs.subjects("peer") if (c := runs.hit(peer, counter))]
    best, name = min(costs) if costs else (None, "no peer ran")
    title = f"{what} ({name.removeprefix('peer/')})"
    return Figure(title, ratio(best, runs.hit(OURS, counter)), "{:.2f}x", at_least=target)


def scaling(runs: Runs) -> Iterator[Figure]:
    cpus = max((int(n.split(":")[-1]) for n in runs.rows if n.startswith("scaling/")), default=0)

    def kept(subject: str) -> float | None:
        return runs.value(f"scaling/{subject}/threads:{cpus}", "kept")

    title = f"Throughput a thread on all {cpus} CPUs, against one alone, in paired rounds"
    yield Figure(title, kept(OURS), "{:.0%}", at_least=0.8)
    yield Figure("The same for the control", kept("control"), "{:.0%}")


def above_bare(runs: Runs, name: str, counter: str) -> float | None:
    ours, bare = runs.value(name, counter), runs.value(name, f"bare_{counter}")
    return ours - bare if ours and bare else None


def cuda(runs: Runs, stream: str, budget: int) -> Iterator[Figure]:
    name, where = f"launch/cuda/{stream.lower()}_stream", f"cuLaunchKernel, {stream} stream"
    above = above_bare(runs, name, "instructions")
    yield Figure(f"Instructions above {where}", above, "{:+.0f}", at_most=budget)
    yield Figure(f"Time against {where}", runs.value(name, "ratio"), "{:.3f}x", at_most=1.03)


def opencl(runs: Runs, device: str) -> Iterator[Figure]:
    for row, scalars, budget in ((device, "the same", -1), (f"{device}/changing", "new", None)):
        name = f"launch/{row}"
        what = f"Instructions above the plain loop on {device}, {scalars} scalars, without the enqueue"
        yield Figure(what, above_bare(runs, name, "before_enqueue"), "{:+.0f}", at_most=budget)
        yield Figure("The same with the enqueue", above_bare(runs, name, "instructions"), "{:+.0f}")


def disk(runs: Runs, backend: str) -> Iterator[Figure]:
    def value(benchmark: str, counter: str) -> float | None:
        return runs.value(f"disk/{benchmark}/{backend}", counter)

    hit = f"A repeated disk hit on {backend}"
    yield Figure(f"{hit}, against loading by hand", value("hit", "ratio"), "{:.2f}x", at_most=2.5)
    yield Figure(f"{hit}, times faster than compiling", value("hit", "speedup"), "{:.0f}x", 50)
    yield Figure(f"{hit}, among 10,000 entries against 10", value("crowd", "ratio"), "{:.2f}x")
    start = f"A kernel of a warm start on {backend}, against one of a start a tenth as large"
    yield Figure(start, value("start", "growth"), "{:.2f}x")
    yield Figure("The same without the load", value("start", "unloaded_growth"), "{:.2f}x")
    yield Figure("The same for loading by hand", value("start", "by_hand_growth"), "{:.2f}x")


def remote(runs: Runs, backend: str) -> Figure:
    speedup = runs.value(f"remote/hit/{backend}", "speedup")
    return Figure(f"A repeated remote hit on {backend}, times faster than compiling", speedup, "{:.0f}x", 20)


def server(runs: Runs, kind: str) -> Iterator[Figure]:
    hit, warm_up = (runs.value(f"server/{row}/{kind}", "speedup") for row in ("hit", "warmup"))
    yield Figure(f"A repeated hit from {kind}, times faster than compiling", hit, "{:.0f}x", at_least=10)
    what = f"Warm-up of 200 kernels from {kind} behind 20 ms, against one by one"
    yield Figure(what, warm_up, "{:.1f}x", at_least=6)
    wait = runs.value(f"server/takeover/{kind}", "of_lease")
    yield Figure(f"Wait for a killed holder on {kind}, in leases", wait, "{:.2f}", at_most=1)


def long_speedups(runs: Runs, change: str, length: int | None = None) -> list[float]:
    """Times as fast as direct launches, in the rows of long kernels with that change."""
    names = [name for name in runs.rows if name.startswith(f"{BATCH_LONG}{change}/")]
    chosen = [name for name in names if length in (None, int(name.split("/")[-2]))]
    return [1 / slower for name in chosen if (slower := runs.value(name, "to_direct"))]


def batches(runs: Runs) -> Iterator[Figure]:
    for change, speedup in BATCH_SPEEDUPS.items():
        name, what = f"batch/cuda/steps/{change}", f"A batch of tiny kernels with {change} changing"
        faster = ratio(1, runs.value(name, "to_direct"))
        yield Figure(f"{what}, times faster than direct", faster, "{:.2f}x", at_least=speedup)
        slower = runs.value(name, "to_graph")
        yield Figure(f"{what}, against a graph by hand", slower, "{:.2f}x", at_most=1.1)
    sweep = [r for n in runs.rows if n.startswith(BATCH_SWEEP) and (r := runs.value(n, "to_direct"))]
    worst = max(sweep, default=None)
    yield Figure("A batch against direct, at its worst length", worst, "{:.3f}x", at_most=1.05)
    for name, speedup in BATCH_AGAINST_GRAPH.items():
        faster = ratio(1, runs.value(f"batch/cuda/wide/{name}", "to_graph"))
        yield Figure(f"A batch with {name}, times faster than a plain graph", faster, "{:.2f}x", speedup)
    faster = ratio(1, runs.value("batch/cuda/wide/new_length", "to_direct"))
    yield Figure("A batch with new_length, times faster than direct", faster, "{:.2f}x", 2)
    for change in BATCH_CHANGES:
        least = min(long_speedups(runs, change), default=None)
        what = f"The worst batch of longer kernels with {change} changing, times faster than direct"
        yield Figure(what, least, "{:.2f}x", 0.97)


def profiling(runs: Runs) -> Iterator[Figure]:
    for name, what in (("kept", "in the trace"), ("counted", "past its end")):
        added = runs.value(f"profile/{name}", "added_ns")
        yield Figure(f"Nanoseconds that profiling adds to a launch {what}", added, "{:.0f}", at_most=150)
    for device in ("cuda", "opencl_gpu", "opencl_cpu"):
        ratio = runs.value(f"probe/{device}/launch", "ratio")
        yield Figure(f"A launch on {device} under the profiler's probe, against bare", ratio, "{:.2f}x", at_most=1.3)
    for name, how in (("no_probes", "without"), ("hkcache", "with")):
        what = f"Nanoseconds that profiling {how} the probe adds to a CUDA launch through hkcache"
        yield Figure(what, runs.value(f"probe/cuda/{name}", "added_ns"), "{:.0f}", at_most=150)


def rerun(runs: Runs, device: str) -> Figure:
    """The allowance is 1.5 times the plain program's time, or 10 ms above it if that is more."""
    name = f"real/rerun/{device}"
    plain = runs.value(name, "plain_ms")
    allowed = max(1.5, 1 + 10 / plain) if plain else 1.5
    what = f"A second run on {device} with no directory, against the plain program"
    return Figure(what, runs.value(name, "ratio"), "{:.2f}x", at_most=allowed)


def real(runs: Runs) -> Iterator[Figure]:
    for device in ("cuda", "opencl_gpu", "opencl_cpu"):
        yield rerun(runs, device)
    for row, types in (("builtin", "built-in types"), ("typedef", "a typedef")):
        slower = runs.value(f"real/one_of_40/{row}/opencl_cpu", "ratio")
        what = f"One kernel among 40 with {types}, cold, against the plain program"
        yield Figure(what, slower, "{:.2f}x", at_most=1.3)
    for device in ("cuda", "sm_90"):
        slower = runs.value(f"real/all_of_13/{device}", "ratio")
        what = f"13 kernels one by one on {device}, cold, against one plain compile"
        yield Figure(what, slower, "{:.2f}x", at_most=1.5)
    for library in ("CUB", "CuTe"):
        for device in ("cuda", "sm_90"):
            faster = ratio(1, runs.value(f"real/stored/{library.lower()}/{device}", "ratio"))
            what = f"A process's first disk hit of {library} on {device}, times faster than compiling"
            yield Figure(what, faster, "{:.0f}x", at_least=100)


def python(runs: Runs) -> Iterator[Figure]:
    for what, ours, theirs, target in (
        ("A launch from Python, against tvm-ffi", "python/hkcache", "python/tvm_ffi", 1.15),
        ("A launch from Python, against Triton", "python/hkcache", "python/triton", 3.5),
        ("A launch on PyTorch's tensors, against CuPy on its own", "python/hkcache", "python/cupy", 1.5),
        ("A launch on CuPy's arrays, against CuPy", "python/hkcache_on_cupy", "python/cupy", None),
        ("A batch from Python, against tvm-ffi's launches", "python/hkcache_batch", "python/tvm_ffi", 4),
        ("A batch from Python, against Triton's launches", "python/hkcache_batch", "python/triton", 12),
        ("Two kernels in turn, against Triton", "python_alternating/hkcache", "python_alternating/triton", None),
        ("A cached Triton kernel, against Triton", "python/triton_cached", "python/triton", 3.5),
        ("Two of them in turn, against Triton", "python_alternating/triton_cached", "python_alternating/triton", None),
        ("A batch of them, against Triton's launches", "python/triton_cached_batch", "python/triton", 12),
        ("The same kernel with 20 arguments", "python_twenty/triton_cached", "python_twenty/triton", 1),
        ("The same kernel under autotune", "python_autotuned/triton_cached", "python_autotuned/triton", 1),
        ("Nine tensors, against tvm-ffi", "python_nine/hkcache", "python_nine/tvm_ffi", 1),
        ("A host kernel on NumPy, against Numba", "python_host/hkcache", "python_host/numba", 1),
    ):
        faster = ratio(runs.value(theirs, "ns"), runs.value(ours, "ns"))
        yield Figure(f"{what}, times faster", faster, "{:.2f}x", at_least=target)
    slower = runs.value("triton_start", "ratio")
    yield Figure("A warm start of Triton with the manager, against its own cache", slower, "{:.2f}x", at_most=1)


def figures(runs: Runs) -> list[Figure]:
    sizes = [b for name in runs.rows if (b := runs.value(name, "bytes_table_grown"))]
    largest = max(sizes, default=None)
    warm_up = runs.value("warmup/cuda/hkcache", "speedup")
    bare_warm_up = runs.value("warmup/cuda/bare_nvrtc", "speedup")
    return [
        in_instructions(runs, "Fewer instructions a hit than the best peer", 3.5),
        in_turns(runs, 64, "Throughput on one thread against the best peer", 3),
        in_turns(runs, 4096, "The same at 4096 keys", None),
        in_turns(runs, 1048576, "The same at a million keys", None),
        *scaling(runs),
        Figure("Bytes a handle, with its table share", largest, "{:.0f}", at_most=300),
        *cuda(runs, "NULL", 220),
        *cuda(runs, "own", 400),
        *opencl(runs, "opencl_cpu"),
        *opencl(runs, "opencl_gpu"),
        *batches(runs),
        *python(runs),
        *profiling(runs),
        *(f for name in BACKENDS for f in disk(runs, name)),
        *(remote(runs, name) for name in BACKENDS),
        *(f for kind in SERVERS for f in server(runs, kind)),
        *real(runs),
        Figure("Warm-up of 64 NVRTC kernels, against one by one", warm_up, "{:.1f}x", at_least=6),
        Figure("The same for bare NVRTC on threads", bare_warm_up, "{:.1f}x"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.json")
    parser.add_argument("--strict", action="store_true", help="fail unless all are reached")
    arguments = parser.parse_args()
    try:
        runs = load(*arguments.files)
    except (OSError, ValueError, KeyError, TypeError) as error:
        print(f"cannot read the suite's results: {error!r}", file=sys.stderr)
        return 2
    found = figures(runs)
    width = max(len(figure.what) for figure in found)
    print(f"\nTargets (hits at 64 keys; counter: {runs.context.get('counter', 'unknown')})")
    for f in found:
        print(f"{f.what:<{width}} {f.measured():>7}  {f.target():<15} {f.verdict()}".rstrip())
    return int(arguments.strict and any(f.target() and f.verdict() != "reached" for f in found))


if __name__ == "__main__":
    sys.exit(main())
