"""Snowflake, through its Python connector."""

import base64
import re
from datetime import timedelta
from typing import Any, ClassVar

from sqlglot import exp

from tidegauge.engines.address import Address
from tidegauge.engines.base import Engine
from tidegauge.engines.database import TAG, Database, Entry, given, rewrite_calls, table_at
from tidegauge.engines.sql import Sql
from tidegauge.engines.sql import name as quoted
from tidegauge.engines.tables import Column, Family, Table, family_of
from tidegauge.errors import TidegaugeError, import_extra

_EPOCH = "(CAST(DATE_PART(EPOCH_MICROSECOND, {0}) AS DOUBLE) / 1000000)"
_WHOLE_NUMBER = re.compile(r"NUMBER\(\d+, ?0\)")

_TABLES = """
SELECT table_catalog, table_schema, table_name, table_type, last_altered, row_count, bytes
FROM {catalog}.information_schema.tables
WHERE table_schema != 'INFORMATION_SCHEMA' AND COALESCE(UPPER(table_schema) = UPPER({schema}), TRUE)
"""


class Snowflake(Database):
    dialect = "snowflake"
    functions: ClassVar[dict[str, str]] = Engine.functions | {
        "TG_EPOCH_OF_DATE": _EPOCH.format("CAST({0} AS TIMESTAMP_NTZ)"),
        "TG_EPOCH_OF_TIMESTAMP": _EPOCH,
        "TG_EPOCH_OF_INSTANT": _EPOCH,
        # Without the dashes, digits would be read as seconds since 1970.
        "TG_EPOCH_OF_TEXT": "CASE WHEN {0} LIKE '____-__-__%' "
        f"THEN {_EPOCH.format('TRY_CAST({0} AS TIMESTAMP_TZ)')} END",
        "TG_TIMESTAMP": "CAST({0} AS TIMESTAMP_NTZ)",
        "TG_INSTANT": "CAST({0} AS TIMESTAMP_TZ)",
        # BITAND fails on the emulator's hashes, which pass 63 bits. The low bits stay the same.
        "TG_HASH": f"MOD(ABS(HASH({{all}})), {2**62})",
        # REGEXP_LIKE would have to match the whole text.
        "TG_SEARCH": "(REGEXP_INSTR({all}) > 0)",
    }
    default_budget = timedelta(minutes=10)
    timed_out = r"\(57014\)"
    refused = r"\((42501|57P03|28000)\)|not authorized|Incorrect username|JWT token is invalid"
    transient = (
        "^(OperationalError|InternalServerError|BadGatewayError|ServiceUnavailableError"
        "|GatewayTimeoutError|RequestTimeoutError|TooManyRequests|ReauthenticationRequest"
        r"|TokenExpiredError)|\(08003\)"
    )

    def configure(self) -> None:
        self.driver = import_extra("snowflake.connector", "snowflake")
        # `host` is the driver's own option here: the URL's host is the account.
        self.address = address = Address.of(self.source, own=("host", "port"))
        account = address.options.pop("account", None) or address.host
        self.account = account.removesuffix(".snowflakecomputing.com")
        self.catalog, self.schema = address.part(0, "database"), address.part(1, "schema")
        if not (self.account and self.catalog):
            raise TidegaugeError("Write a Snowflake URL like snowflake://USER@ACCOUNT/DATABASE.")
        self.identity = f"snowflake://{self.account.lower()}/{stored_name(self.catalog)}"

    def connect(self) -> Any:
        options = self.address.driver_options()
        parameters = {
            "QUERY_TAG": options.pop("query_tag", TAG),
            "TIMEZONE": "UTC",
            "STATEMENT_TIMEOUT_IN_SECONDS": self.whole_seconds,
            "ABORT_DETACHED_QUERY": True,
            "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
            "CLIENT_TELEMETRY_ENABLED": False,
        } | options.pop("session_parameters", {})
        if isinstance(key := options.get("private_key"), str):
            passphrases = ("private_key_passphrase", "private_key_file_pwd")
            first, second = (options.pop(name, None) for name in passphrases)
            options["private_key"] = _private_key(key, first or second)
        return self.driver.connect(
            session_parameters=parameters,
            **{"account": self.account, "application": TAG, "login_timeout": 60}
            | {"enable_server_session_keep_alive_auto_detection": False}
            | given(user=self.address.user, password=self.address.password)
            | given(database=self.catalog, schema=self.schema)
            | options,
        )

    def message_of(self, error: Exception) -> Exception | str:
        # The cause follows "SQL compilation error:" on a line of its own.
        return " ".join(str(error).splitlines()[:2])

    def adapt(self, tree: Sql) -> None:
        def search(arguments: list[Sql]) -> Sql:
            # Flags such as `(?i)` cannot stand in the pattern.
            text, pattern = arguments
            if not (flags := re.match(r"\(\?([ims]+)\)", pattern.name)):
                return exp.Anonymous(this="TG_SEARCH", expressions=arguments)
            rest = [exp.convert(v) for v in (pattern.name[flags.end() :], 1, 1, 0, flags[1])]
            return exp.Anonymous(this="TG_SEARCH", expressions=[text, *rest])

        rewrite_calls(tree, "TG_SEARCH", search)

    def list_entries(self, catalog: str | None, schema: str | None) -> list[Entry]:
        entries = []
        database = quoted(stored_name(catalog or ""))
        for *path, kind, altered, rows, size in self.ask(_TABLES, catalog=database, schema=schema):
            # A view's or an external table's metadata says nothing of its rows.
            known = kind == "BASE TABLE" and rows is not None and altered.timestamp() > 0
            version = f"{altered.isoformat()} {rows} {size}" if known else None
            entries.append(Entry(tuple(path), *((version, altered, rows) if known else ())))
        return entries

    def inspect(self, entry: Entry, table: Table) -> None:
        table.columns = [
            Column((name,), native, _family(native))
            for name, native, *_ in self.ask("DESCRIBE TABLE {table}", table=table_at(entry.path))
        ]


def stored_name(name: str) -> str:
    """A name as Snowflake keeps it: in upper case, unless it is or needs to be quoted."""
    return name.upper() if re.fullmatch(r"[A-Za-z_][\w$]*", name) else name.strip('"')


def _private_key(text: str, passphrase: str | None) -> Any:
    """From PEM text or base64 DER, as dbt profiles hold them."""
    keys = import_extra("cryptography.hazmat.primitives.serialization", "snowflake")
    password = passphrase.encode() if passphrase else None
    if text.lstrip().startswith("-"):
        return keys.load_pem_private_key(text.encode(), password)
    return keys.load_der_private_key(base64.b64decode(text), password)


def _family(native: str) -> Family:
    if _WHOLE_NUMBER.fullmatch(native):
        return Family.INTEGER
    return family_of(native.partition(" COLLATE")[0], "snowflake")
