"""Says what is wrong with a setting, in the terms of the person who wrote it."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tidegauge.config.document import Keys, Places
from tidegauge.errors import TidegaugeError, suggest

_MOST_SHOWN = 10
_MAP = "expected keys and their values"
_PROBLEMS = {
    "missing": "this key is required",
    "model_type": _MAP,
    "dict_type": _MAP,
    "list_type": "expected a list, such as [a, b]",
    "string_type": "expected text. Put it in quotes",
}


def explained(
    error: ValidationError, model: type[BaseModel], places: Places | None = None
) -> TidegaugeError:
    """One line for each mistake, led by its place in the file if there is one."""
    lines: dict[Keys, str] = {}
    for details in error.errors():
        keys = details["loc"]
        if places and details["type"] != "missing":
            keys = keys[: places.depth(keys)]
        # The rest name the branches of a union, each of which repeats the mistake.
        keys = tuple(key for key in keys if "[" not in str(key))
        lead = [places.of(keys)] if places else []
        path = [".".join(map(str, keys))] if keys else []
        problem = _problem(details, model)
        lines.setdefault(keys, ": ".join([*lead, *path, problem]) + "." * (problem[-1] not in ".?"))
    shown = list(lines.values())[:_MOST_SHOWN]
    if len(lines) > len(shown):
        shown.append(f"And {len(lines) - len(shown)} more.")
    return TidegaugeError("\n".join(shown))


def keys_of(model: type[BaseModel]) -> list[str]:
    """A model's keys as the config spells them."""
    return [field.alias or name for name, field in model.model_fields.items()]


def _problem(details: ErrorDetails, model: type[BaseModel]) -> str:
    kind, keys = details["type"], details["loc"]
    if keys and (parent := _model_at(model, keys[:-1])):
        key, known = str(keys[-1]), keys_of(parent)
        if kind == "extra_forbidden" or (kind == "model_type" and key not in known):
            return f"unknown key. {suggest(key, known)}".strip()
    if kind == "literal_error" and isinstance(details.get("input"), str):
        choices = str(details["ctx"]["expected"]).split("'")[1::2]
        return f"not a known value. {suggest(details['input'], choices)}"
    message = details["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    return _PROBLEMS.get(kind, message)


def _model_at(model: type[BaseModel], keys: Keys) -> type[BaseModel] | None:
    annotation: Any = model
    for key in keys:
        annotation = next(_children(annotation, key), None)
    return next(_models(annotation), None)


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if get_origin(annotation) is None:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            yield annotation
    elif get_origin(annotation) not in (list, dict):
        for part in get_args(annotation):
            yield from _models(part)


def _children(annotation: Any, key: str | int) -> Iterator[Any]:
    """The types that may stand under `key`."""
    if get_origin(annotation) in (list, dict):
        yield get_args(annotation)[-1]
    elif get_origin(annotation):
        for part in get_args(annotation):
            yield from _children(part, key)
    else:
        for model in _models(annotation):
            fields = model.model_fields.items()
            yield from (field.annotation for name, field in fields if key in (name, field.alias))
            yield from get_args(model.__annotations__.get("__pydantic_extra__"))[-1:]
