"""Launches with and without `cached`, on the CUDA driver's test double."""

import copy
import gc
import struct
import sys
import threading
import weakref
from contextlib import contextmanager
from dataclasses import dataclass

import hkcache as hk
import pytest
import triton
import triton.language as tl
from hkcache.triton import cached, fallbacks
from stand_in_driver import Driver, Tensor, new_stream, state, trail_of
from support import refuses

SCALE = tl.constexpr(2)


@triton.jit
def fill(a, y, n, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, a * SCALE, mask=i < n)


@triton.jit
def typed(wide: tl.float64, small: tl.uint8, y):
    tl.store(y, wide + small)


@triton.jit
def paired(pair, y):
    tl.store(y, pair[0] + pair[1])


@triton.jit
def tiled(y, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    tl.store(y + tl.arange(0, BLOCK), n + EVEN)


fast = cached(fill)
y = Tensor()


def tuned(wrap=lambda function: function, **more):
    """The larger block wins from 1000 on."""
    configs = [triton.Config({"BLOCK": 32}, num_warps=1), triton.Config({"BLOCK": 64}, **more)]

    def bench(call, quantiles):
        call()
        return [float((state().block[0] == 32) == (tuner.nargs["n"] >= 1000))] * 3

    even = triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
    tuner = triton.autotune(configs, key=["n"], do_bench=bench)(even(wrap(tiled)))
    return tuner


def by_block(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)


@contextmanager
def counted(launches=0, handed_over=0, reason=None):
    """The second are those that reach Triton's launcher."""
    before, tritons, reasons = hk.stats(), Driver.launches, fallbacks()
    yield
    assert hk.stats()["triton_launches"] - before["triton_launches"] == launches
    assert hk.stats()["triton_fallbacks"] - before["triton_fallbacks"] == handed_over
    assert Driver.launches - tritons == handed_over
    if reason:
        assert fallbacks()[reason] == reasons.get(reason, 0) + handed_over


@pytest.fixture(autouse=True)
def the_driver_is_used_well():
    before = state().misuses
    yield
    assert state().misuses == before


@pytest.mark.parametrize(
    ("grid", "args", "kwargs"),
    [
        ((3,), (1.5, y, 160), {}),
        ([2, 3], (1.5,), {"n": 160, "y": y}),
        (by_block(160), (1.5, y, 160), {"BLOCK": 128, "num_warps": 2}),
        (lambda meta: (meta["n"], 1, meta["BLOCK"]), (1.5, y, 160), {}),
        ((1,), (-(1 << 40), Tensor(4100, "int64"), 1), {}),
        ((0, 2), (1.5, y, 160), {}),
    ],
)
def test_a_call_launches_what_triton_would(grid, args, kwargs):
    results = []
    expected = trail_of(lambda: results.append(fill[grid](*args, **kwargs)), 3)
    for _ in range(2):
        with counted(launches=1):
            assert trail_of(lambda: results.append(fast[grid](*args, **kwargs)), 3) == expected
    assert results[0] is results[1] is results[2]


def test_values_reach_the_kernel_whole():
    for value, packed in [(0.1, "f"), (-(1 << 40), "q"), ((1 << 64) - 3, "Q"), (True, "?")]:
        fast[(1,)](value, Tensor(4100, "int64"), 1)
        assert state().argument.startswith(struct.pack(packed, value))
    with counted(launches=1):
        cached(typed)[(1,)](0.1, 255, y)
    assert state().argument[:8] == struct.pack("d", 0.1)
    with counted(handed_over=1, reason="an integer out of range"):
        cached(typed)[(1,)](0.1, 257, y)
    with counted(handed_over=1, reason="an argument that needs a conversion"):
        cached(typed)[(1,)](3, 255, y)


def test_only_the_first_call_misses_and_nothing_is_stored_twice():
    function, before = cached(fill), hk.stats()
    for n in range(16, 1600, 16):
        function[(1,)](1.5, y, n)
    now = hk.stats()
    assert now["triton_misses"] == before["triton_misses"] + 1
    assert (now["compiles"], now["disk_writes"]) == (before["compiles"], before["disk_writes"])


def test_it_follows_the_current_stream_also_on_a_new_thread(monkeypatch):
    monkeypatch.setattr(Driver, "stream", new_stream())
    fast[(1,)](1.5, y, 160)
    assert state().stream == Driver.stream
    with counted(launches=1):
        thread = threading.Thread(target=fast[(7,)], args=(1.5, y, 160))
        thread.start()
        thread.join()
    assert (state().stream, state().grid[0]) == (Driver.stream, 7)


def test_it_is_still_a_function_of_triton():
    assert isinstance(fast, triton.JITFunction)
    assert (fast.cache_key, fast.arg_names, repr(fast)) == (fill.cache_key, fill.arg_names, repr(fill))
    with counted():
        assert fast.warmup(1.5, y, 160, grid=(1,)) is fill.warmup(1.5, y, 160, grid=(1,))
    with refuses(TypeError, "triton.jit", "not function"):
        cached(lambda: None)


@pytest.mark.parametrize(
    ("grid", "args", "kwargs"),
    [
        ((1,), (1.5, y), {}),
        ((1,), (1.5, y, 1, 64, 0), {}),
        ((1,), (1.5, y, 1), {"n": 2}),
        ((1,), (1.5, y, 1), {"no_such_option": 2}),
        ((1,), (1.5, y, object()), {}),
        ((1,), (1.5, y, 160), {"BLOCK": 3}),
        (7, (1.5, y, 160), {}),
        (lambda meta: meta["absent"], (1.5, y, 160), {}),
    ],
)
def test_a_bad_call_raises_what_triton_would(grid, args, kwargs):
    before = state().launches
    with pytest.raises(Exception) as expected:  # noqa: B017, PT011
        fill[grid](*args, **kwargs)
    with refuses(expected.type, str(expected.value)):
        fast[grid](*args, **kwargs)
    assert state().launches == before


def test_a_changed_global_is_noticed(monkeypatch):
    fast[(1,)](1.5, y, 160)
    for owner, name, value in [(sys.modules[__name__], "SCALE", tl.constexpr(3)), (SCALE, "value", 3)]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            with refuses(RuntimeError, "SCALE has changed"):
                fast[(1,)](1.5, y, 160)
        with counted(launches=1):
            fast[(1,)](1.5, y, 160)


def test_tritons_own_state_is_followed(monkeypatch):
    first = fast[(1,)](1.5, y, 160)
    with monkeypatch.context() as patch:
        patch.setattr(triton.knobs.runtime, "debug", True)
        assert fast[(1,)](1.5, y, 160).metadata.debug
    assert fast[(1,)](1.5, y, 160) is first
    fill.device_caches.clear()
    assert fast[(1,)](1.5, y, 160) is fill[(1,)](1.5, y, 160) is not first


def test_hooks_get_tritons_launch_for_as_long_as_they_are_set():
    seen = []
    fast[(1,)](1.5, y, 160)
    for hooks in (triton.knobs.runtime.launch_enter_hook.calls, fill.pre_run_hooks):
        hooks.append(lambda *args, **kwargs: seen.append(args))
        with counted(handed_over=2, reason="launch hooks"):
            for _ in range(2):
                fast[(1,)](1.5, y, 160)
        hooks.clear()
        with counted(launches=1):
            fast[(1,)](1.5, y, 160)
    assert len(seen) == 4


def test_what_is_not_understood_is_handed_over(monkeypatch):
    with counted(handed_over=1, reason="a descriptor, a tuple or an unknown type"):
        cached(paired)[(1,)]((2, 3), y)
    compiled = fill[(1,)](1.5, y, 160)
    with monkeypatch.context() as patch:
        patch.setattr(compiled, "metadata", compiled.metadata._replace(global_scratch_size=128))
        with counted(handed_over=1, reason="scratch memory"):
            cached(fill)[(1,)](1.5, y, 160)
    monkeypatch.setattr(triton, "__version__", "3.10.0")
    with counted(handed_over=1, reason="an unknown release of Triton"):
        cached(fill)[(1,)](1.5, y, 160)


@pytest.mark.parametrize("is_outermost", [True, False])
def test_autotuners_and_heuristics_choose_as_in_triton(is_outermost):
    plain, function = tuned(), cached(tuned()) if is_outermost else tuned(cached)
    for n in (96, 1024, 1040):
        expected = plain[by_block(n)](y, n)
        function[by_block(n)](y, n)
    for n in (96, 1024, 1040):
        expected = trail_of(lambda n=n: plain[by_block(n)](y, n), 2)
        with counted(launches=1):
            assert trail_of(lambda n=n: function[by_block(n)](y, n), 2) == expected
        assert function.best_config == plain.best_config
        assert function[by_block(n)](y, n) is plain[by_block(n)](y, n)
    assert function.cache.keys() == plain.cache.keys()


def test_a_change_to_the_autotuner_takes_effect():
    function, zeroed = cached(tuned()), []
    function[(1,)](y, 96)
    function.cache[next(iter(function.cache))] = function.configs[1]
    assert function[(1,)](y, 96).src.constants[(2,)] == 64
    function.configs[1].pre_hook = zeroed.append
    with counted(handed_over=1, reason="a config with a pre_hook"):
        function[(1,)](y, 96)
    assert len(zeroed) == 1


def test_a_replaced_part_of_the_autotuner_takes_effect():
    class Wider(triton.Config):
        def all_kwargs(self):
            return super().all_kwargs() | {"num_warps": 8}

    function = cached(triton.autotune([Wider({"BLOCK": 32, "EVEN": 1})], key=[])(tiled))
    function[(1,)](y, 96)
    assert state().block[0] == 256
    function = cached(tuned())
    first = function[(1,)](y, 96)
    function.keys.clear()
    function[(1,)](y, 1024)
    function[(1,)](y, 96)
    assert state().block[0] == 128
    function.keys.append("n")
    assert function[(1,)](y, 96) is first
    function.fn = triton.heuristics({"EVEN": lambda args: 7})(tiled)
    assert function[(1,)](y, 96).src.constants[(3,)] == 7


@pytest.mark.parametrize("is_inner", [False, True])
def test_a_replaced_run_is_called_once(is_inner):
    inner = triton.jit(tiled.fn)
    function = cached(triton.heuristics({"EVEN": lambda args: 1})(inner))
    function[(1,)](y, 96, 32)
    owner, calls = inner if is_inner else function, []
    run = owner.run
    owner.run = lambda *args, **kwargs: calls.append(run(*args, **kwargs, num_warps=8))
    function[(1,)](y, 96, 32)
    function[(1,)](y, True, tl.constexpr(32), extern_libs={})  # `run` hands this one over
    assert (len(calls), state().block[0]) == (2, 256)


def test_a_copy_is_a_function_of_its_own():
    function = cached(triton.autotune([triton.Config({"BLOCK": 32, "EVEN": 1})], key=[])(tiled))
    other = copy.copy(function)
    other.configs = [triton.Config({"BLOCK": 32, "EVEN": 1}, num_warps=8)]
    for each, threads in [(function, 128), (other, 256)]:
        with counted(launches=1):
            each[(1,)](y, 96)
        assert state().block[0] == threads
    assert type(fast)(tiled.fn)[(1,)](y, 96, 32, 1).name == "tiled"


@dataclass
class Settings:
    scale: int


SETTINGS = tl.constexpr(Settings(2))


@pytest.mark.skipif(triton.__version__ < "3.8", reason="Triton refuses the kernel")
def test_a_global_that_changes_in_place_is_noticed(monkeypatch):
    @cached
    @triton.jit
    def scaled(y):
        tl.store(y, SETTINGS.scale)

    scaled[(1,)](y)
    monkeypatch.setattr(SETTINGS.value, "scale", 3)
    with refuses(RuntimeError, "SETTINGS has changed"):
        scaled[(1,)](y)


def test_a_grid_function_may_change_an_argument():
    def grid(meta):
        meta["a"] = 7.5
        return (1,)

    batch = hk.Batch()
    batch.add(fast[grid], 1.5, y, 160)
    for launch in (lambda: fill[grid](1.5, y, 160), lambda: fast[grid](1.5, y, 160), batch.submit):
        fill[(1,)](0.5, y, 160)
        launch()
        assert state().argument.startswith(struct.pack("f", 7.5))


def test_a_deferred_grid_follows_the_heuristics_of_the_chosen_config():
    def bench(call, quantiles):
        call()
        return [float(state().block[0] != 32)] * 3

    configs = [triton.Config({"BLOCK": 32}, num_warps=warps) for warps in (4, 1)]
    by_warps = triton.heuristics({"EVEN": lambda args: args["num_warps"]})
    function, batch = cached(triton.autotune(configs, key=[], do_bench=bench)(by_warps(tiled))), hk.Batch()
    batch.add(function[lambda meta: (64 // meta["EVEN"],)], y, 96)
    batch.submit()
    assert (state().grid[0], state().block[0]) == (64, 32)


def test_a_deferred_call_is_refused_if_it_would_differ_from_a_recorded_one():
    tuner = triton.autotune([triton.Config({"BLOCK": 32}, pre_hook=len)], key=[])
    function = cached(tuner(triton.heuristics({"EVEN": lambda args: step})(tiled)))
    batch, before, step = hk.Batch(), state().launches, 1
    batch.add(function[(1,)], y, 96)
    step = 2
    with refuses(ValueError, "heuristics"):
        batch.submit()
    batch.add(function[(1,)], y, 96)
    with refuses(ValueError, "without PyTorch"):
        batch.submit(new_stream())
    assert state().launches == before


def test_a_batch_keeps_the_order_of_all_kinds_of_launches():
    own, pair = hk.Program("__global__ void own(int n, int m) {}").own, cached(paired)
    function, batch = cached(tuned()), hk.Batch()
    function[(1,)](y, 96)

    def step(add):
        for n in (160, 320, 480):
            add(fast[lambda meta: (n // 16,)], n / 2, y, n)  # noqa: B023
            add(own[1, 32], n, 0)
            add(pair[lambda meta: (n,)], (n, 3), y)  # noqa: B023
            add(function[by_block(n)], y, 96)

    def in_a_batch():
        before = state().launches
        step(batch.add)
        assert (len(batch), state().launches) == (12, before)
        batch.submit()

    expected = trail_of(lambda: step(lambda launch, *args: launch(*args)), 2)
    for _ in range(4):
        assert trail_of(in_a_batch, 2) == expected


def test_a_batch_tunes_at_its_submit_with_the_grid_of_its_add():
    function, batch, before = cached(tuned()), hk.Batch(), state().launches
    n = 1024
    batch.add(function[lambda meta: (n // meta["BLOCK"],)], y, n)
    n = 0
    assert state().launches == before
    batch.submit()
    assert (state().grid[0], function.best_config.kwargs) == (16, {"BLOCK": 64})


def test_a_deferred_failure_drops_the_rest_of_the_batch():
    batch, before = hk.Batch(), state().launches
    batch.add(fast[(1,)], 1.5, y, 160)
    batch.add(fast[(1,)], 1.5, y)
    batch.add(fast[(1,)], 1.5, y, 160)
    with refuses(TypeError, "'n'"):
        batch.submit()
    batch.submit()
    assert (len(batch), state().launches) == (0, before + 1)


def test_a_batch_keeps_its_tensors_and_becomes_a_graph():
    batch, before = hk.Batch(), hk.stats()["graph_replays"]
    for step in range(4):
        tensor = Tensor()
        watched = weakref.ref(tensor)
        for _ in range(20):
            batch.add(fast[(2, 2)], step / 2, tensor, 160, BLOCK=64)
        del tensor
        assert watched()
        batch.submit()
        assert not watched()
    assert hk.stats()["graph_replays"] > before


def test_calls_leak_nothing_and_a_dropped_function_is_freed():
    function = cached(tuned())
    function[(1,)](y, 96)
    function[(1,)](y, 96)
    gc.collect()
    blocks, references = sys.getallocatedblocks(), sys.getrefcount(y)
    for _ in range(2000):
        function[by_block(96)](y, n=96, enable_fp_fusion=True)
    gc.collect()
    assert sys.getallocatedblocks() < blocks + 1000
    assert sys.getrefcount(y) == references
    watched = weakref.ref(type(function)._hkcache_original)
    del function
    gc.collect()
    assert watched() is None
