import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from tidegauge.config.load import parse_config
from tidegauge.config.schema import SCHEMA_FILE, config_schema

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def validator():
    return Draft202012Validator(json.loads(config_schema()))


def test_the_published_schema_is_current():
    current = json.loads((DOCS / SCHEMA_FILE).read_text()) == json.loads(config_schema())
    assert current, f"Run: python -m tidegauge.config.schema > docs/{SCHEMA_FILE}"


@pytest.mark.parametrize("page", ["config.md", "rules.md", "suites.md"])
def test_the_examples_load_and_fit_the_schema(page, validator, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_URL", "shop.duckdb")
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)
    assert examples
    for example in examples:
        assert parse_config(example, Path(page)).model_fields_set
        validator.validate(YAML(typ="safe").load(example))


@pytest.mark.parametrize(
    "table", [{"tim": "ts"}, {"columns": {"a": {"values": {"inn": [1]}}}}, {"severity": "huge"}]
)
def test_the_schema_refuses_mistakes(validator, table):
    assert not validator.is_valid({"tables": {"orders": table}})
