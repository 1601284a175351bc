import pytest

from tests.dbt.helpers import DEV, Builder
from tidegauge import TidegaugeError
from tidegauge.dbt import is_project, load_project
from tidegauge.engines import open_source
from tidegauge.errors import redact

LOGIN = {"host": "127.0.0.1", "port": 5432, "user": "ana", "schema": "main"}
SOURCES = {
    "postgres": (
        LOGIN | {"pass": "p@ss/word", "database": "shop", "role": "reader", "threads": 4},
        "postgresql://",
        LOGIN | {"password": "p@ss/word", "dbname": "shop", "role": "reader"},
    ),
    "redshift": (
        LOGIN
        | {"method": "iam", "cluster_id": "c1", "role": "r", "sslmode": "prefer", "dbname": "shop"},
        "redshift://",
        {"host": "127.0.0.1", "port": 5432, "schema": "main", "dbname": "shop"}
        | {"iam": True, "db_user": "ana", "cluster_identifier": "c1"},
    ),
    "mysql": (
        {"server": "127.0.0.1", "username": "ana", "schema": "main"},
        "mysql://",
        {"host": "127.0.0.1", "user": "ana", "database": "main"},
    ),
    "snowflake": (
        {"account": "acme", "private_key_path": "k.p8", "database": "shop", "warehouse": "w"},
        "snowflake://",
        {"account": "acme", "private_key_file": "k.p8", "database": "shop", "warehouse": "w"},
    ),
    "bigquery": (
        {"method": "oauth", "project": "shop", "dataset": "main", "location": "EU"},
        "bigquery://",
        {"host": "shop", "dataset": "main", "location": "EU"},
    ),
    "databricks": (
        {"host": "127.0.0.1", "http_path": "/sql/1", "catalog": "shop", "token": "dapi-token"},
        "databricks://",
        {"host": "127.0.0.1", "http_path": "/sql/1", "catalog": "shop", "token": "dapi-token"},
    ),
}


def shop(folder, **outputs):
    project = Builder(folder, outputs=outputs)
    project.adapter = outputs["dev"]["type"]
    project.model("orders")
    project.save()
    return project


@pytest.mark.parametrize("adapter", SOURCES)
def test_a_target_becomes_a_source(tmp_path, adapter):
    output, url, options = SOURCES[adapter]
    shop(tmp_path, dev={"type": adapter} | output)
    source = load_project(tmp_path).config.source
    assert (source.url, source.options) == (url, options)


@pytest.mark.servers
@pytest.mark.parametrize(
    ("adapter", "identity"),
    [
        ("postgres", "postgresql://127.0.0.1:5432/shop"),
        ("redshift", "redshift://127.0.0.1:5432/shop"),
        ("mysql", "mysql://127.0.0.1:3306/main"),
        ("snowflake", "snowflake://acme/SHOP"),
        ("bigquery", "bigquery://shop"),
        ("databricks", "databricks://127.0.0.1/shop"),
    ],
)
def test_the_engine_understands_the_source(tmp_path, adapter, identity):
    """An engine connects only at its first query, so nothing is reached."""
    shop(tmp_path, dev={"type": adapter} | SOURCES[adapter][0])
    assert open_source(load_project(tmp_path).config.source, tmp_path).identity == identity


def test_only_the_chosen_target_needs_its_variables(tmp_path, monkeypatch):
    prod = {"type": "postgres", "password": "{{ env_var('UNSET_FOR_TEST') }}"}
    dev = LOGIN | {"type": "postgres", "password": "{{ env_var('SHOP_PASSWORD') }}"}
    shop(tmp_path, dev=dev | {"port": "{{ env_var('NO_PORT', 6543) | as_number }}"}, prod=prod)
    monkeypatch.setenv("SHOP_PASSWORD", "0012-marker")
    config = load_project(tmp_path).config
    assert (config.source.options["port"], config.environment) == ("6543", "dev")
    assert config.source.options["password"] == "0012-marker"
    assert "marker" not in redact("refused 0012-marker") + repr(config)
    with pytest.raises(TidegaugeError, match="UNSET_FOR_TEST is not set"):
        load_project(tmp_path, target="prod")


