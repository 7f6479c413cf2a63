"""Prints where the manual, the man pages and the completion disagree with the product.

Usage: audit.py BUILD ROOT    from the repository's root; ROOT holds the files under test.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from pages import REFERENCE, anchors, links, pages, prose

BUILD, ROOT = (Path(argument).resolve() for argument in sys.argv[1:])
MANUAL = "\n".join(page.read_text() for page in pages(ROOT))


def output(*command: str | Path) -> str:
    return subprocess.run(command, text=True, stdout=subprocess.PIPE, check=True).stdout


def find(pattern: str, text: str) -> list[str]:
    """Returns the distinct matches. Finding none fails, since the pattern must be out of date."""
    found = re.findall(pattern, text, re.M)
    assert found, f"nothing matches {pattern}"
    return sorted(set(found))


def man(section: int) -> str:
    text = (ROOT / f"docs/man/hkcache.{section}").read_text()
    return re.sub(r"\\f[BIRP]|\\[%&]", "", text).replace(r"\-", "-")


def absent(names: list[str], text: str, where: str) -> Iterator[str]:
    words = set(re.findall(r"[\w-]+", text))
    return (f"{where} lacks {name}" for name in names if name not in words)


def broken_links() -> Iterator[str]:
    for page in pages(ROOT):
        for link in links(prose(page)):
            if re.match(r"[a-z]+:", link):
                continue
            path, _, anchor = link.partition("#")
            goal = page.parent / path if path else page
            if not goal.exists() or (anchor and anchor not in anchors(goal)):
                yield f"{page.relative_to(ROOT)} has a broken link to {link}"


def unlisted_pages() -> Iterator[str]:
    listed = links("\n".join(find(r"^\|.*", prose(ROOT / "README.md"))))
    for page in pages(ROOT)[1:]:
        if str(page.relative_to(ROOT)) not in listed:
            yield f"the README's table lacks {page.relative_to(ROOT)}"


def library_gaps() -> Iterator[str]:
    settings = find(r"^ +SETTING\((\w+),", Path("src/base/settings.c").read_text())
    counters = find(r"HK_STAT_(\w+) =", Path("include/hkcache/hk.h").read_text())
    tables = "".join((ROOT / "docs" / name).read_text() for name in ["settings.md", "clusters.md"])
    yield from absent(settings + counters, " ".join(find(r"^\| (`.*?) \|", tables)), "settings.md")
    tags = " ".join(find(r"^\.T[PQ]\n(.*)", man(3)))
    yield from absent(settings + [f"HK_STAT_{name}" for name in counters], tags, "hkcache(3)")

    libraries = [BUILD / "lib/libhkcache.so", BUILD / "lib/libhkcache-bench.so"]
    exported = find(r" [TiW] (hk_\w+)", output("nm", "-D", "--defined-only", *libraries))
    prototypes = find(r"^\w[\w *]*\b(hk_\w+)\(.*[,;]$", (ROOT / REFERENCE).read_text())
    yield from absent(exported, " ".join(prototypes), "reference.md")
    # Each hk_ffi_NAME mirrors hk_NAME, so the man page need only describe the latter.
    functions = sorted({name.replace("hk_ffi_", "hk_") for name in exported})
    yield from absent(functions, tags, "hkcache(3)")

    example = find(r"(?s)^\.SH EXAMPLES\n.*?^\.EX\n(.*?)^\.EE", man(3))[0].replace(r"\e", "\\")
    if example != Path("examples/first.c").read_text():
        yield "the example in hkcache(3) is not examples/first.c"


def invented_names() -> Iterator[str]:
    pattern = r"\b(hk|HK)_[A-Za-z0-9_]*"
    folders = ["include", "src", "tools", "bench", "tests", "Makefile"]
    known = set(output("grep", "-rIohE", "--exclude=test_docs.sh", pattern, *folders).split())
    # An anchor, as in #hk_member_of, is a name in lower case.
    for name in find(r"(?<!#)\b(?:hk|HK)_\w+", MANUAL + man(1) + man(3)):
        if name not in known and not name.endswith(("_", "_NAME")) and name != "hk_noun_verb":
            yield f"{name} is documented, but does not exist"


def offered(*words: str) -> list[str]:
    script = """source "$0"; COMP_WORDS=(hkcache "$@"); COMP_CWORD=$#
        _hkcache; printf '%s\\n' "${COMPREPLY[@]}" """
    return output("bash", "-c", script, ROOT / "tools/completion/hkcache.bash", *words).split()


def differences(real: list[str], completed: list[str], where: str) -> Iterator[str]:
    yield from absent(real, " ".join(completed), where)
    yield from (f"{where} invents {word}" for word in completed if word not in real)


def command_gaps() -> Iterator[str]:
    hkcache = BUILD / "bin/hkcache"
    usage = output(hkcache, "--help")
    commands, general = find(r"^  ([a-z]+)  ", usage), find(r"--[a-z]+", usage)
    rows = find(r"^\| (`.*?) \|", (ROOT / "docs/command.md").read_text())
    yield from absent(commands, " ".join(rows), "command.md")
    yield from absent(general, MANUAL, "the manual")
    yield from absent(general, man(1), "hkcache(1)")
    yield from differences(commands, offered(""), "the completion")
    yield from differences(general, offered("-"), "the completion")

    sections = dict(re.findall(r"(?ms)^\.SS (\w+)\n(.*?)(?=^\.S[SH] )", man(1)))
    yield from absent(commands, " ".join(sections), "hkcache(1)")
    for command in commands:
        lines = re.findall(r"(?m)^  (?:(-\w), )?(--[\w-]+)", output(hkcache, command, "--help"))
        options = sorted({name for line in lines for name in line if name})
        yield from absent(options, MANUAL, "the manual")
        yield from absent(options, sections.get(command, ""), f"hkcache(1) for {command}")
        where = f"the completion for {command}"
        yield from differences([*options, "--help"], offered(command, "-"), where)


if __name__ == "__main__":
    checks = [broken_links, unlisted_pages, library_gaps, invented_names, command_gaps]
    faults = [fault for check in checks for fault in check()]
    print(*faults, sep="\n")
    sys.exit(1 if faults else 0)
