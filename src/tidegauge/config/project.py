"""The whole of tidegauge.yml. Flags, Python arguments and dbt build the same model."""

from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, PrivateAttr

from tidegauge.config.alerts import AlertSettings
from tidegauge.config.detection import Event
from tidegauge.config.sources import Source
from tidegauge.config.table import TableSettings
from tidegauge.config.values import Duration


def _source(value: Any) -> Any:
    return {"url": str(value)} if isinstance(value, str | Path) else value


def _tables(value: Any) -> Any:
    if isinstance(value, list):
        if not all(isinstance(name, str) for name in value):
            raise ValueError("a list takes only names. For settings, leave out the dashes")
        value = dict.fromkeys(value)
    return {k: v or {} for k, v in value.items()} if isinstance(value, dict) else value


SourceOrUrl = Annotated[Source, BeforeValidator(_source, json_schema_input_type=Source | str)]
Tables = Annotated[dict[str, TableSettings], BeforeValidator(_tables)]


class Config(TableSettings, AlertSettings):
    source: SourceOrUrl | None = None
    """A file, folder, glob, database URL or dbt project."""
    sources: dict[str, SourceOrUrl] = Field(default={})
    """Several sources, by the names that a table's `source` gives."""
    tables: Tables = Field(default={})
    """By name or pattern. All that match apply, the more specific last. Empty means all tables."""
    events: list[Event] = Field(default=[])
    """Known unusual periods."""
    environment: str = "default"
    """Environments never share history or alerts."""
    store: str | None = None
    """A folder, a SQLite file or a URL. `.tidegauge/` beside the config if left out."""
    retention: Duration | None = None
    """Delete older history and resolved incidents. Nothing is deleted if left out."""
    workers: int = Field(4, ge=1, le=64)
    """Tables checked at a time."""

    _folder: Path = PrivateAttr(default_factory=Path)
    _overrides: TableSettings | None = PrivateAttr(None)
    _places: Any = PrivateAttr(None)
    _of_dbt: bool = PrivateAttr(False)

    @property
    def folder(self) -> Path:
        """What relative paths start from."""
        return self._folder

    @property
    def has_one_source(self) -> bool:
        return len(self.sources) + bool(self.source) <= 1

    @property
    def overrides(self) -> TableSettings | None:
        """Flags or Python arguments, which win over every table's own settings."""
        return self._overrides

    def settings_for(self, *names: str, source: str | None = None) -> TableSettings:
        """The defaults, then each entry that matches one of a table's names, then the flags."""
        own = self.model_fields_set & TableSettings.model_fields.keys() - {"source"}
        settings = _defaults().model_copy(update={key: getattr(self, key) for key in own})
        for key in self.keys_for(*names):
            if (entry := self.tables[key]).source in (None, source):
                settings = merged(settings, entry)
        return merged(settings, self._overrides) if self._overrides else settings

    def keys_for(self, *names: str) -> list[str]:
        """The entries of `tables` that apply, least specific first. A `name` makes a label."""
        every = tuple(self.tables)
        by_ending = _by_ending(every)
        near = {at for name in ("*", *names) for at in by_ending.get(ending_of(name), ())}
        keys = [
            key
            for key in (every[at] for at in sorted(near))
            if (key in names[:1] if self.tables[key].name else any(matches(n, key) for n in names))
        ]
        return sorted(keys, key=lambda key: ("*" not in key, len(key.replace("*", ""))))


@cache
def _defaults() -> TableSettings:
    """Copying this is far quicker than constructing another."""
    return TableSettings.model_construct()


def ending_of(name: str) -> str:
    return name.casefold().rpartition(".")[2]


@lru_cache(maxsize=4)
def _by_ending(keys: tuple[str, ...]) -> dict[str, list[int]]:
    """The places of keys, so that thousands of tables are not each tried on every one."""
    places: dict[str, list[int]] = {}
    for at, key in enumerate(keys):
        places.setdefault("*" if "*" in key else ending_of(key), []).append(at)
    return places


def matches(name: str, pattern: str) -> bool:
    """In any letter case, with `*`, and with leading qualifiers left out."""
    if "*" not in pattern:
        return f".{name.casefold()}".endswith(f".{pattern.casefold()}")
    name, pattern = name.casefold(), pattern.casefold().replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}")


def merged[M: BaseModel](base: M, over: BaseModel) -> M:
    """`base` with whatever `over` sets. Maps and nested settings merge key by key."""

    def merge(old: Any, new: Any) -> Any:
        if isinstance(old, BaseModel) and isinstance(new, BaseModel):
            return merged(old, new)
        if isinstance(old, dict) and isinstance(new, dict):
            return old | {key: merge(old.get(key), value) for key, value in new.items()}
        return new

    # To set anything of a check is to ask for it, although a default switched it off.
    keys = over.model_fields_set | {"enabled"} & type(over).model_fields.keys()
    update = {key: merge(getattr(base, key, None), getattr(over, key)) for key in keys}
    if isinstance(base, TableSettings) and "private" in keys:
        # To name one more private column must not expose the others.
        update["private"] = list(dict.fromkeys(base.private + update["private"]))
    return base.model_copy(update=update)
