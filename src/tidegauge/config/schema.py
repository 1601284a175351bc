"""The JSON Schema of tidegauge.yml, for editors. Run this module to print it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from tidegauge.config.project import Config
from tidegauge.config.rules import Schema
from tidegauge.config.table import ColumnSettings, TableSettings

SCHEMA_FILE = "tidegauge.schema.json"
_VARIABLE = {"type": "string", "pattern": r"\$\{"}


class _AsWritten(GenerateJsonSchema):
    """Describes what people may write, which is looser than what it is parsed into."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described, model = super().model_schema(schema), schema["cls"]
        validators = model.__pydantic_decorators__.model_validators.values()
        if any(validator.info.mode == "before" for validator in validators):
            del described["type"]  # It has short forms. Its keys still bind a map.
        elif model in (TableSettings, ColumnSettings):
            described["type"] = ["object", "null", *["array"] * (model is ColumnSettings)]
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


def config_schema() -> str:
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    heading = {"$schema": _AsWritten.schema_dialect, "title": "tidegauge.yml"}
    return json.dumps(heading | schema | heading, indent=1) + "\n"


if __name__ == "__main__":
    print(config_schema(), end="")