def test_profiles_are_found_where_dbt_looks(tmp_path, monkeypatch):
    shop(tmp_path / "project", dev=DEV)
    (tmp_path / "project/profiles.yml").rename(tmp_path / "profiles.yml")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "project")
    with pytest.raises(
        TidegaugeError, match=r"no profiles.yml in .*project.*\.dbt.*--profiles-dir"
    ):
        load_project(tmp_path / "project")
    assert load_project(tmp_path / "project", profiles_dir=tmp_path).selected == ["orders"]
    monkeypatch.setenv("DBT_PROFILES_DIR", str(tmp_path))
    assert load_project(tmp_path / "project/dbt_project.yml").selected == ["orders"]


def test_broken_yaml_is_not_quoted(tmp_path):
    shop(tmp_path, dev=DEV)
    (tmp_path / "profiles.yml").write_text("shop:\n  password: 'marker\n")
    with pytest.raises(TidegaugeError, match=r"profiles.yml:\d: this is not valid YAML") as raised:
        load_project(tmp_path)
    assert "marker" not in str(raised.value)


@pytest.mark.parametrize(
    ("output", "target", "message"),
    [
        (DEV, "deb", 'no target "deb". Did you mean "dev"'),
        ({"type": "trino"}, None, 'type "trino", which tidegauge cannot read'),
        ({"type": "duckdb", "path": ":memory:", "database": "shop"}, None, "in memory"),
    ],
)
def test_unusable_targets(tmp_path, output, target, message):
    shop(tmp_path, dev=output)
    with pytest.raises(TidegaugeError, match=message):
        _ = load_project(tmp_path, target=target).config


@pytest.mark.parametrize("content", [None, "", '{"metadata": {"a', "[]"])
def test_a_missing_manifest_names_the_command(tmp_path, content):
    shop(tmp_path, dev=DEV)
    manifest = tmp_path / "target/manifest.json"
    manifest.unlink() if content is None else manifest.write_text(content)
    assert is_project(tmp_path) and not is_project(tmp_path / "target")
    with pytest.raises(TidegaugeError, match="Run `dbt parse --target dev`"):
        load_project(tmp_path)


@pytest.mark.parametrize(
    "prod", [DEV | {"schema": "live"}, DEV | {"path": "live.duckdb"}, {"type": "postgres"}]
)
def test_another_targets_manifest_is_refused(tmp_path, prod):
    shop(tmp_path, dev=DEV, prod=prod)
    with pytest.raises(TidegaugeError, match=r'built for the target "dev".*parse --target prod'):
        load_project(tmp_path, target="prod")


def test_targets_that_look_alike_are_told_apart_by_the_results(tmp_path):
    project = shop(tmp_path, dev=DEV, prod=DEV | {"path": "live/shop.duckdb"})
    project.ran({"model.shop.orders": "error"}, target="prod")
    with pytest.raises(TidegaugeError, match='built for the target "prod"'):
        load_project(tmp_path)
    assert load_project(tmp_path, target="prod").outside(None)["orders"].findings
    project.save()
    assert not load_project(tmp_path).outside(None)["orders"].findings


def test_a_project_may_name_its_own_schemas(tmp_path):
    project = Builder(tmp_path)
    project.model("orders", schema="by_folder")
    project.macros["macro.shop.generate_schema_name"] = {}
    assert load_project(project.save()).selected == ["orders"]


def test_the_config_can_replace_the_profiles_connection(tmp_path):
    project = shop(tmp_path, dev={"type": "spark", "method": "thrift", "schema": "main"})
    project.write("tidegauge.yml", {"sources": {"dbt": "sc://127.0.0.1:15002"}})
    assert load_project(tmp_path).config.source.url == "sc://127.0.0.1:15002"
    project.write("tidegauge.yml", {"sources": {"crm": "crm.duckdb"}})
    with pytest.raises(TidegaugeError, match='"crm" cannot be checked together'):
        _ = load_project(tmp_path).config
