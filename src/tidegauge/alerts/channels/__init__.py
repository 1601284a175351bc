"""A module for each channel, named by its key in the config, with one `Channel` of that name."""

import pkgutil
from importlib import import_module
from typing import Any

from pydantic import ValidationError

from tidegauge.alerts.channels.base import Channel
from tidegauge.errors import TidegaugeError, suggest


def open_channel(kind: str, settings: Any) -> Channel:
    kinds = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "base"]
    if kind not in kinds:
        raise TidegaugeError(f'alerts: "{kind}" is not a channel. {suggest(kind, kinds)}')
    module = import_module(f"{__name__}.{kind}")
    model = next(c for c in Channel.__subclasses__() if c.__module__ == module.__name__)
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        first = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        where = ".".join(map(str, (kind, *first["loc"])))
        problem = first["msg"].removeprefix("Value error, ") + "."
        if first["type"] == "extra_forbidden":
            keys = (field.alias or name for name, field in model.model_fields.items())
            problem = f"there is no such setting. {suggest(str(first['loc'][-1]), keys)}"
        elif first["type"] == "missing":
            problem = "this setting is needed. Add it."
        raise TidegaugeError(f"alerts: {where}: {problem}") from None
