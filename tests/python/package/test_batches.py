"""Batches on the host."""

import gc
import threading
import weakref

import hkcache as hk
import numpy as np
from support import SAXPY, refuses

PROGRAM = hk.Program(
    SAXPY + "void wait(volatile int *flags) { flags[0] = 1; while (!flags[1]) {} }"
)
saxpy = PROGRAM.saxpy


def test_nothing_runs_before_the_submit_and_lanes_keep_their_order():
    batch, x, a, b = hk.Batch(), np.ones(1, "f4"), np.zeros(1, "f4"), np.zeros(1, "f4")
    for step in (1, 2):
        for lane, y in ((3, a), (4, b)):
            batch.lane(lane)
            batch.add(saxpy, 1, lane, x, y)
            batch.add(saxpy[1, 1], 1, 1.0, y, y)
        batch.join()
        batch.add(saxpy, 1, 1.0, a, b)
        assert (len(batch), a[0]) == (5, [0, 6][step - 1])
        batch.submit()
    assert (len(batch), a[0], b[0]) == (0, 18, 54)
    batch.submit()


def test_it_keeps_its_arrays_and_kernels_until_the_submit():
    batch, x, y = hk.Batch(), np.ones(4, "f4"), np.zeros(4, "f4")
    kernel = hk.Program(SAXPY).saxpy
    batch.add(kernel, 4, 2.0, x, y)
    watched = weakref.ref(x), weakref.ref(kernel)
    del x, kernel
    assert all(each() is not None for each in watched)
    batch.submit()
    assert all(each() is None for each in watched)
    assert list(y) == [2] * 4


def test_a_recorded_buffer_cannot_move():
    batch, data = hk.Batch(), bytearray(4)
    batch.add(hk.Program("void k(char *p) { *p = 1; }").k, data)
    with refuses(BufferError):
        data.extend(bytes(1000))
    batch.clear()
    data.append(0)
    batch.submit()
    assert not any(data)


def test_a_refused_launch_records_nothing():
    batch, y = hk.Batch(), np.ones(1, "f4")
    batch.add(saxpy, 1, 1.0, y, y)
    for error, words, args, keywords in [
        (TypeError, "float64", (saxpy, 1, 1.0, y, np.ones(1)), {}),
        (TypeError, "submit()", (saxpy, 1, 1.0, y, y), {"stream": 0}),
        (hk.InvalidError, "flags", (saxpy, 1, 1.0, y, y), {"cooperative": True}),
        (TypeError, "kernel[grid, block]", (1, 1.0, y, y), {}),
        (TypeError, "nothing", (), {}),
    ]:
        with refuses(error, words):
            batch.add(*args, **keywords)
    with refuses(OverflowError):
        batch.lane(-1)
    batch.submit()
    assert y[0] == 2


def test_a_cycle_through_a_batch_is_collected():
    class Holder(np.ndarray):
        pass

    y = np.ones(1, "f4").view(Holder)
    y.batch = hk.Batch()
    y.batch.add(saxpy, 1, 1.0, y, y)
    watched = weakref.ref(y)
    del y
    gc.collect()
    assert watched() is None


def test_another_thread_cannot_change_it_during_a_submit():
    batch, flags = hk.Batch(), np.zeros(2, "i4")
    batch.add(PROGRAM.wait, flags)
    saxpy(0, 0, None, None)
    thread = threading.Thread(target=batch.submit, daemon=True)
    thread.start()
    while not flags[0]:
        pass
    try:
        for change in (
            batch.clear,
            batch.submit,
            batch.join,
            lambda: batch.add(saxpy, 0, 0, None, None),
        ):
            with refuses(RuntimeError, "being submitted"):
                change()
    finally:
        flags[1] = 1
        thread.join()
