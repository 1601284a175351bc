import pytest

from tests.dbt.helpers import Builder
from tidegauge import TidegaugeError
from tidegauge.dbt import load_project


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Builder(tmp_path_factory.mktemp("shop"))
    raw, people = project.source("orders"), project.model("people", kind="seed")
    staged = project.model(
        "staged",
        [raw],
        materialized="view",
        fqn=["shop", "staging", "staged"],
        original_file_path="models/staging/staged.sql",
    )
    hidden = project.model("hidden", [staged], materialized="ephemeral")
    orders = project.model("orders", [hidden, people], tags=["core", "daily"])
    project.model("revenue", [orders], tags=["daily"], version=2)
    project.model("dbt_models", package_name="elementary")
    project.add("exposure", "board", [orders])
    check = project.test("relationships", people, "id")
    project.nodes[check]["depends_on"]["nodes"].append(staged)
    return project.save()


@pytest.mark.parametrize(
    ("select", "exclude", "expected"),
    [
        (None, None, "raw.orders people staged orders revenue_v2"),
        ("orders", None, "orders"),
        ("raw.orders revenue", None, "raw.orders revenue_v2"),
        ("+orders", None, "raw.orders people staged orders"),
        ("1+orders", None, "people orders"),
        ("staged+", None, "staged orders revenue_v2"),
        ("source:raw+1", None, "raw.orders staged"),
        ("@staged", None, "raw.orders people staged orders revenue_v2"),
        ("tag:daily", "tag:core", "revenue_v2"),
        ("tag:daily,tag:core", None, "orders"),
        (["path:models/staging/", "people"], None, "people staged"),
        ("models/staging", None, "staged"),
        ("staging.*", None, "staged"),
        ("staged.sql", None, "staged"),
        ("config.materialized:view", None, "staged"),
        ("1+exposure:board", None, "orders"),
        ("relationships_people_id", None, "people"),
        (None, "resource_type:source orders+", "people staged"),
    ],
)
def test_selectors(folder, select, exclude, expected):
    chosen = load_project(folder, select=select, exclude=exclude).selected
    assert sorted(chosen) == sorted(expected.split())


@pytest.mark.parametrize(
    ("select", "exclude", "message"),
    [
        ("staged ordrs", None, 'matches nothing.*Did you mean "orders"'),
        ("state:modified", None, '"state:" is not supported'),
        ("orders", "orders", "left to check"),
        ("+", None, "matches nothing"),
    ],
)
def test_a_selection_of_nothing_is_an_error(folder, select, exclude, message):
    with pytest.raises(TidegaugeError, match=message):
        load_project(folder, select=select, exclude=exclude)
