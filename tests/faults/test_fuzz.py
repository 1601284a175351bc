"""Whatever a parser is given, it answers or raises a message for the user."""

import json
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from inspect import signature
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import tidegauge
from tests.tables import DAY, NOW, orders
from tidegauge.alerts.flags import Flags
from tidegauge.config.load import parse_config, validated
from tidegauge.config.project import Config
from tidegauge.config.sources import Source
from tidegauge.dbt.conditions import excluded_periods, kept_results
from tidegauge.engines.address import Address
from tidegauge.engines.sql import parse_expression
from tidegauge.errors import TidegaugeError
from tidegauge.lifecycle.lookup import parse_moment
from tidegauge.measure.moment import parse_as_of
from tidegauge.rules.gx.catalogue import TYPES
from tidegauge.rules.gx.parameters import resolved
from tidegauge.scheduling.times import parse_schedule

DEPTH = int(os.environ.get("TIDEGAUGE_FUZZ_DEPTH", 1))
ODD = [*"\0\n\t \"'\\²٣é", "\ud800", "9" * 30, "-1", "0", "1", "1e999", "nan"]


def fuzz(examples):
    ignored = list(HealthCheck)
    return settings(
        max_examples=examples * DEPTH,
        deadline=None,
        derandomize=True,
        phases=[Phase.generate],
        suppress_health_check=ignored,
    )


def words(text):
    return st.lists(st.sampled_from([*text.split(), *ODD]), max_size=9).map("".join)


def setting(key):
    return lambda text: validated(Config, {key: text})


MOMENTS = "2026-02-16 0001-01-01 9999-12-31 T 23:59 +23:59 -23:59 Z : . W latest 3d"
SQL = "( ) , . x > = < between and or not in :: date '2026-02-16' metric_date value ; -- /* select"
PARSERS = {
    "length": (setting("history"), "30 1.5 . m h d w mo y day s"),
    "bucket": (setting("every"), "30 1.5 . m h d w mo y day s"),
    "deadline": (setting("deadline"), "07:00 24:00 7 : on weekdays mon , - pm"),
    "zone": (setting("timezone"), "Europe / Berlin .. UTC + tzdata.zi"),
    "holidays": (setting("holidays"), "DE - BY _ us ,"),
    "reminder": (setting("remind"), "every run runs 3 24h never"),
    "as_of": (parse_as_of, MOMENTS),
    "moment": (parse_moment, MOMENTS),
    "schedule": (parse_schedule, "* *\t*\t*\t * / - , 5 31 L W # mon @ daily 6h every"),
    "url": (lambda text: Address.of(Source(url=f"mysql://{text}")), ": @ / ? = & [ ] % # port"),
    "filter": (lambda text: Flags(filters=[text]).router([]), "tags: kinds: statuses: , fail x"),
    "parameter": (
        lambda text: resolved({"$PARAMETER": text}, {"x": 2}, datetime(2026, 1, 1, tzinfo=UTC)),
        "x + - * / ^ ( ) , now() round( timedelta( datetime( days= ** .5",
    ),
    "condition": (lambda text: parse_expression(text, "duckdb", "It"), SQL),
    "excluded periods": (lambda text: excluded_periods(text, "duckdb", DAY), SQL),
    "kept results": (lambda text: kept_results(text, "duckdb"), SQL),
    "yaml": (
        lambda text: parse_config(text, Path("c.yml")),
        "tables: source: a: - &a *a <<: !!int !!set !!binary !x { } [ ] , ? | ${A} ${ %YAML --- 0x",
    ),
}


@pytest.mark.parametrize(("parse", "vocabulary"), PARSERS.values(), ids=PARSERS)
@fuzz(40)
@given(data=st.data())
def test_a_small_parser_never_crashes(parse, vocabulary, data):
    with suppress(TidegaugeError):
        parse(data.draw(words(vocabulary)))


ROWS = orders(days=9, rows=30).select("ts", "platform", "amount")
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 3, 0.5, 1e308, 10**30, "", "(", "\0", "10%", "2d", "*"])
    | st.sampled_from(["amount", "platform", "ts", "2025-06-16", "sum(amount)", "amount > 0"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["min", "max", "amount", "sql", "range"]), inner)
    ),
    max_leaves=4,
)


@fuzz(40)
@given(st.sampled_from(sorted(Config.model_fields.keys() - {"store", "source", "sources"})), VALUES)
def test_no_setting_crashes_a_check(key, value):
    with suppress(TidegaugeError):
        assert tidegauge.check(ROWS, as_of=NOW, config={key: value}, store=False).status


@fuzz(40)
@given(st.sampled_from(sorted(TYPES)), st.data())
def test_no_expectation_crashes_a_validation(kind, data):
    def value(name):
        column = st.sampled_from(ROWS.columns)
        if name == "column_list":
            return st.lists(column, min_size=1, max_size=3)
        return column if re.fullmatch("column(_[AB])?", name) else VALUES

    _, *parameters = signature(TYPES[kind]).parameters.values()
    needed = {p.name: value(p.name) for p in parameters if p.default is p.empty}
    others = {p.name: value(p.name) for p in parameters if p.name not in needed}
    kwargs = data.draw(st.fixed_dictionaries(needed, optional=others))
    suite = {"expectations": [{"type": kind, "kwargs": kwargs}]}
    Path("suite.json").write_text(json.dumps(suite))
    with suppress(TidegaugeError):
        result = tidegauge.validate(ROWS, suite="suite.json").to_dict()
        assert len(json.loads(json.dumps(result, allow_nan=False))["results"]) == 1
