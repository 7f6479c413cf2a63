"""Runs a script under torch.profiler, and writes each kernel's launches as JSON.

Usage: count_kernels.py SCRIPT OUTPUT
"""

import collections
import json
import runpy
import sys

from torch.profiler import ProfilerActivity, profile

script, output = sys.argv[1:]
with profile(activities=[ProfilerActivity.CUDA]) as profiler:
    runpy.run_path(script, run_name="__main__")
profiler.export_chrome_trace(output)
with open(output) as file:
    events = json.load(file)["traceEvents"]
with open(output, "w") as file:
    json.dump(collections.Counter(e["name"] for e in events if e.get("cat") == "kernel"), file)
