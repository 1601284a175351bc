"""The pages of the manual, and their fenced blocks."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks(page):
    """Each as its language and its text."""
    return _FENCED.findall(page.read_text("utf-8"))


def prose(page):
    return _FENCED.sub("", page.read_text("utf-8"))
