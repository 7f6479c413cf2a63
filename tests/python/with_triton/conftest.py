"""These tests need Triton, which tools/triton.sh fetches."""

import importlib.util
import os
import tempfile

import pytest


class Skipped(pytest.Module):
    def collect(self):
        pytest.skip("no Triton")


def pytest_configure(config):
    home = tempfile.TemporaryDirectory()
    config.add_cleanup(home.cleanup)
    os.environ["TRITON_HOME"] = home.name


def pytest_pycollect_makemodule(module_path, parent):

    if not importlib.util.find_spec("triton"):
        return Skipped.from_parent(parent, path=module_path)
    return None
