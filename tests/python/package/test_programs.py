"""Programs, and the calls that concern the whole cache."""

import ast
import copy
import json
import os
import pickle
import pty
import subprocess
import sys
from array import array
from pathlib import Path

import hkcache as hk
import pytest
from support import SAXPY, finish, refuses, run, start


def value_of(kernel):
    out = array("i", [0])
    kernel(out)
    return out[0]


def test_options_and_headers():
    source = '#include "a/b.h"\nvoid k(int *out) { *out = N * M; }'
    headers = {"a/b.h": "#define M 3"}
    assert value_of(hk.Program(source, options=["-DN=2"], headers=headers).k) == 6
    assert value_of(hk.Program(source, options="-O1 '-DN=(2 + 2)'", headers=headers)["k"]) == 12


def test_kernels_share_one_compile_and_their_variables():
    before = hk.stats()["compiles"]
    program = hk.Program(
        "int total[2]; const int fixed = 1;\n"
        "void add(int n) { total[1] += n; }\nvoid get(int *out) { *out = total[1]; }"
    )
    assert program.add is program["add"]
    total = program.add.variable("total")
    total.write(array("i", [40]), offset=4)
    program.add(2)
    assert value_of(program.get) == 42
    assert array("i", total.read()) == array("i", [0, 42])
    assert program.kernels() == ["add", "get"]
    assert hk.stats()["compiles"] == before + 1
    with refuses(ValueError, "'total' has 8 bytes"):
        total.write(bytes(9))
    with refuses(ValueError, "const"):
        program.add.variable("fixed").write(bytes(4))


def test_queries():
    kernel = hk.Program("#warning take care\n" + SAXPY).saxpy
    assert [p.type for p in kernel.signature()] == ["int", "float", "const float *", "float *"]
    assert "take care" in kernel.log()
    assert kernel.info().max_block == 1
    assert hk.Target("host").backend == "host"


def test_failures_have_their_classes_and_pickle():
    failures = [
        (hk.CompileError, "oops", lambda: hk.Program("void k(void) { oops; }").k()),
        (hk.SignatureError, "saxpy", lambda: hk.Program(SAXPY).missing()),
        (hk.FileError, "nowhere.c", lambda: hk.Program(path="nowhere.c")),
        (hk.InvalidError, "abacus", lambda: hk.Target("abacus")),
    ]
    for kind, word, fail in failures:
        with refuses(kind, word) as caught:
            fail()
        again = pickle.loads(pickle.dumps(caught.value))
        assert (type(again), str(again)) == (kind, str(caught.value))
        assert isinstance(again, hk.Error)


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (TypeError, lambda: hk.Program()),
        (TypeError, lambda: hk.Program(Path("k.c"))),
        (ValueError, lambda: hk.Program("a\0b")),
        (TypeError, lambda: hk.Program(SAXPY, options=[1])),
        (TypeError, lambda: hk.Program(SAXPY, target=0)),
        (TypeError, lambda: hk.Program(SAXPY)[0]),
        (TypeError, lambda: list(hk.Program(SAXPY))),
        (AttributeError, lambda: hk.Program(SAXPY)._repr_html_),
        (TypeError, lambda: hk.Program(SAXPY).k[4]),
        (TypeError, lambda: hk.Program(SAXPY).k[4.0, 1]),
        (ValueError, lambda: hk.Program(SAXPY).k[-1, 1]),
        (ValueError, lambda: hk.Program(SAXPY).k[1, 0]),
        (ValueError, lambda: hk.Program(SAXPY).k[(1, 1, 1, 1), 1]),
        (OverflowError, lambda: hk.Program(SAXPY).k[1 << 32, 1]),
        (TypeError, lambda: hk.warmup([hk.Program(SAXPY)])),
        (TypeError, lambda: hk.Launch()),
    ],
)
def test_misuse(error, make):
    with pytest.raises(error):
        make()


def test_programs_kernels_and_launches_pickle():
    Path("k.c").write_text("void k(int *out) { *out = N; }")
    program = hk.Program(path="k.c", options=["-DN=5"], target=hk.Target("host"))
    assert value_of(program.k) == 5
    os.chdir("/")
    assert value_of(pickle.loads(pickle.dumps(program)).k) == 5
    assert value_of(pickle.loads(pickle.dumps(program.k))) == 5
    assert value_of(pickle.loads(pickle.dumps(program.k[1, 1]))) == 5
    assert value_of(copy.deepcopy(program).k) == 5


def test_refresh_runs_the_new_code_under_the_new_rules():
    run(
        """
        import array, pathlib
        file, out = pathlib.Path("k.c"), array.array("i", [0])
        file.write_text("void k(const char *in, int *out) { *out = 1; }")
        program = hk.Program(path=file)
        program.k(b"x", out)
        file.write_text("void k(char *in, int *out) { *in = *out = 22; }")
        hk.refresh()
        try:
            program.k(b"x", out)
        except ValueError as error:
            assert "read-only" in str(error) and out[0] == 1
        program.k(bytearray(1), out)
        assert out[0] == 22

        file.write_text("void k(double x) {}")
        try:
            hk.refresh()
        except hk.SignatureError:
            out[0] = 0
        program.k(bytearray(1), out)
        assert out[0] == 22
        """
    )


def test_freeze_and_trim():
    known = hk.Program("void k(int *out) { *out = 61; }").k
    assert value_of(known) == 61
    hk.freeze()
    try:
        assert hk.trim() > 0
        assert value_of(known) == 61
        with refuses(hk.FrozenError, "'k'"):
            value_of(hk.Program("void k(int *out) { *out = 62; }").k)
    finally:
        hk.thaw()
    assert value_of(hk.Program("void k(int *out) { *out = 62; }").k) == 62


