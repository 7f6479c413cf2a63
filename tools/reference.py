#!/usr/bin/env python3
"""Makes docs/reference.md from the public C headers and their comments.

Usage: tools/reference.py check|write    from the checkout's root

A header's first comment introduces it, and a comment that opens with `---- Title ----` starts a
section. Any other comment describes the declarations between it and the next comment or blank line.
Indented lines of a comment are shown as they are. A name that ends in `_` is private.
"""

import difflib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

PAGE = Path("docs/reference.md")
HEADERS = Path("include/hkcache")
# The headers that are not named here follow these.
FIRST = "hk typed param program memory cuda opencl query batch warmup tree observe version".split()
INTRODUCTION = """\
<!-- `make reference` writes this page from the comments in include/hkcache. Edit those. -->
# C reference

This page lists every public function, type and macro of the C headers. [C++](cpp.md) and
[Python](python.md) have pages of their own.
"""

CPP_ONLY = re.compile(r'^extern "C\+\+" \{$.*?^\} // namespace \w+$', re.M | re.S)
TOKEN = re.compile(
    r"""^(?: /\*(?P<comment>.*?)\*/
           | \#define\ (?P<macro>(?:\\\n|[^\n])*)
           | (?P<inline>static\ inline\ [^{]*)\ \{$.*?^\}
           | (?P<type>typedef\ [^;{]*(?:\{.*?^\}\ \w+)?;)
           | HK_(?:BENCH_)?API\ (?P<function>[^;]*;)
           | [^\n]* )""",
    re.M | re.S | re.X,
)
PRIVATE = re.compile(r"\w+_|HKCACHE_\w+_H|HK_(BENCH_)?API|HK_EACH_\d+|HK_NONE_0")
# What is set as code in a comment: `code`, "a string", <a/header.h>, or a C name.
CODE = re.compile(r'`([^`]+)`|("[^"]*"|<[\w/.]+>|\b\w+_\w+\b|\bCU[a-z]\w+|\bcl[A-Z]\w+)')


@dataclass
class Item:
    """A comment and its declarations, by name. Only an introduction or a section has none."""

    comment: str
    declarations: dict[str, str] = field(default_factory=dict)


def declaration(token: re.Match[str]) -> tuple[str, str]:
    """Returns the name, and the text to show. A macro shows its text only if that is a constant."""
    if text := token["macro"]:
        name = re.split(r"\W", text)[0]
        if not re.match(r"\w+ +[\w().-]+( +/\*.*)?$", text):
            text = re.split(r"(?<=\)) |(?<=\w) ", text)[0]
        return name, f"#define {text}"
    if text := token["type"]:
        return re.findall(r"(\w+)(?:\([^{}]*\))?;\Z", text)[0], text
    text = token["function"] or re.sub(r"__attribute__\(\(.*?\)\)\s", "", token["inline"]) + ";"
    text = re.sub(r"\n +", "\n" + " " * (text.index("(") + 1), text)
    return re.findall(r"(\w+)\(", text)[0], text


def read_items(header: Path) -> list[Item]:
    items: list[Item] = []
    seen: set[str] = set()
    current = None
    for token in TOKEN.finditer(CPP_ONLY.sub("", header.read_text())):
        if token["comment"]:
            current = Item(re.sub(r"\n \* ?", "\n", token["comment"]).strip())
            items.append(current)
        elif not token.lastgroup:
            current = None
        else:
            name, text = declaration(token)
            if PRIVATE.fullmatch(name) or name in seen:
                continue
            if not current:
                sys.exit(f"{header}: {name} has no comment; write one on the line above it")
            seen.add(name)
            current.declarations[name] = text
    if not seen:
        return []
    return items[:1] + [i for i in items[1:] if i.declarations or i.comment.startswith("----")]


def anchors(headers: dict[str, list[Item]]) -> dict[str, str]:
    """Returns the anchor of each heading. GitHub numbers those that differ only in case."""
    found = {f"<hkcache/{name}>": name.replace(".", "") for name in headers}
    for item in (item for items in headers.values() for item in items):
        if len(item.declarations) == 1:
            (name,) = item.declarations
            found[name] = name.lower() + ("-1" if name.lower() in found.values() else "")
    return found


def paragraphs(comment: str, links: dict[str, str]) -> Iterator[str]:
    def mark(code: re.Match[str]) -> str:
        text = code[1] or code[2]
        return f"[`{text}`](#{links[text]})" if text in links else f"`{text}`"

    for part in filter(None, re.split(r"((?:^  .*\n*)+)", comment, flags=re.M)):
        if part.startswith("  "):
            yield "```text\n" + re.sub(r"(?m)^  ", "", part).rstrip() + "\n```"
        elif part.strip():
            yield CODE.sub(mark, re.sub(r"(?<!\n)\n(?!\n)", " ", part.strip()))


def render(item: Item, links: dict[str, str]) -> Iterator[str]:
    code = "```c\n" + "\n".join(item.declarations.values()) + "\n```"
    if section := re.match(r"---- (.*) ----\n*", item.comment):
        yield f"### {section[1]}"
        yield from paragraphs(item.comment[section.end() :], links)
    elif len(item.declarations) == 1:
        yield f"#### `{next(iter(item.declarations))}`"
        yield code
        yield from paragraphs(item.comment, links)
    else:
        yield from paragraphs(item.comment, links)
        if item.declarations:
            yield code


def make_page() -> str:
    paths = [HEADERS / f"{name}.h" for name in FIRST]
    paths += sorted(set(HEADERS.glob("*.h")) - set(paths))
    headers = {path.name: items for path in paths if (items := read_items(path))}
    links = anchors(headers)
    table = "| header | what it is for |\n| --- | --- |"
    parts: list[str] = []
    for name, items in headers.items():
        summary = re.split(r"(?<=\.)\s", items[0].comment)[0].replace("\n", " ")
        table += f"\n| [`{name}`](#{links[f'<hkcache/{name}>']}) | {summary} |"
        parts += [f"## `{name}`", *(part for item in items for part in render(item, links))]
    return "\n\n".join([INTRODUCTION.rstrip(), table, *parts]) + "\n"


def main() -> None:
    if sys.argv[1:] not in (["check"], ["write"]):
        sys.exit(__doc__)
    page = make_page()
    if sys.argv[1] == "write":
        PAGE.write_text(page)
    elif page != (old := PAGE.read_text()):
        lines = old.splitlines(True), page.splitlines(True)
        sys.stdout.writelines(difflib.unified_diff(*lines, str(PAGE), "the headers", n=1))
        sys.exit(f"{PAGE} differs from the headers. Run `make reference`, and commit the page.")


if __name__ == "__main__":
    main()
