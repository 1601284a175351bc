"""Where tables live, and the limits on reading them."""

from typing import Any, Literal

from pydantic import Field

from tidegauge.config.values import Duration, Model


class Source(Model):
    url: str
    """A file, folder, glob or database URL."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Passed to the driver, for what a URL cannot hold."""
    engine: Literal["spark"] | None = None
    """Run the SQL on Spark, and not where the data lives."""
    timeout: Duration | None = None
    """For each query."""
