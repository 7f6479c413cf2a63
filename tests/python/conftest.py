"""Reports each test in cmocka's words, for tests/run.sh, and keeps the user's cache out."""

import os
import shutil
import tempfile

import pytest


def pytest_configure(config):
    home = os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))


def pytest_sessionfinish(session, exitstatus):
    """Every file may be skipped. tests/run.sh still fails a run that reports nothing."""
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = pytest.ExitCode.OK


def pytest_terminal_summary(terminalreporter):
    words = {"passed": "      OK", "skipped": " SKIPPED", "failed": " FAILED ", "error": " FAILED "}
    for outcome, word in words.items():
        for report in terminalreporter.stats.get(outcome, []):
            terminalreporter.write_line(f"[ {word} ] {report.nodeid}")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
