"""Threads, signals, other processes, memory and exit."""

import os
import signal
import threading
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hkcache as hk
import pytest
from support import SAXPY, finish, run, start


def test_a_host_kernel_runs_without_the_gil():
    run(
        """
        import array, threading
        flags = array.array("i", [0, 0])
        def answer():
            while not flags[0]:
                pass
            flags[1] = 1
        threading.Thread(target=answer).start()
        hk.Program("void k(volatile int *f) { f[0] = 1; while (!f[1]) {} }").k(flags)
        """
    )


def test_threads_share_one_compile():
    kernel = hk.Program("// for threads\n" + SAXPY).saxpy
    before, barrier = hk.stats()["compiles"], threading.Barrier(6)

    def work(_):
        x, y = array("f", [1]), array("f", [0])
        barrier.wait()
        for _ in range(500):
            kernel[1, 1](1, 1.0, x, y)
        return y[0]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [500] * 6
    assert hk.stats()["compiles"] == before + 1


@pytest.fixture
def stuck(tmp_path, monkeypatch):
    """A compiler that makes the file `begun` and then hangs, as long as the file `armed` exists."""
    Path("cc").write_text(
        f'#!/bin/sh\nif [ -e "{tmp_path}/armed" ]; then touch "{tmp_path}/begun"; sleep 1000; fi\n'
        'exec cc "$@"\n'
    )
    os.chmod("cc", 0o755)
    Path("armed").touch()
    monkeypatch.setenv("HKCACHE_CC", str(tmp_path / "cc"))


def interrupt(child, whole_group):
    while not Path("begun").exists():
        assert child.poll() is None, child.communicate()[0]
        time.sleep(0.01)
    (os.killpg if whole_group else os.kill)(child.pid, signal.SIGINT)


def test_ctrl_c_ends_a_compile_that_can_then_be_repeated(stuck):
    script = """
        import os
        kernel = hk.Program(SAXPY).saxpy
        try:
            kernel(0, 0, None, None)
        except KeyboardInterrupt:
            os.remove("armed")
            kernel(0, 0, None, None)
            print("again")
        """
    child = start(script, start_new_session=True)
    interrupt(child, whole_group=True)
    assert finish(child) == "again\n"


def test_a_signal_to_python_alone_is_seen_and_exit_does_not_wait(stuck):
    script = """
        try:
            hk.Program(SAXPY).saxpy(0, 0, None, None)
        except KeyboardInterrupt:
            print("interrupted")
            raise SystemExit(3)
        """
    child = start(script)
    interrupt(child, whole_group=False)
    assert finish(child, status=3) == "interrupted\n"


def test_ctrl_c_ends_a_warmup(stuck):
    script = "hk.warmup(hk.Program(SAXPY + ' ' * i).saxpy for i in range(9))"
    child = start(script, start_new_session=True)
    interrupt(child, whole_group=True)
    assert "KeyboardInterrupt" in finish(child, status=-signal.SIGINT)


def test_exit_leaves_a_running_kernel_and_an_unsubmitted_batch():
    run(
        """
        import array, threading
        flag = array.array("i", [0])
        kernel = hk.Program("void k(volatile int *f) { for (;;) *f = 1; }").k
        batch = hk.Batch()
        batch.add(kernel, flag)
        threading.Thread(target=kernel, args=[flag], daemon=True).start()
        while not flag[0]:
            pass
        """
    )


def test_a_first_launch_works_while_python_exits():
    script = """
        import atexit
        atexit.register(lambda: print(hk.Program(SAXPY).saxpy(0, 0, None, None)))
        """
    assert run(script) == "None\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(method):
    script = """
        import array, multiprocessing, sys

        def work(kernel, a):
            y = array.array("f", [1])
            kernel(1, a, y, y)
            return y[0]

        if __name__ == "__main__":
            used, fresh = hk.Program(SAXPY).saxpy, hk.Program(SAXPY + "// " + sys.argv[1]).saxpy
            work(used, 0)
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                print(pool.starmap(work, [(used, 1), (fresh, 2), (fresh[1, 1], 3)]))
                try:
                    pool.apply(work, (hk.Program("oops x;").k, 1))
                except hk.CompileError as error:
                    print("oops" in str(error))
        """
    assert run(script, method) == "[2.0, 3.0, 4.0]\nTrue\n"


def test_redefining_a_kernel_leaves_memory_flat():
    script = """
        import gc, os
        gc.disable()

        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        for i in range(1100):
            program = hk.Program(SAXPY, options=[f"-DN={i % 3}"])
            program.saxpy[1, 1](0, 0, None, None)
            if i == 100:
                before = resident()
        print(resident() - before, hk.stats()["loaded"])
        """
    growth, loaded = map(int, run(script).split())
    # The allocators wander by about 300 kB. A module that stayed would take 20 kB each time.
    assert growth < 1024 * 1024 and loaded == 1
