import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from tests.render import runs
from tidegauge import TidegaugeError
from tidegauge.render import charts, html
from tidegauge.results import Run


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def chart_sources(page):
    return json.loads(re.search('id="charts">(.*?)</script>', page)[1])["sources"]


def test_the_report_tells_incidents_before_tables_and_needs_no_network():
    page = html.report(runs.shop(), [html.Section("extra", "Extra", "<b>more</b>")])
    order = ["stopped arriving", "Past incidents", "<h4>Profile", "<b>more</b>"]
    assert sorted(order, key=page.index) == order
    addresses = [a[name] for _, a in tags(page) for name in ("href", "src") if name in a]
    assert all(address.startswith(("#", "data:")) for address in addresses)
    points = chart_sources(page)[0]["points"]
    assert (points["value"][-1], points["odd"][-1]) == (450, 1)


def test_hostile_text_stays_text(tmp_path):
    html.write_report(runs.hostile(), tmp_path / "new" / "report.html")
    page = (tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    for text, scripts in ((page, 4), (runs.hostile()._repr_html_(), 0)):
        found = tags(text)
        assert sum(tag == "script" for tag, _ in found) == scripts
        assert not any("onerror" in a or "javascript:" in a.get("href", "") for _, a in found)
        assert "&lt;img src=x" in text
        assert "\x1b[2J" not in text


def test_the_report_of_hundreds_of_tables_stays_small():
    table = runs.healthy()
    table.series += [runs.series(f"c{n}", "mean", unit="amount") for n in range(30)]
    page = html.report(Run(runs.AS_OF, [replace(table, name=f"t{n}") for n in range(300)]))
    assert len(page) < 3_500_000
    assert sum(source["title"] == "Row count" for source in chart_sources(page)) == 300


def test_a_report_of_nothing_is_no_pass():
    assert "No tables have been checked yet" in html.report(Run(runs.AS_OF, []))


@pytest.mark.parametrize("usual", [1e-9, 42.5, 1e12, 1e300])
def test_rounding_keeps_the_shape_of_a_series(usual):
    series = runs.series("x", "mean", usual, unit="amount")
    series.values[3] = np.nan
    values = charts.series_spec(series)["data"]["values"][0]["value"]
    assert values[3] is None
    assert values[4:] == pytest.approx(series.values[4:], rel=1e-4, abs=0)


def test_a_chart_is_saved_by_its_suffix(tmp_path):
    spec = charts.series_spec(runs.series(runs.HOSTILE, last=450))
    for name, start in (("a.svg", b"<svg"), ("a.PNG", b"\x89PNG"), ("a.html", b"<!doctype")):
        charts.save(spec, tmp_path / name)
        assert (tmp_path / name).read_bytes().lstrip().startswith(start)
    drawn = [a.get("fill") for tag, a in tags((tmp_path / "a.svg").read_text()) if tag == "path"]
    assert (drawn.count(charts.ANOMALY), drawn.count(charts.BAND)) == (1, 1)
    with pytest.raises(TidegaugeError, match=r"\.svg, \.png or \.html"):
        charts.save(spec, tmp_path / "a.gif")
