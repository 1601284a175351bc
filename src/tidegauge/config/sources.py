"""Where tables live, and the limits on reading them."""

from typing import Any, Literal

from pydantic import ByteSize, Field

from tidegauge.config.values import Duration, Model


class Source(Model):
    url: str = Field(repr=False)
    """A file, folder, glob or database URL."""
    options: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Passed to the driver, for what a URL cannot hold."""
    engine: Literal["spark"] | None = None
    """Run the SQL on Spark, and not where the data lives."""
    timeout: Duration | None = None
    """For each query: 10 minutes if left out, an hour on Spark. `0` lifts it."""
    budget: Duration | None = None
    """A run's query time, after which column checks wait for the next run.

    10 minutes on Snowflake, Databricks and Redshift if left out. `0` lifts it.
    """
    budget_bytes: ByteSize = ByteSize(100 * 10**9)
    """The same for the bytes that BigQuery bills in a run. `0` lifts it."""
    max_bytes: ByteSize = ByteSize(100 * 10**9)
    """BigQuery refuses, at no charge, a query that would bill more. `0` lifts it."""
