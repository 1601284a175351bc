"""Format 0001 of the store."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

VIEWS = {
    "sqlite": {
        "tidegauge_runs": r"""
            SELECT runs.id AS run_id, runs.environment, runs.as_of, runs.started_at,
            runs.finished_at, runs.status  FROM runs
        """,
        "tidegauge_results": r"""
            SELECT results.run_id, tables.environment, tables.source, tables.id AS table_id,
            tables.name AS table_name, results.as_of, results.status, results.score,
            results.bucket, results.rows AS row_count, results.findings, results.error  FROM
            results JOIN tables ON tables.id = results.table_id
        """,
        "tidegauge_incidents": r"""
            SELECT incidents.id AS incident_id, tables.environment, tables.source, tables.id AS
            table_id, tables.name AS table_name, incidents.state, incidents.severity,
            incidents.kind, incidents.title, incidents.since, incidents.bucket,
            incidents.opened_at, incidents.acknowledged_at, incidents.muted_until,
            incidents.resolved_at, incidents.resolution, incidents.historical,
            incidents.caused_by, incidents.owners  FROM incidents JOIN tables ON tables.id =
            incidents.table_id
        """,
        "tidegauge_metrics": r"""
            SELECT t.environment, t.source, t.id AS table_id, t.name AS table_name, w.id AS
            watch_id, w.active, w.time AS time_column, w.every AS bucket_size, w.timezone,
            w.filter AS row_filter, json_extract(s.value, '$[0]') AS column_name,
            json_extract(s.value, '$[1]') AS metric, json_extract(s.value, '$[2]') AS
            segment_column, json_extract(s.value, '$[3]') AS segment_value, b.bucket,
            datetime(b.start, 'unixepoch') AS bucket_utc, CAST(json_extract(b.metrics, '$[' ||
            s.key || ']') AS REAL) AS value FROM tables t JOIN watches w ON w.table_id = t.id JOIN
            buckets b ON b.watch_id = w.id CROSS JOIN json_each(replace(replace(w.series, '\\',
            '\u005c'), '\u0000', '\\x00')) s WHERE CAST(json_extract(b.metrics, '$[' || s.key ||
            ']') AS REAL) IS NOT NULL
        """,
    },
    "postgresql": {
        "tidegauge_runs": r"""
            SELECT runs.id AS run_id, runs.environment, runs.as_of, runs.started_at,
            runs.finished_at, runs.status  FROM runs
        """,
        "tidegauge_results": r"""
            SELECT results.run_id, tables.environment, tables.source, tables.id AS table_id,
            tables.name AS table_name, results.as_of, results.status, results.score,
            results.bucket, results.rows AS row_count, results.findings, results.error  FROM
            results JOIN tables ON tables.id = results.table_id
        """,
        "tidegauge_incidents": r"""
            SELECT incidents.id AS incident_id, tables.environment, tables.source, tables.id AS
            table_id, tables.name AS table_name, incidents.state, incidents.severity,
            incidents.kind, incidents.title, incidents.since, incidents.bucket,
            incidents.opened_at, incidents.acknowledged_at, incidents.muted_until,
            incidents.resolved_at, incidents.resolution, incidents.historical,
            incidents.caused_by, incidents.owners  FROM incidents JOIN tables ON tables.id =
            incidents.table_id
        """,
        "tidegauge_metrics": r"""
            SELECT t.environment, t.source, t.id AS table_id, t.name AS table_name, w.id AS
            watch_id, w.active, w.time AS time_column, w.every AS bucket_size, w.timezone,
            w.filter AS row_filter, s.entry ->> 0 AS column_name, s.entry ->> 1 AS metric, s.entry
            ->> 2 AS segment_column, s.entry ->> 3 AS segment_value, b.bucket,
            to_timestamp(b.start) AT TIME ZONE 'UTC' AS bucket_utc, CAST(s.number AS DOUBLE
            PRECISION) AS value FROM tables t JOIN watches w ON w.table_id = t.id JOIN buckets b
            ON b.watch_id = w.id CROSS JOIN ROWS FROM (
            json_array_elements(CAST(replace(replace(w.series, '\\', '\u005c'), '\u0000', '\\x00')
            AS JSON)), json_array_elements_text(CAST(b.metrics AS JSON))) s(entry, number) WHERE
            CAST(s.number AS DOUBLE PRECISION) IS NOT NULL
        """,
    },
}


def upgrade() -> None:

    op.create_table(
        "alert_log",
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("destination", sa.String(length=32), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("about", sa.Text(), nullable=False),
        sa.Column("incidents", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index(op.f("ix_alert_log_at"), "alert_log", ["at"], unique=False)
    op.create_table(
        "alert_outbox",
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("id", sa.String(length=32), nullable=False),
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("destination", sa.String(length=32), nullable=False),
        sa.Column("topic", sa.String(length=32), nullable=True),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("batch", sa.String(length=32), nullable=True),
        sa.Column("not_before", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("position"),
        sa.UniqueConstraint("id"),
    )
    op.create_index(
        op.f("ix_alert_outbox_destination"), "alert_outbox", ["destination"], unique=False
    )
    op.create_table(
        "alert_topics",
        sa.Column("id", sa.String(length=32), nullable=False),
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("destination", sa.String(length=32), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("told_at", sa.Double(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.Column("extent", sa.Double(), nullable=False),
        sa.Column("thread", sa.String(length=32), nullable=True),
        sa.Column("reference", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        op.f("ix_alert_topics_destination"), "alert_topics", ["destination"], unique=False
    )
    op.create_table(
        "dbt_catalogues",
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("assets", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("environment", "project"),
    )
    op.create_table(
        "dbt_invocations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("command", sa.Text(), nullable=False),
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key", "command", name="dbt_invocations_once"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("as_of", sa.DateTime(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("finished_at", sa.DateTime(), nullable=True),
        sa.Column("monitored_at", sa.DateTime(), nullable=True),
        sa.Column("status", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "rosters",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("config", sa.Text(), nullable=False),
        sa.Column("run_at", sa.DateTime(), nullable=False),
        sa.Column("table_ids", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tables",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("place", sa.Text(), nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("as_of", sa.DateTime(), nullable=False),
        sa.Column("checked_at", sa.DateTime(), nullable=False),
        sa.Column("time", sa.Text(), nullable=True),
        sa.Column("every", sa.Text(), nullable=True),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("newest_row", sa.DateTime(), nullable=True),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.Column("put_off", sa.Boolean(), nullable=False),
        sa.Column("ownership", sa.Text(), nullable=False),
        sa.Column("upstream", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("environment", "source", "name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "actions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("table_id", sa.Integer(), nullable=False),
        sa.Column("incident_id", sa.Integer(), nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("undone_at", sa.DateTime(), nullable=True),
        sa.Column("changes", sa.Text(), nullable=False),
        sa.Column("baselines", sa.Text(), nullable=False),
        sa.Column("lessons", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["table_id"],
            ["tables.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_actions_incident_id"), "actions", ["incident_id"], unique=False)
    op.create_index(op.f("ix_actions_number"), "actions", ["number"], unique=False)
    op.create_index(op.f("ix_actions_table_id"), "actions", ["table_id"], unique=False)
    op.create_table(
        "dbt_results",
        sa.Column("invocation_id", sa.Integer(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.Column("rows", sa.BigInteger(), nullable=True),
        sa.Column("failures", sa.BigInteger(), nullable=True),
        sa.Column("full_refresh", sa.Boolean(), nullable=False),
        sa.Column("finished", sa.Double(), nullable=False),
        sa.Column("message", sa.Text(), nullable=True),
        sa.Column("details", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["invocation_id"],
            ["dbt_invocations.id"],
        ),
        sa.PrimaryKeyConstraint("invocation_id", "node"),
    )
    op.create_index(op.f("ix_dbt_results_node"), "dbt_results", ["node"], unique=False)
    op.create_table(
        "details",
        sa.Column("table_id", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("result", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["table_id"],
            ["tables.id"],
        ),
        sa.PrimaryKeyConstraint("table_id"),
    )
    op.create_table(
        "incidents",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("table_id", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("since", sa.DateTime(), nullable=True),
        sa.Column("bucket", sa.DateTime(), nullable=True),
        sa.Column("opened_at", sa.DateTime(), nullable=False),
        sa.Column("resolved_at", sa.DateTime(), nullable=True),
        sa.Column("resolution", sa.Text(), nullable=True),
        sa.Column("historical", sa.Boolean(), nullable=False),
        sa.Column("caused_by", sa.Integer(), nullable=True),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.Column("acknowledged_at", sa.DateTime(), nullable=True),
        sa.Column("muted_until", sa.DateTime(), nullable=True),
        sa.Column("segments", sa.Text(), nullable=False),
        sa.Column("downstream", sa.Text(), nullable=False),
        sa.Column("owners", sa.Text(), nullable=False),
        sa.Column("findings", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["table_id"],
            ["tables.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_incidents_state"), "incidents", ["state"], unique=False)
    op.create_index("ix_incidents_table_state", "incidents", ["table_id", "state"], unique=False)
    op.create_table(
        "results",
        sa.Column("table_id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("as_of", sa.DateTime(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("bucket", sa.DateTime(), nullable=True),
        sa.Column("rows", sa.BigInteger(), nullable=True),
        sa.Column("findings", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.ForeignKeyConstraint(
            ["table_id"],
            ["tables.id"],
        ),
        sa.PrimaryKeyConstraint("table_id", "run_id"),
    )
    op.create_index(op.f("ix_results_run_id"), "results", ["run_id"], unique=False)
    op.create_table(
        "schemas",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("table_id", sa.Integer(), nullable=False),
        sa.Column("as_of", sa.DateTime(), nullable=False),
        sa.Column("columns", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["table_id"],
            ["tables.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_schemas_table_id"), "schemas", ["table_id"], unique=False)
    op.create_table(
        "watches",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("table_id", sa.Integer(), nullable=False),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("time", sa.Text(), nullable=True),
        sa.Column("every", sa.Text(), nullable=False),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("filter", sa.Text(), nullable=True),
        sa.Column("judged_until", sa.BigInteger(), nullable=True),
        sa.Column("series", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["table_id"],
            ["tables.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("table_id", "digest"),
    )
    op.create_table(
        "buckets",
        sa.Column("watch_id", sa.Integer(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("bucket", sa.DateTime(), nullable=False),
        sa.Column("metrics", sa.Text(), nullable=False),
        sa.Column("bands", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["watch_id"],
            ["watches.id"],
        ),
        sa.PrimaryKeyConstraint("watch_id", "start"),
    )
    connection = op.get_bind()
    for name, query in VIEWS[connection.dialect.name].items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")
