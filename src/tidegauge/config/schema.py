"""The JSON Schema of tidegauge.yml, for editors. Run this module to print it."""

import ast
import inspect
import json
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from tidegauge.config.project import Config
from tidegauge.config.rules import Schema
from tidegauge.config.table import TableSettings
from tidegauge.config.values import Model

SCHEMA_FILE = "tidegauge.schema.json"
_VARIABLE = {"type": "string", "pattern": r"\$\{"}


class _AsWritten(GenerateJsonSchema):
    """Describes what people may write, which is looser than what it is parsed into."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described, model = super().model_schema(schema), schema["cls"]
        for name, text in _docstrings(model).items():
            key = model.model_fields[name].alias or name
            described["properties"][key]["description"] = text
        validators = model.__pydantic_decorators__.model_validators.values()
        if any(validator.info.mode == "before" for validator in validators):
            del described["type"]  # It has short forms. Its keys still bind a map.
        elif model is TableSettings:
            described["type"] = ["object", "null"]
        if model is Schema:
            described["additionalProperties"] = {"type": ["string", "null"]}
            del described["properties"]["columns"]["anyOf"]
        return described

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().function_before_schema(schema)
        if described.get("type") == "array" and "items" in described:
            return {"anyOf": [described, described["items"]]}
        if schema["function"]["function"].__name__ == "_tables":
            return {"anyOf": [described, {"type": "array", "items": {"type": "string"}}]}
        return described

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return {"anyOf": [super().int_schema(schema), _VARIABLE]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _docstrings(model: Any) -> dict[str, str]:
    """Each field's. Pydantic could read them, but would do so at every start."""
    found: dict[str, str] = {}
    for base in (base for base in reversed(model.__mro__) if issubclass(base, Model)):
        (definition,) = ast.parse(inspect.getsource(base)).body
        for field, after in pairwise([*definition.body, None]):  # type: ignore[attr-defined]
            if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
                found.pop(field.target.id, None)
                if isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant):
                    found[field.target.id] = inspect.cleandoc(str(after.value.value))
    return {name: text for name, text in found.items() if name in model.model_fields}


def config_schema() -> str:
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    heading = {"$schema": _AsWritten.schema_dialect, "title": "tidegauge.yml"}
    return json.dumps(heading | schema | heading, indent=1) + "\n"


if __name__ == "__main__":
    print(config_schema(), end="")
