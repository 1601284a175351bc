"""What stands in for Redshift and Databricks, which have no emulator."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from datetime import UTC
from urllib.parse import urlsplit

# Redshift's own views and functions, as its manual describes them.
REDSHIFT_ON_POSTGRES = """
CREATE VIEW pg_catalog.svv_tables AS
SELECT table_catalog::text, table_schema::text, table_name::text FROM information_schema.tables;
CREATE VIEW pg_catalog.svv_columns AS
SELECT table_schema::text, table_name::text, column_name::text, data_type::text,
  ordinal_position::int FROM information_schema.columns;
CREATE FUNCTION pg_catalog.strtol(digits text, base int) RETURNS bigint
  RETURN ('x' || lpad(digits, 16, '0'))::bit(64)::bigint;
CREATE FUNCTION pg_catalog.datediff(unit text, first timestamp, last timestamp) RETURNS bigint
  RETURN extract(epoch FROM last - first) * 1000000;
"""
# Settings that only Redshift has become custom ones, of the same length.
_REDSHIFT_WORDS = {
    b"client_protocol_version": b"client.protocol_version",
    b"driver_version": b"driver.version",
    b"os_version": b"os.version",
    b"driver_discovery_version": b"driver.discovery_version",
    b"query_group": b"query.label",
    b"enable_case_sensitive_identifier": b"enable.case_sensitive_identifier",
}


@contextmanager
def redshift(postgres_url):
    """Yields a URL at which Redshift's driver reaches a PostgreSQL database."""
    import psycopg

    with psycopg.connect(postgres_url, options="-c allow_system_table_mods=on") as connection:
        connection.execute(REDSHIFT_ON_POSTGRES)
        # In Redshift's string literals a backslash escapes.
        database = connection.info.dbname
        connection.execute(f"ALTER DATABASE {database} SET standard_conforming_strings = off")
    port = urlsplit(postgres_url).port

    def pump(reader, writer, words):
        with suppress(OSError):
            writer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := reader.recv(1 << 16):
                for word, other in words.items():
                    data = data.replace(word, other)
                writer.sendall(data)
            writer.shutdown(socket.SHUT_RDWR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                back = (server, self.request, {b"server_version": b"server.version"})
                threading.Thread(target=pump, args=back, daemon=True).start()
                pump(self.request, server, _REDSHIFT_WORDS)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        url = postgres_url.replace(f":{port}/", f":{relay.server_address[1]}/")
        yield url.replace("postgresql:", "redshift:") + "/public?ssl=false"
        relay.shutdown()


class DatabricksConnection:
    """Takes the place of `databricks.sql.connect`, and runs statements on local Spark."""

    def __init__(self, spark, **arguments):
        self.session = spark.newSession()
        self.session.conf.set("spark.sql.session.timeZone", "UTC")
        self.session.sql(f"CREATE SCHEMA IF NOT EXISTS {arguments['schema']}")
        self.session.sql(f"USE {arguments['schema']}")

    def cursor(self):
        return self

    def execute(self, sql):
        # Only Delta tables can be replaced in one statement.
        if "CREATE OR REPLACE TABLE" in sql:
            self.session.sql(f"DROP TABLE IF EXISTS {sql.split('TABLE ')[1].split(' AS ')[0]}")
        frame = self.session.sql(sql.replace("CREATE OR REPLACE TABLE", "CREATE TABLE"))
        zoned = [field.dataType.typeName() == "timestamp" for field in frame.schema]
        self.rows = [
            tuple(v.astimezone(UTC) if z and v else v for v, z in zip(row, zoned, strict=True))
            for row in frame.collect()
        ]

    def fetchmany(self, size):
        rows, self.rows = self.rows[:size], self.rows[size:]
        return rows

    def fetchall(self):
        return self.rows

    def close(self):
        pass