def test_warmup_compiles_ahead_and_raises_a_failure(capfd):
    kernels = [hk.Program(f"void k(int *out) {{ *out = {70 + i}; }}").k for i in range(3)]
    hk.warmup(kernels)
    compiles = hk.stats()["compiles"]
    assert [value_of(kernel) for kernel in kernels] == [70, 71, 72]
    assert hk.stats()["compiles"] == compiles
    assert capfd.readouterr().err == ""
    with refuses(hk.CompileError, "oops"):
        hk.warmup([kernels[0], hk.Program("oops x;").k])
    hk.warmup([], progress=True)
    with refuses(TypeError, "a list of kernels", "not Kernel"):
        hk.warmup(kernels[0])


def test_a_tilde_in_a_setting_is_the_home_directory():
    script = """
        hk.configure(dir="~/a~b", miss_log="~/log")
        hk.Program("void k(void) {}").k()
        hk.bundle("k.hkb")
        """
    os.mkdir("home")
    environment = os.environ | {"HOME": os.path.abspath("home")}
    run(script, env=environment)
    assert list(Path("home/a~b").glob("*/*.hk")) and Path("home/log").read_text()
    assert not Path("~").exists()
    os.rename("k.hkb", "home/k.hkb")
    script = """
        hk.configure(dir=None, bundle="~/k.hkb:~/k.hkb")
        hk.Program("void k(void) {}").k()
        assert hk.stats()["bundle_hits"] == 1
        """
    run(script, env=environment)


def test_a_profile_counts_the_wait_for_a_compile_as_compiling():
    script = "import hkcache as hk\nfor i in range(4): hk.Program('void k(void) {}' + ' ' * i).k()"
    command = [sys.executable, "-m", "hkcache", "profile", "--json", "--", sys.executable, "-c"]
    environment = os.environ | {"HKCACHE_DIR": os.path.abspath("empty")}
    report = json.loads(subprocess.check_output([*command, script], env=environment))
    (main,) = (thread for thread in report["threads"] if thread["launches"])
    assert report["totals"]["compiles"] == 4
    assert main["compiling_ns"] >= 0.9 * sum(miss["total_ns"] for miss in report["misses"])


def test_warmup_draws_a_bar_on_a_terminal():
    ours, theirs = pty.openpty()
    finish(start("hk.warmup([hk.Program(SAXPY).saxpy])", stderr=theirs))
    assert b"###] 1 of 1 kernels" in os.read(ours, 65536)


JOB = """
import sys
hk.configure(**eval(sys.argv[1]))
hk.Program(SAXPY).saxpy(0, 0, None, None)
print(*(hk.stats()[name] for name in ("compiles", "disk_hits", "bundle_hits")))
if sys.argv[2:]:
    hk.bundle(sys.argv[2])
"""


def test_kernels_are_kept_on_disk_by_default_and_travel_in_a_bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    assert run(JOB, "{}") == "1 0 0\n"
    assert run(JOB, "{}", "app.hkb") == "0 1 0\n"
    assert run(JOB, "dict(dir=None, bundle='app.hkb')") == "0 1 1\n"
    monkeypatch.setenv("HKCACHE_DIR", "")
    assert run(JOB, "{}") == "1 0 0\n"


def test_a_user_with_no_home_can_launch(monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", "/dev/null/nowhere")
    assert run(JOB, "{}") == "1 0 0\n"


def test_configure_refuses_unknown_names_and_a_cache_in_use():
    assert "'colour'" in run(JOB, "dict(colour=1)", status=1)
    hk.stats()
    with refuses(hk.InvalidError, "in use already"):
        hk.configure(threads=1)


def test_no_framework_is_imported():
    loaded = run(
        """
        import sys
        hk.Program(SAXPY).saxpy(1, 1, *[memoryview(bytearray(4)).cast("f")] * 2)
        print(*sys.modules)
        """
    )
    assert not {"numpy", "torch", "cupy", "numba", "pyopencl"} & set(loaded.split())


def test_the_stubs_and_docstrings_cover_the_module():
    def names(body):
        found = {
            getattr(node, "name", None) or getattr(getattr(node, "target", 0), "id", "_")
            for node in body
        }
        return {name for name in found if not name.startswith("_")}

    def public(thing):
        return {name for name in vars(thing) if not name.startswith("_")}

    stub = ast.parse(Path(hk.__file__).with_name("_core.pyi").read_text()).body
    assert names(stub) == public(hk._core)
    for node in stub:
        if isinstance(node, ast.ClassDef):
            assert names(node.body) == public(getattr(hk._core, node.name))
    for name in set(hk.__all__) - {"__version__"}:
        assert getattr(hk, name).__doc__, name


def test_pip_s_nvrtc_is_used_unless_it_lacks_headers_that_a_toolkit_has(tmp_path, monkeypatch):
    from hkcache._settings import in_force

    def install(name):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
        return in_force().get("nvrtc")

    monkeypatch.setattr("sys.path", ["site"])
    monkeypatch.setenv("CUDA_HOME", "toolkit")
    assert install("toolkit/lib64/libnvrtc.so.12") is None
    assert install("site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12") == "toolkit"
    assert install("site/nvidia/cuda_cccl/include/nv/target") == "site"
    monkeypatch.setenv("HKCACHE_NVRTC", "mine")
    assert "nvrtc" not in in_force()
