import pytest

from tidegauge import TidegaugeError
from tidegauge.config.edit import ConfigText, ConflictError

TEXT = """\
# The shop.
source: shop.duckdb   # local
tables:
  # Money first.
  orders:
    sensitivity: low    # was noisy
    columns: { email: { null_rate: { max: 10% } } }

  # People.
  customers: {}   # defaults
  events:
    time: at

# Who hears of it.
alerts:
  - slack: "${SLACK_WEBHOOK}"
"""


@pytest.fixture
def read(tmp_path):
    def read(text=TEXT):
        (tmp_path / "tidegauge.yml").write_bytes(text.encode())
        return ConfigText.read(tmp_path / "tidegauge.yml")

    return read


@pytest.mark.parametrize(
    ("table", "changes", "old", "new"),
    [
        ("orders", {"sensitivity": "high"}, "low    #", "high   #"),
        ("orders", {"sensitivity": None}, "    sensitivity: low    # was noisy\n", ""),
        ("orders", {"paused": True}, "} } }\n", "} } }\n    paused: true\n"),
        ("events", {"tags": ["a", "b"]}, "time: at\n", "time: at\n    tags: [a, b]\n"),
        ("new", {"paused": True}, "time: at\n", "time: at\n  new:\n    paused: true\n"),
        ("events", {"time": "at"}, "", ""),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_change_shows_in_the_file(read, table, changes, old, new, newline):
    edited = read(TEXT.replace("\n", newline)).with_entry(table, changes)
    assert edited.text == TEXT.replace(old, new).replace("\n", newline)


def test_filling_an_empty_entry_keeps_its_comment(read):
    text = read().with_entry("customers", {"paused": True}).text
    assert text.count("# defaults") == 1
    assert "    paused: true\n  events:" in text


@pytest.mark.parametrize("table", ["orders", "customers", "events"])
def test_deleting_an_entry_keeps_the_comments_around_it(read, table):
    edited = read().without_entry(table)
    assert set(edited.config.tables) == {"orders", "customers", "events"} - {table}
    for comment in ("# Money first.", "# People.", "# Who hears of it."):
        assert edited.text.count(comment) == 1


@pytest.mark.parametrize("text", ["source: a.csv\n", "source: a.csv\ntables:", "# none\n"])
def test_the_first_entry_does_not_drop_the_other_tables(read, text):
    edited = read(text).with_entry("orders", {"paused": True})
    assert edited.entries == {"*": {}, "orders": {"paused": True}}
    assert text.splitlines()[0] in edited.text


def test_a_list_of_tables_becomes_entries_and_keeps_its_comments(read):
    edited = read("tables:\n  - a  # first\n  # between\n  - b  # second\n").with_entry("b", {})
    assert edited.entries == {"a": {}, "b": {}}
    assert all(comment in edited.text for comment in ("# first", "# between", "# second"))


def test_the_last_entry_is_not_deleted(read):
    with pytest.raises(TidegaugeError, match="every table"):
        read("tables: [a]").without_entry("a")


@pytest.mark.parametrize("table", ["a", "b"])
def test_an_edit_does_not_travel_along_an_anchor(read, table):
    edited = read("tables:\n  a: &usual {time: at}\n  b: *usual\n").with_entry(table, {"time": "x"})
    assert edited.entries == {"a": {"time": "at"}, "b": {"time": "at"}, table: {"time": "x"}}


@pytest.mark.parametrize("name", ["a: b\n#c", "2024", "null", "*", "<<", "é 表"])
def test_any_name_stays_one_name(read, name):
    assert read().with_entry(name, {"paused": True}).config.tables[name].paused


@pytest.mark.parametrize(
    ("changes", "message"), [({"sensitivity": "loud"}, "sensitivity"), ({"time": "${X}"}, "Variab")]
)
def test_bad_settings_are_refused(read, changes, message):
    with pytest.raises(TidegaugeError, match=message):
        read().with_entry("orders", changes)


def test_saving_keeps_the_mode_and_refuses_a_change_made_meanwhile(read):
    current = read()
    current.file.chmod(0o640)
    edited = current.with_entry("orders", {"paused": True})
    edited.save(over=current.version)
    assert current.file.stat().st_mode & 0o777 == 0o640
    with pytest.raises(ConflictError):
        current.with_entry("events", {"paused": True}).save(over=current.version)
    assert [file.read_text() for file in current.file.parent.iterdir()] == [edited.text]
