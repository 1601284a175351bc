"""Google BigQuery, through its client library. Every query has a cap on the bytes it may bill."""

import json
from collections.abc import Iterator
from importlib import import_module
from typing import Any, ClassVar

from pydantic import ByteSize

from tidegauge.engines.address import Address, keep_secrets
from tidegauge.engines.base import Engine, Row
from tidegauge.engines.database import (
    TAG,
    Database,
    Entry,
    as_one_text,
    given,
    rewrite_calls,
)
from tidegauge.engines.quantiles import rank_for_quantiles
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import Column, Family, Table
from tidegauge.errors import TidegaugeError, import_extra, suggest

_EPOCH = "(UNIX_MICROS({0}) / 1e6)"
_FAMILIES = {
    "INTEGER": Family.INTEGER,
    "INT64": Family.INTEGER,
    "FLOAT": Family.FLOAT,
    "FLOAT64": Family.FLOAT,
    "NUMERIC": Family.DECIMAL,
    "BIGNUMERIC": Family.DECIMAL,
    "STRING": Family.TEXT,
    "BOOLEAN": Family.BOOLEAN,
    "BOOL": Family.BOOLEAN,
    "DATE": Family.DATE,
    "DATETIME": Family.TIMESTAMP,
    "TIMESTAMP": Family.INSTANT,
}
_INGESTED_AT = Column(("_PARTITIONTIME",), "TIMESTAMP", Family.INSTANT)
_OAUTH = ("token", "refresh_token", "client_id", "client_secret", "token_uri")
_OPTIONS = (
    *_OAUTH,
    *("keyfile", "keyfile_json", "impersonate_service_account", "scopes", "location", "priority"),
    *("execution_project", "quota_project", "api_endpoint"),
)
_OVER_CAP = "exceeded limit for bytes billed"
_RETRY_SECONDS = 10


