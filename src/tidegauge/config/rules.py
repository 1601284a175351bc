"""What people know about a table: rules on its columns and rows, and SQL tests."""

from tidegauge.config.values import Model


class ColumnRules(Model):
    """The rule keys of a column."""


class TableRules(Model):
    """The rule keys of a table."""
