import re

import pytest

from tests.docs.pages import PAGES, ROOT, prose
from tests.docs.reference import reference


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    def works(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in set(links(page)) if not works(link)] == []


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert set(others) - {ROOT / link for link in links(readme)} == set()


def test_the_reference_is_current():
    current = (ROOT / "docs" / "reference.md").read_text("utf-8") == reference()
    assert current, "Run `python -m tests.docs.reference > docs/reference.md`."
