"""Times launches from Python: hkcache, tvm-ffi, CuPy, cuda.core, Triton and Numba.

Usage: launches.py OUTPUT.json    with the package on PYTHONPATH

All peers run in this process and take turns. A turn is 10 steps of 100 launches, with a new scalar
in each step, and is timed until the device has finished. The rows under python_waited/ also wait
after each step. A row is the median of its turns, and each peer's output is checked. A peer whose
library or GPU is missing is skipped.
"""

import json
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import peers
from peers import Peer

TURNS, UNTIMED_TURNS = 100, 3
FACTORS = [float(a) for a in range(2, 12)]

ROWS: dict[str, Callable[[], Peer]] = {
    "python/hkcache": peers.hkcache,
    "python/hkcache_on_cupy": peers.hkcache_on_cupy,
    "python/hkcache_batch": peers.hkcache_batch,
    "python/tvm_ffi": peers.tvm,
    "python/cupy": peers.cupy_raw_kernel,
    "python/cuda_core": peers.cuda_core,
    "python/triton": peers.of_triton("plain", False),
    "python/triton_cached": peers.of_triton("plain", True),
    "python/triton_cached_batch": peers.of_triton("in_a_batch", True),
    "python_alternating/hkcache": peers.hkcache_alternating,
    "python_alternating/triton": peers.of_triton("alternating", False),
    "python_alternating/triton_cached": peers.of_triton("alternating", True),
    "python_twenty/triton": peers.of_triton("with_twenty", False),
    "python_twenty/triton_cached": peers.of_triton("with_twenty", True),
    "python_autotuned/triton": peers.of_triton("autotuned", False),
    "python_autotuned/triton_cached": peers.of_triton("autotuned", True),
    "python_floor/driver": peers.bare_driver,
    "python_waited/hkcache_batch": peers.hkcache_batch,
    "python_waited/tvm_ffi": peers.tvm,
    "python_nine/hkcache": peers.hkcache_nine,
    "python_nine/tvm_ffi": peers.tvm_nine,
    "python_host/hkcache": peers.hkcache_host,
    "python_host/numba": peers.numba_host,
}

Row = dict[str, object]


def time_turn(peer: Peer, waits: bool) -> float:
    start = time.perf_counter_ns()
    for a in FACTORS:
        peer.step(a)
        if waits:
            peer.wait()
    peer.wait()
    return (time.perf_counter_ns() - start) / (len(FACTORS) * peers.STEP)


def summarise(peer: Peer, times: list[float]) -> Row:
    found, expected = set(peer.y.tolist()), len(times) * peers.STEP * sum(FACTORS)
    if found != {expected}:
        return without_result(f"wrong kernel output: {sorted(found)[:4]}, not {expected}")
    low, ns, high = statistics.quantiles(times[UNTIMED_TURNS:])
    row: Row = {"iterations": TURNS, "real_time": ns, "time_unit": "ns", "ns": ns}
    return row | {"first_quartile_ns": low, "third_quartile_ns": high, "label": peer.version}


def without_result(message: str) -> Row:
    return {"error_occurred": True, "error_message": message}


def measure() -> dict[str, Row]:
    rows, ready = {}, {}
    for name, make in ROWS.items():
        try:
            ready[name] = make()
        except (ModuleNotFoundError, peers.AbsentError) as error:
            rows[name] = without_result(f"skipped: {error}")
        except Exception as error:  # the other peers still run
            rows[name] = without_result(repr(error))
    times: dict[str, list[float]] = {name: [] for name in ready}
    order = random.Random(0)  # no peer always follows the same one
    for _ in range(UNTIMED_TURNS + TURNS):
        for name in order.sample(list(ready), len(ready)):
            times[name].append(time_turn(ready[name], waits="_waited/" in name))
    rows |= {name: summarise(peer, times[name]) for name, peer in ready.items()}
    return {name: rows[name] for name in ROWS}


def main(arguments: list[str]) -> int:
    if len(arguments) != 1 or arguments[0].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 2
    rows = [{"name": name, **row} for name, row in measure().items()]
    Path(arguments[0]).write_text(json.dumps({"context": {}, "benchmarks": rows}, indent=1) + "\n")
    for row in rows:
        print(row["name"], row.get("error_message") or f"{row['ns']:.0f} ns ({row['label']})")
    errors = [str(row["error_message"]) for row in rows if "error_message" in row]
    return int(any(not error.startswith("skipped: ") for error in errors))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
