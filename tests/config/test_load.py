# ruff: noqa: E501
from datetime import date, time, timedelta
from pathlib import Path

import pytest

from tidegauge import TidegaugeError
from tidegauge.config.load import load_config, locate, locate_setting, with_options
from tidegauge.errors import redact

CONFIG = """\
source: orders.csv
time: created_at
tables:
  analytics.*:
    time: loaded_at
  analytics.orders:
    columns:
      city: {values: [Zürich, 007, no, 2026-01-31]}
      2024: [not_null, unique]
    deadline: by 7am on weekdays
    lag: 2h
    tests: [tests/refunds.sql, select 1]
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, encoding="utf-8"):
        Path("tidegauge.yml").write_bytes(text.encode(encoding))
        return load_config()

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_config_as_people_save_it(load, encoding, newline):
    orders = load(CONFIG.replace("\n", newline), encoding).settings_for("analytics.orders")
    assert orders.columns["city"].values.allowed == ["Zürich", "007", "no", date(2026, 1, 31)]
    assert orders.columns["2024"].not_null.enabled
    assert (orders.deadline.by, len(orders.deadline.days)) == (time(7), 5)
    assert orders.lag.max == timedelta(hours=2)
    assert [(t.file, t.sql) for t in orders.tests] == [
        ("tests/refunds.sql", None),
        (None, "select 1"),
    ]


def test_another_encoding_is_named(load):
    with pytest.raises(TidegaugeError, match=r"tidegauge.yml:8: this is not UTF-8"):
        load(CONFIG, "cp1252")


def test_empty_keys_are_not_set(load):
    config = load("source: a.csv\nevents:\ntables:\n  a:\n    tests:\n    columns:\n      b:\n")
    assert list(config.settings_for("a").columns) == ["b"]


def test_settings_are_located(load):
    config = load(CONFIG)
    assert locate(config, "tables", "analytics.orders", "columns", "city") == "tidegauge.yml:8"
    assert locate(config, "where") is None
    assert locate_setting(config, ["analytics.orders"], "time") == "tidegauge.yml:5"
    assert locate_setting(config, ["other"], "time") == "tidegauge.yml:2"
    flagged = with_options(config, {"time": "ts"})
    assert locate_setting(flagged, ["other"], "time") is None
    assert locate_setting(flagged, ["analytics.orders"], "lag") == "tidegauge.yml:11"


ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 8)}]\n" for n in range(1, 12)
)
MISTAKES = {
    "top key": ("source: a\ntimezon: UTC", ':2: timezon: unknown key. Did you mean "timezone"?'),
    "table key": ("tables:\n  a:\n    scheme: [b]", ':3: tables.a.scheme: unknown key. Did you mean "schema"?'),
    "rule": ("columns:\n  a:\n    valus: [1]", ':3: columns.a.valus: unknown key. Did you mean "values"?'),
    "rule key": ("columns:\n  a: {unique: {tolerence: 1}}", 'Did you mean "tolerance"?'),
    "metric key": ("columns:\n  a: {null_rate: {maxx: 1}}", 'Did you mean "max"?'),
    "key in a list": ("tests:\n  - a.sql\n  - {fil: b.sql}", ':3: tests.1.fil: unknown key. Did you mean "file"?'),
    "choice": ("severity: hgih", ':1: severity: not a known value. Did you mean "high"?'),
    "length": ("\nlag: soon", ':2: lag: "soon" is not a length of time'),
    "range": ("columns:\n  a: {range: [5, 1]}", ":2: columns.a.range: min is above max"),
    "a rate in percent": ("columns:\n  a: {null_rate: {max: 10}}", ":2: columns.a: null_rate is never above 1"),
    "a share in percent": ("max_drop: 30", ":1: max_drop: as a share, 30 is 3000%"),
    "rows as a bound's tolerance": ("row_count: {min: 100, tolerance: 5}", "as a share, 5 is 500%"),
    "a score as a share": ("policy: {success: 0.95}", "For 95% write 95"),
    "all rows tolerated": ("columns:\n  a: {unique: {tolerance: 100%}}", "passes everything"),
    "days": ("deadline: 07:00 on mon/fri", '"mon/fri" is not a day'),
    "no days": ("deadline: {by: '07:00', days: []}", "is not a day"),
    "half a rule": ("columns:\n  a: {values: {severity: low}}", "this rule needs `in`"),
    "source": ("sources: {dwh: a}\ntables:\n  a: {source: dw}", ':3: this is not the name of one of `sources`. Did you mean "dwh"?'),
    "twice": ("time: a\ntime: b", ':2: "time" is set twice'),
    "tab": ("tables:\n\ta: {}", ":2: this is not valid YAML. Use spaces"),
    "no-break space": ("time: a\nwhere:\xa0b\nowner: c", "no-break space"),
    "bare at sign": ("owner: @data", "put quotes around"),
    "backslash": ('where: "\\d"', "single quotes"),
    "no such day": ("events:\n  - {from: 2026-02-30}", ":2: events.0.from"),
    "not a map": ("- a", "expected keys and their values"),
    "unset": ("\nsource: ${NO_SUCH_VARIABLE}", ":2: the environment variable NO_SUCH_VARIABLE"),
    "deep": ("a: " + "[" * 60 + "]" * 60, "levels deep"),
    "own alias": ("a: &a [*a]", "levels deep"),
    "aliases": (ALIASES, "aliases expand"),
    "large": ("#" * 2_000_001, "larger than the limit of 2 MB"),
    "python tag": ("source: !!python/name:os.getcwd ''", ":1: this is not valid YAML"),
}  # fmt: skip


@pytest.mark.parametrize(("text", "message"), MISTAKES.values(), ids=MISTAKES)
def test_mistake_is_explained(load, text, message):
    with pytest.raises(TidegaugeError) as error:
        load(text)
    assert message in str(error.value)
    assert str(error.value).startswith("tidegauge.yml")


DAYS = {
    "mon-wed": "mon tue wed",
    "Saturday to Monday": "sat sun mon",
    "mondays and fridays": "mon fri",
    "tues, wednesdays, and weekends": "tue wed sat sun",
}


@pytest.mark.parametrize(("written", "days"), DAYS.items())
def test_every_day_of_a_deadline_counts(load, written, days):
    assert load(f"deadline: 07:00 on {written}").deadline.days == days.split()


def test_variables_are_filled_and_secrets_masked(load, monkeypatch):
    monkeypatch.setenv("DWH_URL", "postgresql://me:hunter%212@db/shop")
    monkeypatch.setenv("DWH_SCHEMA", "analytics")
    monkeypatch.setenv("API_TOKEN", "t0ken-value")
    config = load(
        "source: ${DWH_URL}\nworkers: ${NO_SUCH_VARIABLE:-2}\ndescription: $${HOME} ${API_TOKEN}\n"
        "tables:\n  ${DWH_SCHEMA}.orders: {}\nalerts:\n  - slack: ${NO_SUCH_VARIABLE}\n"
    )
    assert (config.source.url, config.workers) == ("postgresql://me:hunter%212@db/shop", 2)
    assert config.description == "${HOME} t0ken-value"
    assert list(config.tables) == ["analytics.orders"]
    assert redact("hunter!2 t0ken-value analytics") == "*** *** analytics"


def test_a_syntax_error_does_not_quote_its_line(load):
    with pytest.raises(TidegaugeError) as error:
        load("source: {options: {password: s3cr3t: x}")
    assert "s3cr3t" not in str(error.value)
