"""Builds a `Config` from tidegauge.yml and from flags or Python arguments."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, create_model

from tidegauge.config.detection import Detection
from tidegauge.config.document import LARGEST_YAML, Places, parse_yaml, read_text
from tidegauge.config.mistakes import explained
from tidegauge.config.project import Config, merged
from tidegauge.config.sources import Source
from tidegauge.config.table import TableSettings
from tidegauge.config.variables import expand
from tidegauge.errors import TidegaugeError, suggest

CONFIG_NAMES = ("tidegauge.yml", "tidegauge.yaml")


def validated[M: BaseModel](model: type[M], values: dict[str, Any]) -> M:
    """Flags or Python arguments as a model. None means not given."""
    return _built(model, {k: v for k, v in values.items() if v is not None})


def _built[M: BaseModel](model: type[M], values: Any, places: Places | None = None) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise explained(error, model, places) from None
    except UnicodeError:
        raise TidegaugeError("A setting holds bytes that are not text. Type it again.") from None


def find_config(folder: Path = Path()) -> Path | None:
    return next((folder / name for name in CONFIG_NAMES if (folder / name).is_file()), None)


def load_config(path: Path | str | None = None) -> Config:
    """The config in `path`, or in tidegauge.yml in the current folder."""
    if not (file := Path(path) if path else find_config()):
        raise TidegaugeError(
            "There is no tidegauge.yml here. Name a file or database to check, "
            "or write a config with `tidegauge init TARGET`."
        )
    return parse_config(read_text(file, LARGEST_YAML), file)


def parse_config(text: str, file: Path) -> Config:
    """The config that `file` would give if it held `text`."""
    values, places = parse_yaml(text, file, expand)
    config = _built(Config, _without_blanks({} if values is None else values), places)
    config._folder, config._places = file.parent, places
    in_dbt_project = file.with_name("dbt_project.yml").is_file()
    if in_dbt_project and not config.source and config.sources.keys() <= {"dbt"}:
        config.source = Source(url=".")
    for pattern, table in config.tables.items():
        if table.source is not None and table.source not in list(config.sources):
            hint = suggest(str(table.source), config.sources) or "Add it there."
            place = places.of(("tables", pattern, "source"))
            raise TidegaugeError(f"{place}: this is not the name of one of `sources`. {hint}")
    return config


def _without_blanks(values: Any) -> Any:
    """A key left empty, as when the lines under it are commented out, is not set."""
    if not isinstance(values, dict):
        return values
    settings = {key: value for key, value in values.items() if value is not None}
    if isinstance(tables := settings.get("tables"), dict):
        settings["tables"] = {name: _without_blanks(entry or {}) for name, entry in tables.items()}
    return settings


def with_options(config: Config, options: dict[str, Any]) -> Config:
    """The config under flags or Python arguments, which win over every table's own settings."""
    part = validated(_model_for(frozenset(options)), options)
    given = Config.model_construct(**{key: getattr(part, key) for key in part.model_fields_set})
    result = merged(config, given)
    for_tables = given.model_fields_set & TableSettings.model_fields.keys() - {"source"}
    result._overrides = TableSettings.model_construct(**{k: getattr(given, k) for k in for_tables})
    return result


@cache
def _model_for(keys: frozenset[str]) -> type[BaseModel]:
    """The part of `Config` with these keys. Building all of it takes a tenth of a small check."""
    fields: dict[str, Any] = {
        k: (f.annotation, f) for k, f in Config.model_fields.items() if k in keys
    }
    return (
        create_model("Options", __base__=Detection, **fields)
        if len(fields) == len(keys)
        else Config
    )


def locate(config: Config, *keys: str | int) -> str | None:
    """Where the file sets these keys, such as `tidegauge.yml:14`; None if it does not."""
    places = config._places
    return places.of(keys) if places and keys in places.lines else None


def locate_setting(config: Config, names: Sequence[str], *keys: str | int) -> str | None:
    """Where a setting of the table with these names comes from. None for a flag."""
    if config._overrides and keys[0] in config._overrides.model_fields_set:
        return None
    entries = [*(("tables", key) for key in reversed(config.keys_for(*names))), ()]
    # A short form, such as `[not_null]`, spells out only the first of the keys.
    paths = ((*entry, *keys[:depth]) for depth in range(len(keys), 0, -1) for entry in entries)
    return next(filter(None, (locate(config, *path) for path in paths)), None)
