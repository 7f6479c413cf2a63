"""What test_manager.py runs in processes of their own: scenes.py NAME [ARGUMENT...]

Workers are forked once Triton has been imported and has hashed itself, which is most of its start.
"""

import hashlib
import json
import multiprocessing
import os
import random
import signal
import sys
import time
from pathlib import Path

import hkcache as hk
import triton
import triton.language as tl
from hkcache.triton import CacheManager
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

forking = multiprocessing.get_context("fork")
KEY, GROUP = "KEY", "k.json"


@triton.jit
def fill(y, N: tl.constexpr):
    tl.static_assert(N >= 0)
    tl.store(y, N)


def compile_fill(n):
    """Gives a digest of all its files."""
    source = ASTSource(fill, {"y": "*i32", "N": "constexpr"}, {"N": n})
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    return hashlib.sha256(repr((sorted(compiled.asm.items()), compiled.metadata)).encode()).hexdigest()


def log_compiles():
    """Triton's own word for it, apart from hkcache's counters."""

    def listen(cache_hit, **rest):
        with open("compiles", "a") as log:
            log.write("" if cache_hit else "x")

    triton.knobs.compilation.listener = listen


def in_workers(work, count):
    triton.runtime.cache.triton_key()
    workers = [forking.Process(target=work, args=(i,)) for i in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * count


def once(*numbers):
    log_compiles()
    print(json.dumps({"digests": [compile_fill(int(n)) for n in numbers], "stats": hk.stats()}))


def frozen():
    hk.freeze()
    compile_fill(0)
    try:
        compile_fill(1)
    except hk.FrozenError as error:
        print(error)


def cluster(server):
    barrier = forking.Barrier(16)

    def work(i):
        hk.configure(dir=f"dir{i % 4}", remote=server, remote_key="ab" * 32)
        order = random.Random(i).sample(range(5), 5)
        barrier.wait()
        Path(f"result{i}").write_text(repr(sorted((n, compile_fill(n)) for n in order)))

    log_compiles()
    in_workers(work, 16)


def files_of(writer):
    sizes = {GROUP: 10, "k.cubin": 300_000, "k.ptx": 100_000, "k.ttir": 10}
    return {name: b"%04d" % writer * size for name, size in sizes.items()}


def write_group(key, writer):
    manager = CacheManager(key)
    manager.get_group(GROUP)
    manager.put_group(GROUP, {n: manager.put(data, n) for n, data in files_of(writer).items()})


def read_group(key):
    """Checks what it finds, and says whether it found anything."""
    paths = CacheManager(key).get_group(GROUP)
    if paths is not None:
        found = {name: Path(path).read_bytes() for name, path in paths.items()}
        assert found == files_of(int(found[GROUP][:4]))
    return paths is not None


def killed_writers():
    """Each writer stores group after group, under a shared key and new ones, until it is killed."""
    draw, found, missed = random.Random(0), 0, 0
    hk.stats()
    for writer in range(200):
        begun, begins = os.pipe()
        if not (pid := os.fork()):
            os.write(begins, b"x")
            for turn in range(10**6):
                write_group(f"{writer}" if turn % 2 == 0 else KEY, writer)
        os.read(begun, 1)
        time.sleep(draw.uniform(0, 0.012) * draw.choice([0.3, 1, 4]))
        found += writer > 100 and read_group(KEY)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(begun), os.close(begins)
        is_there = read_group(f"{writer}")
        found, missed = found + is_there, missed + (not is_there)
    print(json.dumps({"found": found, "missed": missed, "damaged": hk.stats()["damaged"]}))


def holder_ends(how):
    """The second worker can go on only if the first lets go, as that then sleeps for ever."""
    holds, is_through = forking.Event(), forking.Event()
    make_ir = ASTSource.make_ir

    def fail_late(*args):
        holds.set()
        time.sleep(0.3)
        if how == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        return make_ir(*args)

    def hold():
        hk.configure(dir="first" if os.environ.get("HKCACHE_REMOTE") else "shared")
        ASTSource.make_ir = fail_late
        try:
            compile_fill(-1)
        except triton.CompilationError:  # the traceback keeps the manager
            is_through.wait()

    triton.runtime.cache.triton_key()
    holder = forking.Process(target=hold, daemon=True)
    holder.start()
    holds.wait()
    hk.configure(dir="shared")
    try:
        compile_fill(-1)
    except triton.CompilationError:
        print("through")


def interrupted():
    holds = forking.Event()

    def hold():
        manager = CacheManager(KEY)
        manager.get_group(GROUP)
        holds.set()
        signal.pause()

    forking.Process(target=hold, daemon=True).start()
    holds.wait()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        CacheManager(KEY).get_group(GROUP)
    except KeyboardInterrupt:
        print("interrupted")


def single_file(content):
    manager = CacheManager(KEY)
    path = manager.get_file("launcher.so")
    print(path and Path(path).read_text())
    assert Path(manager.put(content, "launcher.so", binary=False)).read_text() == content
    assert CacheManager(KEY).get_group("launcher.so") is None


def asks_twice():
    first = CacheManager(KEY)
    assert first.get_group(GROUP) is None
    write_group(KEY, 1)
    print(read_group(KEY))


def replaced_code(value):
    source = ASTSource(fill, {"y": "*i32", "N": "constexpr"}, {"N": 111})

    def ptx(**options):
        return triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options).asm["ptx"]

    Path("mine.ptx").write_text(ptx().replace(", 111;", f", {value};"))
    print(f", {value};" in ptx(ir_override="mine.ptx"))


def hits_often():
    write_group(KEY, 1)
    paths = [CacheManager(KEY).get_group(GROUP)[GROUP] for _ in range(3)]
    write_group(KEY, 2)
    assert Path(paths[0]).read_bytes() == files_of(1)[GROUP]
    assert Path(path := CacheManager(KEY).get_group(GROUP)[GROUP]).read_bytes() == files_of(2)[GROUP]
    os.unlink(path)
    print(len(set(paths)), read_group(KEY))


def stored_group():
    paths = CacheManager(KEY).get_group(GROUP)
    print({name: Path(path).read_text() for name, path in paths.items()})


globals()[sys.argv[1]](*sys.argv[2:])
