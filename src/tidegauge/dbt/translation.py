"""All of a table's Elementary tests as its settings, and what could not be carried over."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from tidegauge.config.load import validated
from tidegauge.config.table import TableSettings
from tidegauge.config.values import parse_duration
from tidegauge.dbt.arguments import Fill, table_block
from tidegauge.dbt.elementary import Translator, is_elementary, is_rule
from tidegauge.dbt.manifest import Manifest, Node, names
from tidegauge.dbt.ownership import alert_settings
from tidegauge.dbt.tuning import Settings
from tidegauge.errors import TidegaugeError

_USUAL_HISTORY = timedelta(days=180)
_SINGLE = ("deadline", "built_by")


class Gap(NamedTuple):
    """A test, or part of one, that is not honoured."""

    test: Node
    reason: str
    invalid: bool = False
    """Its YAML is wrong, as opposed to asking for something that tidegauge lacks."""

    def __str__(self) -> str:
        column = f" on {self.test.column}" if self.test.column else ""
        return f"elementary.{self.test.generic['name']}{column} {self.reason}"


@dataclass
class Translation:
    settings: Settings = field(default_factory=dict)
    honoured: set[str] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def translate(table: Node, manifest: Manifest, fill: Fill) -> Translation:
    result, delays = Translation(), []
    for test in filter(is_elementary, manifest.tests.get(table.id, [])):
        translator = Translator(test, table, manifest, fill)
        try:
            settings = translator.settings()
            if settings:
                _add_alerts(settings, translator)
            validated(TableSettings, settings or {})
            delay = translator.arguments.length("detection_delay")
            delays += [(parse_duration(delay), delay)] if delay else []
        except (TidegaugeError, ValueError) as error:
            result.gaps.append(Gap(test, f"cannot run: {error}", invalid=True))
            continue
        if settings is None:
            result.gaps.append(Gap(test, "is not run: tidegauge has no such check."))
        elif any(key in result.settings and key in settings for key in _SINGLE):
            result.gaps.append(Gap(test, "is not run: a table has one deadline of each kind."))
        else:
            result.honoured.add(test.id)
            result.settings = _joined(result.settings, settings)
            result.gaps += [Gap(test, f"runs without {part}.") for part in translator.dropped]
            result.notes += [note for note in translator.notes if note not in result.notes]
    if delays:
        result.settings["delay"] = max(delays)[1]
    if time := table_block(table).get("timestamp_column"):
        result.settings["time"] = fill(time)
    result.settings = _in_place_of_defaults(result.settings)
    return result


def _add_alerts(settings: Settings, translator: Translator) -> None:
    """Where a test has no entry of its own in `checks`, its people join the table's."""
    own = alert_settings(translator.test, translator.manifest)
    if "checks" in settings:
        settings["checks"] = [entry | own for entry in settings["checks"]]
        return
    shared = alert_settings(translator.table, translator.manifest) if own else {}
    for key, value in own.items():
        if isinstance(value, list):
            settings[key] = names(shared.get(key), value)
        elif value != shared.get(key):
            translator.dropped.append(f"its own {key}; the table's applies")


def _joined(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _joined(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return old + [item for item in new if item not in old]
    return new


def _in_place_of_defaults(settings: Settings) -> Settings:
    """A test replaces the usual check of the same thing. The rest follow what all tests share."""
    written: list[Settings] = settings.pop("checks", [])
    entries = [entry for entry in written if not is_rule(entry)]
    learned = [entry for entry in entries if "schema_changes" not in entry]
    scoped = [entry for entry in learned if "freshness" not in entry]
    clocks = [entry["freshness"] for entry in learned if isinstance(entry.get("freshness"), dict)]
    times = (entry.get("time") for entry in [*scoped, *clocks])
    if "time" not in settings and (
        time := next((t for t in times if t not in (None, "none")), None)
    ):
        settings["time"] = time
    for key, among in (("where", scoped), ("every", scoped), ("severity", learned)):
        shared = {None if entry.get("time") == "none" else entry.get(key) for entry in among}
        if len(shared) == 1 and (value := shared.pop()) not in (None, "high"):
            settings[key] = value
    longest = max((entry.get("training", "0") for entry in scoped), key=parse_duration, default="0")
    if parse_duration(longest) > _USUAL_HISTORY:
        settings["history"] = longest
    for key in ("freshness", "schema_changes"):
        if any(key in entry for entry in entries):
            settings[key] = False
    if any(entry.get("row_count") is True for entry in entries):
        settings["row_count"] = False
    named = [name for entry in scoped for name in entry.get("include_columns", [])]
    named += [name for entry in scoped if "severity" in entry for name in entry.get("columns", {})]
    if named:
        settings["exclude_columns"] = ["*"] if "*" in named else list(dict.fromkeys(named))
    if "where" in settings:
        for clock in clocks:
            clock.setdefault("where", "true")
    inherited = ("time", "where", "every", "severity")
    checks = [
        {key: v for key, v in entry.items() if key not in inherited or settings.get(key) != v}
        for entry in entries
    ] + list(filter(is_rule, written))
    return settings | ({"checks": checks} if checks else {})
