"""Builds a `Config` from tidegauge.yml and from flags or Python arguments."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from tidegauge.config.project import Config, merged
from tidegauge.config.table import TableSettings
from tidegauge.errors import TidegaugeError

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], values: dict[str, Any]) -> M:
    """Flags or Python arguments as a model. None means not given."""
    try:
        return model.model_validate({k: v for k, v in values.items() if v is not None})
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise TidegaugeError(f"{where}: {first['msg'].removeprefix('Value error, ')}.") from None


def load_config(path: Path | str | None = None) -> Config:
    """The config in `path`, or in tidegauge.yml in the current folder."""
    from ruamel.yaml import YAML

    file = Path(path or "tidegauge.yml")
    if not file.is_file():
        raise TidegaugeError(f"{file} does not exist. Name a file or database to check.")
    config = validated(Config, YAML(typ="safe").load(file) or {})
    config._folder = file.parent
    return config


def with_options(config: Config, options: dict[str, Any]) -> Config:
    """The config under flags or Python arguments, which win over every table's own settings."""
    given = validated(Config, options)
    result = merged(config, given)
    for_tables = given.model_fields_set & TableSettings.model_fields.keys() - {"source"}
    result._overrides = TableSettings.model_construct(**{k: getattr(given, k) for k in for_tables})
    return result
