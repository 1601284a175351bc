import io
import math
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from tests.render import runs
from tidegauge.render import story
from tidegauge.render.terminal import print_run, progress, sparkline
from tidegauge.results import Run, TableResult


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(run, file=None):
    file = file or io.StringIO()
    print_run(run, file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("values", "bars"),
    [
        ([0, 1, 7], "▁▂█"),
        ([5, 5], "▄▄"),
        ([1, None, math.nan, math.inf, 2], "▁···█"),
        ([-1.7e308, 1.7e308], "▁█"),
        ([], ""),
    ],
)
def test_sparkline(values, bars):
    assert sparkline(values) == bars


def test_the_worst_comes_first_with_its_cause_and_next_step():
    text = printed(runs.shop())
    order = [
        "refunds.csv does not exist",
        "by day of ordered_at",
        "stopped arriving",
        "▁ 450 rows on Mon 16 Feb, 55% below the expected 990",
        "Segment platform = ios",
        "Check the loader",
        "8–9 Jan 2026",
        "still learning: 3 of 7 buckets seen",
        "customers",
        "3 tables: 1 could not be checked, 1 failed, 1 passed. 1 open incident.",
    ]
    assert sorted(order, key=text.index) == order
    assert "\x1b" not in text


def test_a_year_of_incidents_is_told_by_its_gravest():
    table = runs.broken()
    grave = table.incidents[1]
    slight = replace(grave, severity="low", findings=[replace(grave.lead, message="slight")])
    table.incidents = [slight] * 200 + [grave]
    text = printed(Run(runs.AS_OF, [table]))
    assert "201 past incidents" in text
    assert grave.lead.message in text
    assert len(text.splitlines()) < 30


def test_hundreds_of_tables_stay_short_and_are_all_counted():
    table = runs.broken()
    text = printed(Run(runs.AS_OF, [replace(table, name=f"t{n}") for n in range(500)]))
    assert len(text.splitlines()) < 250
    assert "And 463 tables: 463 failed" in text


def test_a_terminal_gets_colour_and_wrapping_but_no_escapes_from_data(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    text = printed(runs.hostile(), Terminal())
    assert "\x1b[31m" in text
    assert "\x1b[2J" not in text
    assert "\\x1b[2J" in text
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "70")
    *lines, _ = printed(runs.shop(), Terminal()).splitlines()
    assert max(map(len, lines)) <= 70


def test_an_ascii_stream_gets_the_words():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    print_run(runs.shop(), stream)
    stream.seek(0)
    assert "55% below" in stream.read()


def test_a_dry_run_is_a_sql_script():
    table = TableResult("orders\nDROP", "learning", queries=["SELECT\n  1", "SELECT 2;"])
    assert printed(Run(runs.AS_OF, [table])) == "-- orders\\nDROP\nSELECT\n  1;\n\nSELECT 2;\n\n"


def test_progress_shows_only_on_a_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for stream in (io.StringIO(), Terminal()):
        monkeypatch.setattr("sys.stderr", stream)
        with progress() as step:
            step(1, 2, "[red]a")
        assert ("[red]a" in stream.getvalue()) == stream.isatty()


@pytest.mark.parametrize(
    ("every", "hours", "span"),
    [
        ("day", 0, "30 Dec 2025"),
        ("day", 24, "30–31 Dec 2025"),
        ("day", 72, "30 Dec 2025 – 2 Jan 2026"),
        ("hour", 3, "30 Dec 2025 00:00–03:00"),
        ("month", 0, "Dec 2025"),
    ],
)
def test_span(every, hours, span):
    since = datetime(2025, 12, 30)
    past = replace(runs.broken().incidents[1], since=since, bucket=since + timedelta(hours=hours))
    assert story.span(past, every) == span
