"""Reads the manual's Markdown."""

import re
from dataclasses import dataclass
from pathlib import Path

REFERENCE = "docs/reference.md"
FENCE = re.compile(r"^( *)```(\S*)[^\n]*\n(.*?)^\1```$", re.M | re.S)


@dataclass
class Block:
    page: str
    line: int
    language: str
    text: str


def pages(root: Path) -> list[Path]:
    return [root / "README.md", *sorted((root / "docs").rglob("*.md"))]


def blocks(root: Path, page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(
            str(page.relative_to(root)),
            text.count("\n", 0, found.start(3)) + 1,
            found[2],
            re.sub(f"(?m)^{found[1]}", "", found[3]),
        )
        for found in FENCE.finditer(text)
    ]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def links(text: str) -> list[str]:
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", text))


def anchors(page: Path) -> set[str]:
    """Returns the anchors that GitHub makes from the page's headings."""
    found: set[str] = set()
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        name = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        unique, repeats = name, 0
        while unique in found:
            repeats += 1
            unique = f"{name}-{repeats}"
        found.add(unique)
    return found
