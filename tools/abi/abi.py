#!/usr/bin/env python3
"""Derives the lists in this folder from the public headers, and checks or rewrites them.

Usage: tools/abi/abi.py check|write    from the checkout's root; CC names the compiler

Nothing that is compiled is run, so CC may be a cross compiler.
"""

import difflib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

LISTS = Path("tools/abi")
HEADERS = Path("include/hkcache")
LIBRARIES = {"libhkcache": "HKCACHE", "libhkcache-bench": "HKCACHE_BENCH"}
# Their text differs between compilers or releases, or they only serve other macros.
UNLISTED_MACROS = re.compile(r"HK_(API|BENCH_API|VERSION_[A-Z]{5,}|EACH_\d+|NONE_0)|\w+_")
ATTRIBUTE = r"__attribute__ ?\(\((?:[^()]|\([^()]*\))*\)\) ?"


def compile_headers(flags: list[str], code: str = "") -> str:
    includes = "".join(f"#include <hkcache/{h.name}>\n" for h in sorted(HEADERS.glob("*.h")))
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [*compiler, "-std=c11", "-Iinclude", *flags, "-o", "-", "-x", "c", "-"]
    done = subprocess.run(
        command, input=includes + code, text=True, stdout=subprocess.PIPE, check=False
    )
    if done.returncode:
        sys.exit("abi.py: the public headers do not compile")
    return done.stdout


def read_headers() -> tuple[list[str], dict[str, tuple[str, str]]]:
    """The declarations at file scope, and each macro's parameters and text."""
    text, macros, is_ours = "", {}, False
    for line in compile_headers(["-E", "-dD"]).splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            is_ours = Path(marker[1]).parent == HEADERS
        elif is_ours and (macro := re.match(r"#define (HK_\w+)(\(.*?\))? ?(.*)", line)):
            macros[macro[1]] = ((macro[2] or "").replace(" ", ""), macro[3])
        elif is_ours and not line.startswith("#"):
            text += line + " "

    declarations, current, depth = [], "", 0
    for character in re.sub(ATTRIBUTE, "", " ".join(text.split())):
        current += character
        depth += (character == "{") - (character == "}")
        is_inline = current.lstrip().startswith("static ")
        if depth == 0 and character == ("}" if is_inline else ";"):
            if not is_inline:
                declarations.append(current.strip(" ;"))
            current = ""
    return declarations, macros


def without_parameter_names(declaration: str) -> str:
    declaration = declaration.replace("( ", "(")
    return re.sub(r"(?: |(?<=\*))\w+(?=,|\)$)", "", declaration)


def members(body: str) -> list[tuple[str, str]]:
    """The name and the declaration of each member."""
    found = []
    for line in filter(None, map(str.strip, body.split(";"))):
        if pointer := re.search(r"\(\*(\w+)\)", line):
            found.append((pointer[1], without_parameter_names(line)))
            continue
        parts = re.fullmatch(r"([\w *]+?)(\w+(?:\[\w+\])*(?:, \w+(?:\[\w+\])*)*)", line)
        if not parts:
            sys.exit(f"abi.py: cannot read the member `{line}`")
        found += [(name.split("[")[0], parts[1] + name) for name in parts[2].split(", ")]
    return found


def describe(declaration: str) -> list[str]:
    """Lines for the list. `expression` stands for a number that the compiler has to supply."""
    if compound := re.fullmatch(r"typedef (struct|enum) \w+ \{([^{}]*)\} (\w+)", declaration):
        kind, body, name = compound.groups()
        lines = [f"{kind} {name}: size `sizeof({name})`, alignment `_Alignof({name})`"]
        if kind == "enum":
            return lines + [f"  {item} = `{item}`" for item in re.findall(r"(?:^|,) (\w+)", body)]
        return lines + [
            f"  {text}: offset `offsetof({name}, {member})`, size `sizeof((({name} *)0)->{member})`"
            for member, text in members(body)
        ]
    if re.fullmatch(r"struct \w+", declaration):
        return []
    if re.fullmatch(r"typedef [\w *]+|[\w *]+\(.*\)", declaration):
        return [without_parameter_names(declaration)]
    sys.exit(f"abi.py: cannot read the declaration `{declaration}`")


