"""Databricks SQL warehouses and clusters, through the Databricks SQL connector."""

from contextlib import suppress
from datetime import UTC, timedelta
from typing import Any

from tidegauge.engines.address import Address
from tidegauge.engines.database import CONNECT_SECONDS, TAG, Entry, given
from tidegauge.engines.sparksql import SparkSql
from tidegauge.engines.tables import Table
from tidegauge.errors import QueryError, TidegaugeError, import_extra, keep_secret

# Entries of a Delta table's history that change no row.
_UPKEEP = ("OPTIMIZE", "VACUUM", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "COMPUTE STATS")


class Databricks(SparkSql):
    dialect = "databricks"
    default_budget = timedelta(minutes=10)
    timed_out = "QUERY_EXECUTION_TIMEOUT|[qQ]uery has been timed out"
    refused = "INSUFFICIENT_PERMISSIONS|PERMISSION_DENIED|Invalid access token|SQLSTATE: 42501"
    transient = (
        "^(RequestError|MaxRetryDurationError|SessionAlreadyClosedError|ConnectError)"
        "|Invalid SessionHandle|TEMPORARILY_UNAVAILABLE"
    )

    def configure(self) -> None:
        self.driver = import_extra("databricks.sql", "databricks")
        self.address = address = Address.of(self.source)
        options = address.options
        self.catalog, self.schema = address.part(0, "catalog"), address.part(1, "schema")
        self.token = options.pop("token", None) or options.pop("access_token", address.password)
        self.client = (options.pop("client_id", None), options.pop("client_secret", None))
        if not (address.host and options.get("http_path")):
            raise TidegaugeError(
                "Write a Databricks URL like databricks://HOST/CATALOG?http_path=…"
            )
        # With none of these the driver would open a browser and wait.
        if not (self.token or all(self.client) or options.get("azure_client_secret")):
            raise TidegaugeError(
                "Databricks needs a `token`, or a `client_id` and `client_secret`."
            )
        self.identity = f"databricks://{address.host}/{self.catalog or ''}"

    def connect(self) -> Any:
        options = self.address.driver_options()
        options["auth_type"] = "azure-sp-m2m" if options.get("azure_client_secret") else None
        session = {"TIMEZONE": "UTC", "STATEMENT_TIMEOUT": str(self.whole_seconds)}
        return self.driver.connect(
            server_hostname=self.address.host,
            access_token=self.token or self._exchange_secret(),
            session_configuration=options.pop("session_configuration", {}) | session,
            **{"query_tags": {"application": TAG}, "user_agent_entry": TAG}
            | {"enable_telemetry": False, "_retry_stop_after_attempts_duration": 300}
            | given(catalog=self.catalog, schema=self.schema)
            | options,
        )

    def _exchange_secret(self) -> str | None:
        """A service principal's OAuth token."""
        import httpx

        if not all(self.client):
            return None
        response = httpx.post(
            f"https://{self.address.host}/oidc/v1/token",
            auth=self.client,
            data={"grant_type": "client_credentials", "scope": "all-apis"},
            timeout=CONNECT_SECONDS,
        )
        token: str = response.raise_for_status().json()["access_token"]
        keep_secret(token)
        return token

    def inspect(self, entry: Entry, table: Table) -> None:
        super().inspect(entry, table)
        # Only Delta tables have a history.
        with suppress(QueryError):
            history = self.ask("DESCRIBE HISTORY {table} LIMIT 100", table=table.sql)
            for version, at, _, _, operation, *_ in history:
                if not operation.startswith(_UPKEEP):
                    table.modified_at = at if at.tzinfo else at.replace(tzinfo=UTC)
                    table.version = f"{version} {at.isoformat()}"
                    break
