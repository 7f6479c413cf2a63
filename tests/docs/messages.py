"""Prints the messages that a page quotes but the source does not have.

Usage: messages.py PAGE    from the repository's root.

A page quotes a message as **`fixed text … more fixed text`**, with … for the parts that vary.
All its fixed parts must occur, in that order, in one string of the source.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

FOLDERS = ["src", "include", "tools/hkcache"]
LITERAL = r'"((?:[^"\\\n]|\\.)*)"'
# Comments and characters are matched too, so that a quote inside one does not begin a string.
C_TOKEN = re.compile(rf"/\*.*?\*/|//[^\n]*|'(?:[^'\\\n]|\\.)+'|((?:{LITERAL}[\s\\]*)+)", re.S)


def c_strings(text: str) -> Iterator[str]:
    for token in C_TOKEN.finditer(text):
        if token[1]:
            joined = "".join(re.findall(LITERAL, token[1]))
            yield re.sub(r"""\\(["'\\])""", r"\1", joined)


def python_strings(text: str) -> Iterator[str]:
    nodes = list(ast.walk(ast.parse(text)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(p.value if isinstance(p, ast.Constant) else "{}" for p in node.values)
        elif isinstance(node, ast.Constant) and node not in docstrings:
            yield str(node.value)


def source_strings() -> Iterator[str]:
    for folder in FOLDERS:
        for path in Path(folder).rglob("*"):
            if path.suffix in (".c", ".h", ".hpp"):
                yield from c_strings(path.read_text(encoding="utf-8"))
            elif path.suffix == ".py":
                yield from python_strings(path.read_text(encoding="utf-8"))


def occurs(message: str, strings: list[str]) -> bool:
    parts = [part for part in message.split("…") if part]
    pattern = re.compile(".*".join(map(re.escape, parts)), re.S)
    return bool(parts) and any(map(pattern.search, strings))


def main(page: Path) -> int:
    text = " ".join(page.read_text(encoding="utf-8").split())
    messages = re.findall(r"\*\*`([^`]+)`\*\*", text)
    strings = list(source_strings())
    faults = [f"the source lacks: {each}" for each in messages if not occurs(each, strings)]
    if not messages:
        faults.append(f"{page} quotes no message")
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
