"""hkcache.triton:CacheManager, with Triton's compiler and no GPU."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import BUILD, finish

# No waiter gives up by itself within a test's time.
PATIENT = {"HKCACHE_LOCK_TIMEOUT": "600", "HKCACHE_REMOTE_WAIT": "600"}


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    for name, value in {
        "TRITON_CACHE_MANAGER": "hkcache.triton:CacheManager",
        "TRITON_DEFAULT_FP_FUSION": 1,  # or else a release warns
        "TRITON_HOME": tmp_path,
        "TRITON_CACHE_DIR": tmp_path / "tritons",
        "TMPDIR": tmp_path / "tmp",
        "HKCACHE_DIR": tmp_path / "kernels",
        **PATIENT,
    }.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture
def server(tmp_path_factory):
    # Debian's redis-server is a link to redis-check-rdb, which acts by the name that it is given.
    if not (program := shutil.which("redis-server") or shutil.which("redis-check-rdb")):
        pytest.skip("no redis-server")
    socket = tmp_path_factory.mktemp("redis") / "s"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(command, executable=program, stdout=subprocess.DEVNULL) as process:
        while not socket.exists() and process.poll() is None:
            time.sleep(0.01)
        yield f"unix://{socket}"
        process.kill()


def scene(*arguments, **variables):
    command = [sys.executable, Path(__file__).with_name("scenes.py"), *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return finish(subprocess.Popen(command, env=os.environ | variables, **options))


def hkcache(*arguments):
    return subprocess.check_output([BUILD / "bin/hkcache", *arguments], text=True)


def compiles():
    return len(Path("compiles").read_text())


def test_a_compile_is_one_entry_that_the_command_handles():
    cold = json.loads(scene("once", 0, 5))
    assert (cold["stats"]["compiles"], cold["stats"]["disk_writes"], compiles()) == (2, 2, 2)
    entries = json.loads(hkcache("list", "--json"))["entries"]
    assert [(each["backend"], each["kernels"]) for each in entries] == [("triton", ["fill.json"])] * 2
    hkcache("verify")
    hkcache("bundle", "app.hkb")
    bundled = json.loads(scene("once", 0, 5, HKCACHE_DIR="", HKCACHE_BUNDLE="app.hkb"))
    assert (bundled["digests"], bundled["stats"]["bundle_hits"]) == (cold["digests"], 2)
    assert "frozen" in scene("frozen")

    for path in Path("kernels").glob("*/*.hk"):
        path.write_bytes(path.read_bytes()[:-99] + bytes(99))
    mended = json.loads(scene("once", 0, 0))
    assert (mended["stats"]["disk_hits"], compiles()) == (1, 3)
    assert mended["stats"]["damaged"] > 0
    assert not Path("tritons").exists()
    assert not list(Path("tmp").glob("hkcache-triton-*/*"))


def test_an_overridden_kernel_is_not_stored_and_dumps_stay_tritons():
    variables = {"TRITON_KERNEL_OVERRIDE": "1", "TRITON_KERNEL_DUMP": "1"}
    assert json.loads(scene("once", 0, **variables))["stats"]["disk_writes"] == 0
    assert list(Path(".triton/dump").glob("*/fill.ptx"))


def test_a_file_or_a_kernel_from_an_experiment_is_not_stored():
    assert [scene("replaced_code", value) for value in (222, 333)] == ["True\n"] * 2
    assert [scene("single_file", "a", TRITON_KERNEL_OVERRIDE="1") for _ in "ab"] == ["None\n"] * 2


def test_a_repeated_hit_unpacks_nothing_more():
    assert scene("hits_often") == "1 True\n"


def test_sixteen_processes_on_four_directories_compile_five_kernels_five_times(server):
    scene("cluster", server)
    assert compiles() == 5
    assert len({Path(f"result{i}").read_text() for i in range(16)}) == 1
    assert [len(list(Path(f"dir{i}").glob("*/*.hk"))) for i in range(4)] == [5] * 4


def test_killed_writers_leave_no_mixed_or_partial_group_and_the_cap_holds():
    result = json.loads(scene("killed_writers", HKCACHE_DIR_MAX_BYTES="32M"))
    assert (result["found"] > 10, result["missed"] > 0, result["damaged"]) == (True, True, 0)
    hkcache("verify")
    assert sum(path.stat().st_size for path in Path("kernels").glob("*/*.hk")) <= 34 << 20
    assert len(list(Path("tmp").glob("hkcache-triton-*/*"))) <= 2


@pytest.mark.parametrize("how", ["failed", "killed"])
def test_a_holder_that_ends_frees_the_others(how):
    assert scene("holder_ends", how) == "through\n"


@pytest.mark.parametrize("how", ["failed", "killed"])
def test_a_holder_that_ends_frees_other_machines_before_its_lease_does(server, how):
    variables = {"HKCACHE_REMOTE": server, "HKCACHE_REMOTE_KEY": "ab" * 32}
    assert scene("holder_ends", how, HKCACHE_REMOTE_LEASE="600", **variables) == "through\n"


def test_ctrl_c_ends_a_wait():
    assert scene("interrupted") == "interrupted\n"


def test_a_single_file_is_an_entry_that_can_be_replaced():
    assert [scene("single_file", text) for text in "abc"] == ["None\n", "a\n", "b\n"]


def test_a_thread_does_not_wait_for_its_own_claim():
    assert scene("asks_twice") == "True\n"


def test_a_group_from_release_1_1_still_opens():
    shutil.copyfile(Path(__file__).parents[2] / "fixtures/triton-1.1.hkb", "old.hkb")
    os.chmod("old.hkb", 0o600)
    found = scene("stored_group", HKCACHE_BUNDLE="old.hkb")
    assert found == "{'k.cubin': 'code', 'k.json': '{}'}\n"
