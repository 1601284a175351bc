"""profiles.yml: the chosen target, as a source that an engine can open."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from tidegauge.config.sources import Source
from tidegauge.dbt import PROJECT_FILE
from tidegauge.dbt.folder import Folder, dbt_variable, mapping, read_yaml
from tidegauge.dbt.jinja import render
from tidegauge.engines.address import keep_secrets
from tidegauge.errors import TidegaugeError, suggest


class _Adapter(NamedTuple):
    scheme: str
    dialect: str
    keys: str
    """The engine's options. After `=` come dbt's spellings, where they differ."""


_LOGIN = "host port user password=password,pass dbname=dbname,database schema"
# The driver has no modes that skip verification, so the others get its default.
_REDSHIFT_SSL: dict[str, dict[str, Any]] = {
    "disable": {"ssl": False},
    "verify-full": {"sslmode": "verify-full"},
}
_MYSQL = _Adapter(
    "mysql",
    "mysql",
    "host=server,host port unix_socket user=username,user password=password,pass "
    "database=schema charset ssl_disabled",
)
_ADAPTERS = {
    "duckdb": _Adapter("duckdb", "duckdb", "attach settings"),
    "sqlite": _Adapter("sqlite", "sqlite", ""),
    "postgres": _Adapter(
        "postgresql",
        "postgres",
        f"{_LOGIN} role search_path sslmode sslcert sslkey sslrootcert connect_timeout",
    ),
    "redshift": _Adapter(
        "redshift",
        "redshift",
        f"{_LOGIN} cluster_identifier=cluster_id profile=iam_profile region db_groups "
        "access_key_id secret_access_key is_serverless serverless_work_group serverless_acct_id",
    ),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "snowflake": _Adapter(
        "snowflake",
        "snowflake",
        "account host port user password role warehouse database schema authenticator token "
        "private_key private_key_file=private_key_path private_key_file_pwd=private_key_passphrase",
    ),
    "bigquery": _Adapter(
        "bigquery",
        "bigquery",
        "host=project,database dataset=dataset,schema location keyfile keyfile_json token "
        "refresh_token client_id client_secret token_uri impersonate_service_account scopes "
        "execution_project quota_project api_endpoint priority",
    ),
    "databricks": _Adapter(
        "databricks",
        "databricks",
        "host http_path catalog=catalog,database schema token client_id client_secret "
        "azure_client_id azure_client_secret",
    ),
    "spark": _Adapter("spark", "spark", ""),
}


@dataclass(repr=False)
class Target:
    name: str
    type: str
    output: dict[str, Any]
    is_default: bool
    others: dict[str, dict[str, Any]]
    """The profile's other outputs, with their Jinja still in."""

    @property
    def dialect(self) -> str:
        return dialect_of(self.type)

    def source(self, folder: Path) -> Source:
        if self.type not in _ADAPTERS:
            raise TidegaugeError(
                f'The dbt target "{self.name}" has the type "{self.type}", which tidegauge cannot '
                f"read. {suggest(self.type, _ADAPTERS)}"
            )
        options = self._options(_ADAPTERS[self.type].keys)
        settings: dict[str, Any] = {"url": f"{_ADAPTERS[self.type].scheme}://", "options": options}
        if self.type in ("duckdb", "sqlite"):
            settings["url"] += f"/{quote(str(folder / self._file()))}"
            if self.type == "duckdb":
                # dbt runs in the project's folder, and its views name files from there.
                options["settings"] = {"file_search_path": str(folder)} | options.get(
                    "settings", {}
                )
                attached = map(mapping, options.get("attach", []))
                options["attach"] = [one | {"path": str(folder / one["path"])} for one in attached]
        elif self.type == "spark":
            settings["options"] = self._spark()
        elif self.type == "redshift":
            options |= _REDSHIFT_SSL.get(str(self.output.get("sslmode")), {})
            if str(self.output.get("method")).startswith("iam"):
                options |= {"iam": True, "db_user": options.pop("user", None)}
        elif self.type == "databricks" and "host" in options:
            options["host"] = str(options["host"]).removeprefix("https://").rstrip("/")
        elif cap := self.output.get("maximum_bytes_billed"):
            settings["max_bytes"] = cap
        return Source.model_validate(settings)

    def _options(self, keys: str) -> dict[str, Any]:
        options = {}
        for key, _, spellings in (entry.partition("=") for entry in keys.split()):
            given = (self.output.get(name) for name in (spellings or key).split(","))
            if (value := next((v for v in given if v not in (None, "")), None)) is not None:
                options[key] = value
        return options

    def _file(self) -> Path:
        path = self.output.get("path") or mapping(self.output.get("schemas_and_paths")).get("main")
        if not path or str(path).startswith((":memory:", "md:", "motherduck:")):
            raise TidegaugeError(
                f'The dbt target "{self.name}" keeps its tables in memory or on MotherDuck, where '
                "tidegauge cannot read them. Give it the `path` of a file in profiles.yml."
            )
        return Path(path).expanduser()

    def _spark(self) -> dict[str, Any]:
        if (method := self.output.get("method")) != "session":
            raise TidegaugeError(
                f"tidegauge cannot reach Spark by dbt's method \"{method}\". In the project's "
                "tidegauge.yml, set `sources: {dbt: sc://HOST:15002}` to use Spark Connect."
            )
        return mapping(self.output.get("server_side_parameters"))


def dialect_of(adapter: str) -> str:
    return _ADAPTERS[adapter].dialect if adapter in _ADAPTERS else ""


def load_target(folder: Folder, name: str | None, profiles_dir: Path | str | None) -> Target:
    file = _find(folder, profiles_dir or dbt_variable("PROFILES_DIR"))
    profiles = read_yaml(file)
    if not folder.profile:
        raise TidegaugeError(f"{PROJECT_FILE} names no `profile`. Add one, as dbt needs it too.")
    if not (profile := mapping(profiles.get(folder.profile))):
        hint = suggest(folder.profile, map(str, profiles))
        raise TidegaugeError(f'{file} has no profile "{folder.profile}". {hint}')
    context = {"var": folder.vars.get}
    name = name or dbt_variable("TARGET")
    try:
        default = render(profile.get("target") or "default", context, f"`target` in {file}")
    except TidegaugeError:
        if not name:
            raise
        default = name
    outputs = {str(key): mapping(value) for key, value in mapping(profile.get("outputs")).items()}
    if (name := str(name or default)) not in outputs:
        hint = suggest(name, outputs)
        raise TidegaugeError(f'The profile "{folder.profile}" has no target "{name}". {hint}')
    output = render(outputs.pop(name), context, f'The target "{name}" in {file}')
    keep_secrets(output)
    return Target(name, str(output.get("type")), output, name == str(default), outputs)


def _find(folder: Folder, chosen: Path | str | None) -> Path:
    places = [Path(chosen).expanduser()] if chosen else [folder.path, Path(), Path.home() / ".dbt"]
    for place in places:
        if (file := place / "profiles.yml").is_file():
            return file
    looked = ", ".join(dict.fromkeys(str(place.resolve()) for place in places))
    raise TidegaugeError(f"There is no profiles.yml in {looked}. Name its folder: --profiles-dir.")
