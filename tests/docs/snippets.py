"""Builds and runs the code in the manual; docs/internals/contributing.md gives the rules.

Usage: snippets.py BUILD ROOT    from the repository's root; ROOT holds README.md and docs/.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from pages import REFERENCE, Block, blocks, pages

BUILD, ROOT = (Path(argument).resolve() for argument in sys.argv[1:])
FLAGS = shlex.split((BUILD / "flags").read_text().split("|")[0])
SANITIZER = [flag for flag in FLAGS if flag.startswith("-fsanitize=")]
STRICT = ["-Wall", "-Wextra", "-Werror", f"-I{Path('include').resolve()}", *SANITIZER]
COMPILERS = {
    "c": [FLAGS[0], "-std=c11", *STRICT],
    "cpp": [os.environ.get("CXX", "c++"), "-std=c++17", *STRICT],
}
SUFFIXES = {"c": "c", "cpp": "cpp", "python": "py"}

# Redefines the pages' commands as shell functions, which do not affect the library's own `cc`.
PRELUDE = f"""
cc() {{ command {shlex.join(COMPILERS["c"])} "$@"; }}
c++() {{ command {shlex.join(COMPILERS["cpp"])} "$@"; }}
pkg-config() {{ local word; for word; do [[ $word == -* ]] || echo "-l$word"; done; }}
python3() {{ {shlex.quote(sys.executable)} "$@"; }}
"""


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def require_backend(name: str) -> None:
    if f"-DHK_WITH_{name}=1" not in FLAGS:
        raise Skipped(f"built without {name}")


def compile_fragment(block: Block) -> None:
    """Paragraphs that can stand only at file scope go there, and the others into a function."""
    outside, inside, line = "", "", block.line
    for paragraph in re.split(r"\n\n(?=\S)", block.text):
        placed = f'#line {line} "{block.page}"\n{paragraph}\n'
        if re.match(r"#|static |HK_KERNEL|HK_SIGNATURE|\w+ [\w *]+\([^;=]*\) \{", paragraph):
            outside += placed
        else:
            inside += placed
        line += paragraph.count("\n") + 2

    command = [*COMPILERS[block.language], "-Wno-unused", "-include", "tests/docs/context.h"]
    if re.search(r"\b(CU[a-z]|cu[A-Z])", block.text):
        require_backend("CUDA")
        command.append("-DFRAGMENT_USES_CUDA")
        command += [f"-isystem{path}" for flag, path in zip(FLAGS, FLAGS[1:]) if flag == "-isystem"]
    if re.search(r"\bcl[_A-Z]", block.text):
        require_backend("OPENCL")
        command.append("-DFRAGMENT_USES_OPENCL")
    if re.search(r"HK_\w+\(saxpy,", block.text):
        command.append("-DFRAGMENT_DEFINES_SAXPY")
    command += ["-fsyntax-only", "-x", block.language.replace("cpp", "c++"), "-"]
    text = f"{outside}void fragment(void) {{\n{inside}}}\n"
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    if done.returncode:
        raise Failed(done.stderr)


def run(command: str, folder: Path, libraries: list[Path]) -> str:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("HKCACHE_", "XDG_"))}
    environment["HOME"] = str(folder)
    for name, first in [
        ("PATH", [BUILD / "bin"]),
        ("LIBRARY_PATH", [BUILD / "lib"]),
        ("LD_LIBRARY_PATH", [BUILD / "lib", *libraries]),
    ]:
        environment[name] = ":".join(map(str, filter(None, [*first, os.environ.get(name)])))
    done = subprocess.run(
        ["bash", "-c", PRELUDE + command],
        cwd=folder,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        raise Failed(f"$ {command}\n{done.stdout}exit status {done.returncode}")
    return done.stdout


def replay(program: Block, console: str, folder: Path) -> None:
    """Runs a console block's commands, and compares what they print with what it shows."""
    if program.language == "python" and SANITIZER:
        raise Skipped("a sanitizer must be in the process from its start")
    if re.search(r"\bopencl\b", console):
        require_backend("OPENCL")
        if not any(Path("/etc/OpenCL/vendors").glob("*.icd")):
            raise Skipped("no OpenCL driver")
    lacks_gpu = '"cuda' in program.text and not os.environ.get("HK_TEST_GPU")
    double = BUILD / "tests/double"
    if lacks_gpu and not (double / "libcuda.so.1").exists():
        run(build_command(program), folder, [])
        raise Skipped("needs a GPU; only compiled")

    steps = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", console)
    if not steps:
        raise Failed("no line begins with '$ '")
    for command, shown in steps:
        printed = run(command, folder, [double] if lacks_gpu else [])
        pattern = ".*".join(map(re.escape, shown.split("...")))
        if not lacks_gpu and not re.fullmatch(pattern, printed):
            raise Failed(f"$ {command}\nprints:\n{printed}but the page shows:\n{shown}")
    if lacks_gpu:
        raise Skipped("needs a GPU; ran on the driver's double, which computes nothing")


def build_command(program: Block) -> str:
    compiler = "cc" if program.language == "c" else "c++"
    return f"{compiler} *.{SUFFIXES[program.language]} -lhkcache -lhkcache-bench -o program"


def save(program: Block, console: str, folder: Path) -> None:
    suffix = SUFFIXES[program.language]
    named = re.search(rf"\w+\.{suffix}\b", console)
    text = program.text
    if program.language != "python":
        text = f'#line {program.line} "{program.page}"\n{text}'
    (folder / (named[0] if named else f"program.{suffix}")).write_text(text)


def is_program(block: Block) -> bool:
    return block.language == "python" or (block.language in COMPILERS and " main(" in block.text)


def sessions_after(rest: list[Block]) -> list[Block]:
    end = next((i for i, block in enumerate(rest) if is_program(block)), len(rest))
    return [block for block in rest[:end] if block.language == "console"]


def report(block: Block, program: Block | None = None, folder: Path = Path()) -> bool:
    """Tests a fragment, or a program with its console block, and says so in cmocka's words."""
    label = f"{'program' if program else 'fragment'} at {block.page}:{block.line}"
    try:
        if program:
            replay(program, block.text, folder)
        else:
            compile_fragment(block)
    except Skipped as reason:
        print(f"[  SKIPPED ] {label}: {reason}")
    except Failed as reason:
        print(f"{reason}\n[  FAILED  ] {label}")
        return False
    else:
        print(f"[       OK ] {label}")
    return True


def test_program(program: Block, consoles: list[Block]) -> bool:
    if not consoles:  # The page shows no output, so the program need only succeed.
        start = f"{build_command(program)} && ./program"
        if program.language == "python":
            start = "python3 program.py"
        consoles = [Block(program.page, program.line, "console", f"$ {start} >/dev/null\n")]
    with tempfile.TemporaryDirectory() as folder:
        save(program, consoles[0].text, Path(folder))
        return all([report(console, program, Path(folder)) for console in consoles])


def main() -> int:
    passed = True
    for page in pages(ROOT):
        if page == ROOT / REFERENCE:  # Its blocks are copies of the headers' declarations.
            continue
        found = blocks(ROOT, page)
        for i, block in enumerate(found):
            if is_program(block):
                passed &= test_program(block, sessions_after(found[i + 1 :]))
            elif block.language in COMPILERS:
                passed &= report(block)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
