"""The tables of docs/performance.md: a few rows of the results, under names that a user knows."""

import re
from collections.abc import Callable

import targets
from runs import Runs
from tables import gate_counts, markdown, number

Cell = Callable[[str], str]  # from the name of a benchmark
DETAILS = re.compile(r"\(R\)| Processor| on \d+ cores|, driver .*")  # results/README.md has them

LOOKUPS = {
    "a typed lookup from `HK_KERNEL`": "site/one_target",
    "`hk_cached_lookup`": "lookup/64",
    "the same, interning four flags each time": "intern_and_lookup/same_addresses",
    "a typed lookup and launch of an empty host kernel": "launch/no_parameters",
}
LAUNCHES = {
    "CUDA": "launch/cuda/own_stream",
    "NVIDIA's OpenCL": "launch/opencl_gpu/changing",
    "PoCL": "launch/opencl_cpu/changing",
    "host": "launch/host",
}
PYTHON = {
    "hkcache on PyTorch tensors": "python/hkcache",
    "tvm-ffi on PyTorch tensors": "python/tvm_ffi",
    "Triton on PyTorch tensors": "python/triton",
    "Triton with [`cached`](triton.md)": "python/triton_cached",
    "hkcache on CuPy arrays": "python/hkcache_on_cupy",
    "CuPy's `RawKernel`": "python/cupy",
    "hkcache, two kernels in turn": "python_alternating/hkcache",
    "Triton with `cached`, two kernels in turn": "python_alternating/triton_cached",
    "hkcache in a batch of 100": "python/hkcache_batch",
    "Triton with `cached`, in a batch of 100": "python/triton_cached_batch",
}
BATCHES = {
    "the same step repeated": "batch/cuda/wide/plain",
    "new arguments, and a wait after each step": "batch/cuda/wide/arguments_waited",
    "repeated, with `overlap=1`": "batch/cuda/wide/overlap",
    "independent kernels in 16 lanes": "batch/cuda/wide/lanes",
    "repeated, with tiny kernels of one block": "batch/cuda/steps/nothing",
    "repeated, with kernels that run 15 µs": "batch/cuda/long/nothing/queued/15us/100/1",
}
STARTS = {
    "first run, 13 CUDA kernels": "real/all_of_13/cuda",
    "second run without `dir`, CUDA": "real/rerun/cuda",
    "second run without `dir`, NVIDIA's OpenCL": "real/rerun/opencl_gpu",
    "second run with `dir`, CUDA": "real/warm/cuda",
    "second run with `dir`, NVIDIA's OpenCL": "real/warm/opencl_gpu",
    "a CUB kernel from `dir`": "real/stored/cub/cuda",
    "a CuTe kernel from `dir`": "real/stored/cute/cuda",
}
DISK_HITS = {
    "CUDA": "disk/hit/cuda",
    "NVIDIA's OpenCL": "disk/hit/opencl_gpu",
    "PoCL": "disk/hit/opencl_cpu",
    "host": "disk/hit/host",
}
WARM_UPS = {"hkcache's warm-up": "warmup/cuda/hkcache", "NVRTC on threads": "warmup/cuda/bare_nvrtc"}
SERVERS = {"Redis": "server/hit/redis", "MinIO over HTTPS": "server/hit/s3_https"}
PROFILING = {
    "a host kernel through hkcache": "profile/kept",
    "CUDA through hkcache, with `--no-probes`": "probe/cuda/no_probes",
    "CUDA through hkcache": "probe/cuda/hkcache",
    "CUDA without hkcache": "probe/cuda/launch",
    "NVIDIA's OpenCL without hkcache": "probe/opencl_gpu/launch",
}


def table(runs: Runs, corner: str, rows: dict[str, str], columns: dict[str, Cell]) -> str:
    """With a line under it that says where its rows were measured."""
    body = [[title, *(cell(name) for cell in columns.values())] for title, name in rows.items()]
    origins = " and ".join(dict.fromkeys(DETAILS.sub("", runs.origin(name)) for name in rows.values()))
    return f"{markdown([[corner, *columns], *body])}\nMeasured with {origins}.\n"


def lookups() -> str:
    counts = gate_counts("gcc-12")
    body = [[title, number(counts.value(name, "instructions"))] for title, name in LOOKUPS.items()]
    return markdown([["call", "instructions"], *body])


def missed_targets(runs: Runs) -> str:
    missed = [f for f in targets.figures(runs) if f.target() and f.verdict() != "reached"]
    body = [[f.what, f.measured(), f.target()] for f in missed] or [["none", "-", "-"]]
    return markdown([["missed target", "measured", "wanted"], *body])


def render(runs: Runs) -> dict[str, str]:
    """By the name that marks a table's place in the page."""

    def figure(counter: str, scale: float = 1) -> Cell:
        return lambda name: number(runs.value(name, counter), scale)

    def speedup(counter: str) -> Cell:
        def cell(name: str) -> str:
            slower = runs.value(name, counter)
            return f"{1 / slower:.1f}x" if slower else "-"

        return cell

    def added_time(name: str) -> str:
        ratio = runs.value(name, "ratio")
        return "-" if ratio is None else f"{ratio - 1:+.1%}"

    def of_warm_up(counter: str) -> Cell:
        return lambda name: figure(counter)(name.replace("/hit/", "/warmup/"))

    launches = {"bare call, ns": figure("bare_ns"), "with hkcache": added_time}
    batches = {"against direct launches": speedup("to_direct"), "against a graph": speedup("to_graph")}
    starts = {"hkcache, ms": figure("ms"), "plain, ms": figure("plain_ms")}
    disk_hits = {
        "lone hit, ms": figure("lone_hit_us", 1e-3),
        "repeated hit, ms": figure("hit_us", 1e-3),
        "compile, ms": figure("compile_ms"),
    }
    warm_ups = {"one by one, ms": figure("one_by_one_ms"), "at once, ms": figure("real_time")}
    servers = {
        "hit, ms": figure("hit_us", 1e-3),
        "200 one by one, ms": of_warm_up("one_by_one_ms"),
        "200 in a warm-up, ms": of_warm_up("warmup_ms"),
    }
    profiling = {"added, ns": figure("added_ns"), "slower by": added_time}
    return {
        "user-lookups": lookups(),
        "user-launches": table(runs, "backend", LAUNCHES, launches),
        "user-python": table(runs, "library", PYTHON, {"µs a launch": figure("ns", 1e-3)}),
        "user-batches": table(runs, "step", BATCHES, batches),
        "user-starts": table(runs, "run", STARTS, starts),
        "user-disk-hits": table(runs, "backend", DISK_HITS, disk_hits),
        "user-warm-ups": table(runs, "compiler", WARM_UPS, warm_ups),
        "user-servers": table(runs, "server", SERVERS, servers),
        "user-profiling": table(runs, "launch", PROFILING, profiling),
        "user-missed": missed_targets(runs),
    }
