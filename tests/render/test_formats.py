import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.render import runs
from tidegauge.render.formats import as_json, as_junit, as_markdown
from tidegauge.results import Run, TableResult


def totals(*tables):
    root = ElementTree.fromstring(as_junit(Run(runs.AS_OF, list(tables))))
    return [int(root.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def test_json_is_strict():
    run = runs.hostile()
    run.tables[0].findings[0].score = float("inf")
    table = json.loads(as_json(run), parse_constant=pytest.fail)["tables"][0]
    assert (table["name"], table["findings"][0]["score"]) == (runs.HOSTILE, None)


def test_junit_has_a_case_for_each_check():
    assert totals(*runs.shop().tables) == [6, 2, 1, 1]


def test_junit_fails_exactly_when_the_table_does():
    table = runs.broken()
    table.status = "warn"
    assert totals(table)[1] == 0
    assert totals(TableResult("t", "fail")) == [1, 1, 0, 0]
    assert totals(TableResult("t", "learning")) == [1, 0, 0, 1]


def test_junit_keeps_hostile_text_as_text():
    root = ElementTree.fromstring(as_junit(runs.hostile()))
    assert root[0].get("name").startswith("</script><img src=x onerror=alert(1)>\\x1b[2J]]>")


def test_markdown_keeps_hostile_text_as_text():
    page = MarkdownIt("commonmark").enable("table").render(as_markdown(runs.hostile()))
    for markup in ("<img", "<a ", "</script", "<h1", "@all", "\x1b"):
        assert markup not in page
    assert page.count("<td>") == 8
    assert "&lt;img src=x" in page


def test_markdown_leaves_ordinary_names_readable():
    assert "- **Affects:** daily_revenue, ios" in as_markdown(runs.shop())
