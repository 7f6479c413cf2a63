"""The dispatcher's key against Triton's own, on seeded random calls. Nothing is compiled: each
variant is a refusal whose text is Triton's key for the call that made it."""

import enum
import random

import pytest
import triton
import triton.language as tl
from hkcache.triton import _launcher, _variant, cached
from stand_in_driver import Driver, Tensor, use_device


@triton.jit(do_not_specialize=["free"], do_not_specialize_on_alignment=["loose"])
def wide(
    a,
    free,
    loose,
    typed: tl.int64,
    real: tl.float32,
    C: tl.constexpr,
    last=1,
    num_warps: tl.constexpr = 4,
):
    pass


@triton.jit
def inner():
    pass


class Colour(enum.Enum):
    RED, BLUE = 1, 2


EDGES = [0, 16, 1 << 30, 1 << 31, 1 << 32, 1 << 63, (1 << 64) - 17]
INTEGERS = [e + d for e in EDGES for d in (-16, -1, 0, 1, 8, 16)]
INTEGERS += [-n for n in INTEGERS if n <= 1 << 63]
DTYPES = ["float32", "float16", "bfloat16", "int32", "uint8", "bool", tl.float8e5, tl.float32]
CONSTANTS = [0, 1, 2, True, False, None, 0.0, -0.0, 1.0, 1 << 40, "a", "b", tl.float16, tl.int32]
CONSTANTS += [(1, 2), (1, (2,)), ((1,), 2), (), inner, Colour.RED, Colour.BLUE, tl.constexpr(2)]
OPTIONS = {"num_stages": [2, 3], "enable_fp_fusion": [True, False], "maxnreg": [None, 64]}


def argument(draw):
    return draw.choice(
        [
            draw.choice(INTEGERS),
            draw.choice([-1, 0, 1, 2, 16]),
            Tensor(4096 + draw.choice([0, 1, 4, 8, 16]), draw.choice(DTYPES)),
            draw.choice([None, True, False, 1.0, 0.5, tl.constexpr(3), inner]),
        ]
    )


def tritons_key(args, kwargs):
    bound, specialisation, options = wide.device_caches[Driver.device][-1](*args, **kwargs)
    return repr((Driver.device, specialisation, options, kwargs.get("num_warps")))


def test_calls_with_one_key_have_one_key_in_triton(monkeypatch):
    learnt = []

    def describe(self, device, args, kwargs):
        learnt.append(device)
        return _variant.Variant(tritons_key(args, kwargs), ())

    monkeypatch.setattr(_launcher.Launcher, "describe", describe)
    monkeypatch.setattr(_launcher.Launcher, "hand_over", lambda self, why, *rest: why)
    draw, function, calls = random.Random(1), cached(wide), 20000
    makers = {
        "a": lambda: argument(draw),
        "free": lambda: argument(draw),
        "loose": lambda: argument(draw),
        "typed": lambda: draw.choice(INTEGERS),
        "real": lambda: draw.choice([1.0, 1, 0.5]),
        "C": lambda: draw.choice(CONSTANTS),
        "last": lambda: argument(draw),
        "num_warps": lambda: draw.choice([4, 8]),
    } | {name: lambda values=values: draw.choice(values) for name, values in OPTIONS.items()}
    start = {name: make() for name, make in makers.items()}
    try:
        for i in range(calls):
            # Calls that differ in one thing are the ones that a weak key confuses.
            if i % 2000 == 0:
                start = {name: make() for name, make in makers.items()}
                positional, left_out = draw.randrange(9), draw.sample(list(makers)[6:], 2)
            name = draw.choice(list(makers))
            given = start | {name: makers[name]()}
            count = positional if draw.random() < 0.9 else draw.randrange(9)
            args = [given.pop(name) for name in wide.arg_names[:count]]
            kwargs = {k: v for k, v in given.items() if k not in left_out or draw.random() < 0.05}
            if i % 50 < 2:
                use_device(1 - i % 50)
            assert function[(1,)](*args, **kwargs) == tritons_key(args, kwargs), (args, kwargs)
    finally:
        use_device(0)
    assert 500 < len(learnt) < calls / 4


@pytest.mark.parametrize("value", [[1], {"a": 1}, 1 << 70, object()])
def test_a_constant_that_cannot_be_told_apart_is_handed_over(monkeypatch, value):
    monkeypatch.setattr(_launcher.Launcher, "hand_over", lambda self, why, *rest: why)
    assert cached(wide)[(1,)](0, 0, 0, 0, 0.0, value) == "a constant of an unknown type"
