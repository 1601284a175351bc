"""Refuses the wrong column names in a table's settings, without reading a row."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqlglot import exp

from tidegauge.config.document import Keys
from tidegauge.config.rules import Key, References, SqlTest
from tidegauge.config.table import Checks
from tidegauge.config.values import Model, listed
from tidegauge.engines.sql import parse_expression
from tidegauge.engines.tables import NoSuchColumnError
from tidegauge.errors import QueryError, TidegaugeError
from tidegauge.measure.plan import Plan
from tidegauge.measure.scopes import Scopes
from tidegauge.rules.model import Subject


def refuse_wrong_names(plan: Plan) -> None:
    """A column that was there before is merely gone, which is a finding of its own."""
    scopes = plan.scopes
    for keys, name, referred in _mentions(scopes, (), scopes.settings):
        if plan.is_gone(name) and not referred and keys != ("where",):
            continue
        try:
            _find(scopes, name, referred)
        except NoSuchColumnError as error:
            place = plan.locate(*keys)
            # An entry that no config spells out stands for a dbt test, which fails by itself.
            if place or keys[0] != "checks" or keys[-1] == "where":
                raise TidegaugeError(f"{place}: " * bool(place) + str(error)) from None
        except TidegaugeError:
            pass  # A table that has not come today stops only the rules that refer to it.


def _find(scopes: Scopes, name: str, referred: str | None) -> None:
    subject = Subject(scopes.engine, scopes.table)
    (subject.sibling(referred) if referred else scopes.table).column(name)


def _mentions(scopes: Scopes, above: Keys, part: Any) -> Iterator[tuple[Keys, str, str | None]]:
    """Where a column is named, its name, and its table if that is another."""
    if isinstance(part, list | dict):
        for key, item in part.items() if isinstance(part, dict) else enumerate(part):
            yield from _mentions(scopes, (*above, key), item)
    if not isinstance(part, Model) or isinstance(part, SqlTest):
        return
    if isinstance(part, References) and part.enabled:
        yield above, part.column or str(above[-2]).rpartition(".")[2], part.table
    fields = type(part).model_fields
    for key in sorted(part.model_fields_set) if getattr(part, "enabled", True) else ():
        keys = (*above, (key in fields and fields[key].alias) or key)
        value, names = getattr(part, key), list[str]()
        if key in ("time", "loaded_at", "event") and value and value.lower() != "none":
            names = [value]
        elif key == "columns" and isinstance(part, Checks):
            yield from (((*keys, name), name, None) for name in value)
        elif key == "columns" and isinstance(part, Key):
            names = value
        elif key in ("where", "sql", "by", "segments") and isinstance(value, str | list):
            names = [name for text in listed(value) for name in _unknown_in(scopes, text)]
        yield from ((keys, name, None) for name in names)
        yield from _mentions(scopes, keys, value)


def _unknown_in(scopes: Scopes, text: str) -> list[str]:
    """The engine has the last word, since a name may also be a keyword or a hidden column."""
    known = {name.casefold() for c in scopes.table.columns for name in (c.name, c.path[-1])}
    # What else is wrong with the SQL is told where it is used.
    with suppress(TidegaugeError):
        sql = parse_expression(text, scopes.engine.dialect, "")
        own = (c.name for c in sql.find_all(exp.Column) if not c.find_ancestor(exp.Query))
        strange = [name for name in own if name.casefold() not in known]
        try:
            if strange and text.casefold() not in known:
                scopes.engine.query(scopes.rows(None, "1 = 0").select([sql]))
        except QueryError as error:
            return [n for n in strange if re.search(rf"\b{re.escape(n)}\b", str(error), re.I)]
    return []
