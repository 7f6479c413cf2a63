"""Has pip's build run `make python`, and puts what that compiles into the wheel.

MAKEFLAGS passes make's switches, as in MAKEFLAGS='CUDA=0 BUILD=elsewhere' pip install .
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[2]


def read_version() -> str:
    header = (ROOT / "include/hkcache/version.h").read_text()
    return ".".join(re.findall(r"(?m)^#define HK_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)$", header))


class MakeHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError(
                "hkcache has no editable install: run `make python`, and put build/python on "
                "PYTHONPATH"
            )
        # The jobs of a make that started this build cannot be shared through pip.
        flags = re.sub(r"(^| )(-j\d*|--jobserver-\S*)", "", os.environ.get("MAKEFLAGS", ""))
        os.environ["MAKEFLAGS"] = flags
        python = sys.executable.replace("'", "'\\''")
        make = ["make", "-C", str(ROOT), f"PYTHON='{python}'"]
        if subprocess.run([*make, f"-j{len(os.sched_getaffinity(0))}", "python"]).returncode:
            raise RuntimeError(
                "hkcache did not build. On Debian and Ubuntu, `make deps NEEDS=demo` and the "
                "package python3-dev give it what it needs; docs/installing.md lists the rest."
            )
        shown = subprocess.check_output([*make, "-s", "show-PYTHON_EXTENSION"], text=True)
        extension = ROOT / shown.strip()
        build_data.update(pure_python=False, infer_tag=True)
        probes = subprocess.check_output([*make, "-s", "show-PROBE_NAMES"], text=True).split()
        for name in (extension.name, "bin/hkcache", *(f"lib/hkcache/{probe}" for probe in probes)):
            build_data["force_include"][str(extension.parent / name)] = f"hkcache/{name}"
        build_data["extra_metadata"][str(ROOT / "tools/deb/notices")] = "NOTICES"
        build_data["extra_metadata"][str(ROOT / "CHANGELOG.md")] = "CHANGELOG.md"