class BigQuery(Database):
    dialect = "bigquery"
    functions: ClassVar[dict[str, str]] = Engine.functions | {
        "TG_EPOCH_OF_DATE": "(UNIX_DATE({0}) * 864e2)",
        "TG_EPOCH_OF_TIMESTAMP": _EPOCH.format("CAST({0} AS TIMESTAMP)"),
        "TG_EPOCH_OF_INSTANT": _EPOCH,
        "TG_EPOCH_OF_TEXT": _EPOCH.format("SAFE_CAST({0} AS TIMESTAMP)"),
        "TG_TIMESTAMP": "CAST({0} AS DATETIME)",
        "TG_INSTANT": "CAST({0} AS TIMESTAMP)",
        "TG_DOUBLE": "CAST({0} AS FLOAT64)",
        "TG_FINITE": "CASE WHEN ABS(CAST({0} AS FLOAT64)) < 1e150 THEN CAST({0} AS FLOAT64) END",
        "TG_TEXT": "CAST({0} AS STRING)",
        "TG_HASH": "(FARM_FINGERPRINT({0}) & 9223372036854775807)",
        "TG_SEARCH": "REGEXP_CONTAINS({0}, {1})",
    }
    timed_out = "^TimeoutError|Job timed out|Job execution was cancelled"
    refused = "^(Unauthorized|RefreshError|DefaultCredentialsError)|Access Denied|[qQ]uota exceeded"
    transient = (
        "^(RetryError|ConnectionError|TransportError|InternalServerError|BadGateway"
        "|ServiceUnavailable|GatewayTimeout|TooManyRequests)|rateLimitExceeded"
    )

    def configure(self) -> None:
        self.driver = import_extra("google.cloud.bigquery", "bigquery")
        address = Address.of(self.source)
        self.options = address.options
        self.catalog = self.options.pop("project", None) or address.host
        self.schema = address.part(0, "dataset")
        if not self.catalog:
            raise TidegaugeError("Write a BigQuery URL like bigquery://PROJECT/DATASET.")
        for key in self.options.keys() - _OPTIONS:
            raise TidegaugeError(f'BigQuery has no option "{key}". {suggest(key, _OPTIONS)}')
        self.identity = f"bigquery://{self.catalog}"
        self.metered = True
        self._billed: list[int] = []
        # The library's own retries go on for ten minutes.
        self.retry = self.driver.DEFAULT_RETRY.with_timeout(_RETRY_SECONDS)

    def connect(self) -> Any:
        options = self.options
        return self.driver.Client(
            project=options.get("execution_project") or self.catalog,
            credentials=self._credentials(),
            location=options.get("location"),
            client_options=given(
                api_endpoint=options.get("api_endpoint"),
                quota_project_id=options.get("quota_project"),
            ),
        )

    def _credentials(self) -> Any:
        options = self.options
        scopes = options.get("scopes") or ["https://www.googleapis.com/auth/cloud-platform"]
        scopes = scopes.split(",") if isinstance(scopes, str) else scopes
        key = options.get("keyfile_json")
        if options.get("keyfile"):
            key = (self.folder / options["keyfile"]).expanduser().read_text()
        if key:
            keep_secrets(key := json.loads(key) if isinstance(key, str) else key)
            accounts = import_module("google.oauth2.service_account").Credentials
            credentials = accounts.from_service_account_info(key, scopes=scopes)
        elif options.get("token") or options.get("refresh_token"):
            users = import_module("google.oauth2.credentials").Credentials
            credentials = users(**{name: options.get(name) for name in _OAUTH})
        else:
            credentials, _ = import_module("google.auth").default(scopes=scopes)
        if account := options.get("impersonate_service_account"):
            impersonated = import_module("google.auth.impersonated_credentials").Credentials
            return impersonated(credentials, account, scopes)
        return credentials

    def submit(self, sql: str, **settings: Any) -> Any:
        config = self.driver.QueryJobConfig(
            labels={"application": TAG},
            **given(
                maximum_bytes_billed=int(self.source.max_bytes),
                job_timeout_ms=round(self.timeout * 1000),
                priority=self.options.get("priority", "").upper(),
                default_dataset=self.schema and f"{self.catalog}.{self.schema}",
            ),
            **settings,
        )
        return self.connection.query(sql, config, retry=self.retry, job_retry=None, timeout=60)

    def run(self, sql: str) -> list[Row]:
        return [row for batch in self.stream(sql, 50_000) for row in batch]

    def stream(self, sql: str, size: int) -> Iterator[list[Row]]:
        job = self.submit(sql)
        try:
            wait = self.timeout + 60 if self.timeout else None
            rows = job.result(page_size=size, retry=self.retry, job_retry=None, timeout=wait)
        except TimeoutError, KeyboardInterrupt:
            job.cancel(retry=self.retry)  # Or it would go on, and bill.
            raise
        self._billed.append(job.total_bytes_billed or job.total_bytes_processed or 0)
        for page in rows.pages:
            if page.num_items:
                yield [tuple(row.values()) for row in page]

    def estimate(self, query: Sql) -> str | None:
        job = self.attempt(lambda: self.submit(self.render(query), dry_run=True))
        size = job.total_bytes_processed or 0
        over = ", which is over `max_bytes`" if 0 < self.source.max_bytes < size else ""
        return f"reads up to {_bytes(size)}{over}"

    def over_budget(self) -> bool:
        return super().over_budget() or 0 < self.source.budget_bytes <= sum(self._billed)

    def explained(self, error: Exception) -> TidegaugeError:
        if _OVER_CAP in str(error):
            # Not a `QueryError`, or the same bytes would be billed in smaller queries.
            return TidegaugeError(
                f"A query would bill more than {_bytes(self.source.max_bytes)}, so it was not run. "
                "Shorten `history`, set `partition` or `where`, or raise the source's `max_bytes`."
            )
        return super().explained(error)

    def may_pass(self, error: Exception) -> bool:
        return _OVER_CAP not in str(error) and super().may_pass(error)

    def message_of(self, error: Exception) -> Exception | str:
        details = getattr(error, "errors", None)
        return details[0].get("message", error) if details else error

    def list_entries(self, catalog: str | None, schema: str | None) -> list[Entry]:
        def listing() -> list[Entry]:
            client, limits = self.connection, {"retry": self.retry, "timeout": 60}
            found = (
                [schema]
                if schema
                else [d.dataset_id for d in client.list_datasets(catalog, **limits)]
            )
            return [
                Entry((table.project, table.dataset_id, table.table_id))
                for dataset in found
                for table in client.list_tables(f"{catalog}.{dataset}", **limits)
            ]

        return self.attempt(listing)

    def _metadata(self, entry: Entry) -> Any:
        name = ".".join(entry.path)
        return self.attempt(lambda: self.connection.get_table(name, retry=self.retry, timeout=60))

    def inspect(self, entry: Entry, table: Table) -> None:
        metadata = self._metadata(entry)
        table.columns = _columns((), metadata.schema)
        # Streamed rows count in neither the time nor the size.
        if metadata.table_type == "TABLE" and metadata.modified and not metadata.streaming_buffer:
            table.modified_at, table.rows = metadata.modified, metadata.num_rows
            table.version = f"{metadata.modified.isoformat()} {metadata.num_rows}"
        if partitioning := metadata.time_partitioning:
            table.partition = (
                table.column(partitioning.field) if partitioning.field else _INGESTED_AT
            )

    def adapt(self, tree: Sql) -> None:
        rank_for_quantiles(tree)
        rewrite_calls(
            tree, "TG_HASH", lambda values: template("TG_HASH(:x)", x=as_one_text(values))
        )


def _columns(parent: tuple[str, ...], fields: list[Any]) -> list[Column]:
    columns = []
    for field in fields:
        path, native = (*parent, field.name), field.field_type
        if field.mode == "REPEATED":
            columns.append(Column(path, f"ARRAY<{native}>", Family.OTHER))
        else:
            columns.append(Column(path, native, _FAMILIES.get(native, Family.OTHER)))
            columns += _columns(path, field.fields)
    return columns


def _bytes(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