def evaluate(text: str) -> str:
    """Has the compiler write the number for each `expression` into its assembly output."""
    expressions = re.findall(r"`(.*?)`", text)
    code = "".join(f'__asm__("\\n// is %0" : : "i"((long long)({e})));\n' for e in expressions)
    assembly = compile_headers(["-S"], f"void numbers(void) {{\n{code}}}\n")
    numbers = re.findall(r" is [$#]?(-?\d+)$", assembly, re.MULTILINE)
    if len(numbers) != len(expressions):
        sys.exit("abi.py: cannot read this compiler's assembly output")
    return re.sub(r"`.*?`", lambda _: numbers.pop(0), text)


def interface(declarations: list[str], macros: dict[str, tuple[str, str]]) -> str:
    # Sorted, so that moving a declaration changes nothing.
    blocks = sorted({"\n".join(describe(d)) for d in declarations} - {""})
    blocks.sort(key=lambda block: not block.startswith(("enum ", "struct ", "typedef ")))
    for name, (parameters, text) in sorted(macros.items()):
        if not UNLISTED_MACROS.fullmatch(name):
            # The library has to agree with what these two compute. The others expand to code.
            is_value = not parameters or name in ("HK_POINTEE", "HK_VERSION_OF")
            blocks.append(f"#define {name}{parameters} {text if is_value else ''}".rstrip())
    title = "The public interface, the same on x86-64 and aarch64. `make abi` writes this file.\n\n"
    return title + evaluate("\n".join(blocks)) + "\n"


def version_script(old: str, functions: set[str], current_node: str) -> str:
    """A function stays in the node of the release that brought it."""
    nodes = {
        node: set(re.findall(r"(hk_\w+);", body)) & functions
        for node, body in re.findall(r"^(\S+) \{(.*?)\}", old, re.MULTILINE | re.DOTALL)
    }
    if added := functions.difference(*nodes.values()):
        nodes.setdefault(current_node, set()).update(added)
    text, parent = "/* All that the library exports. `make abi` writes this file. */\n", ""
    for node, names in nodes.items():
        text += f"{node} {{\nglobal:\n" + "".join(f"  {name};\n" for name in sorted(names))
        text += f"}} {parent};\n" if parent else "local:\n  *;\n};\n"
        parent = node
    return text


def read(path: Path) -> str:
    return path.read_text() if path.exists() else ""


def derive_lists() -> dict[Path, str]:
    declarations, macros = read_headers()
    lists = {LISTS / "interface.txt": interface(declarations, macros)}
    functions = {
        match[1] for d in declarations if (match := re.match(r"(?!typedef)[\w *]+?(\w+)\(", d))
    }
    of_bench = {name for name in functions if name.startswith("hk_bench_")}
    release = f"{macros['HK_VERSION_MAJOR'][1]}.{macros['HK_VERSION_MINOR'][1]}"
    for library, prefix in LIBRARIES.items():
        path = LISTS / f"{library}.map"
        own = of_bench if library.endswith("-bench") else functions - of_bench
        lists[path] = version_script(read(path), own, f"{prefix}_{release}")
    return lists


def main() -> None:
    if sys.argv[1:] not in (["check"], ["write"]):
        sys.exit(__doc__)
    changed = {path: text for path, text in derive_lists().items() if text != read(path)}
    for path, text in changed.items():
        old, new = read(path).splitlines(True), text.splitlines(True)
        sys.stdout.writelines(difflib.unified_diff(old, new, str(path), "the headers", n=1))
        if sys.argv[1] == "write":
            path.write_text(text)
    if changed and sys.argv[1] == "check":
        sys.exit(
            "The headers differ from the lists. `make abi` accepts that; "
            "a line that goes or changes breaks programs that are already built."
        )


if __name__ == "__main__":
    main()
