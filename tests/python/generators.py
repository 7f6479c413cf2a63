"""Python functions as generators, through ctypes, for tests/scripts/test_generators.sh."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p

hk = ctypes.CDLL(sys.argv[1])
target = c_void_p()
assert hk.hk_target_open(None, b"host", byref(target)) == 0

Generator = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_void_p, c_void_p, c_void_p)


class Source(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("from_text_to_compiler", c_void_p * 11),
        ("key", c_char_p),
        ("key_size", c_size_t),
        ("generate", Generator),
        ("user_and_release", c_void_p * 2),
        ("generator_version", c_char_p),
    ]


class Entry(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("params", c_void_p), ("count", c_size_t), ("more", c_void_p)]


def define(generate, version=None):
    """The kernel `k`, with inferred parameters. The result keeps the callback alive."""
    definition = c_void_p()
    definition.callback = Generator(
        lambda *args: hk.hk_output_code(c_void_p(args[3]), 0, generate(), c_size_t(0))
    )
    source = Source(ctypes.sizeof(Source), key=b"key", key_size=3, generator_version=version)
    source.generate = definition.callback
    entry = Entry(b"k", count=c_size_t(-1))
    assert hk.hk_def_create(byref(source), byref(entry), c_size_t(1), byref(definition)) == 0
    return definition
