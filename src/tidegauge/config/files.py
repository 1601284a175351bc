"""Options that settle what a file leaves ambiguous."""

from tidegauge.config.values import Model


class FileOptions(Model):
    """How to read a file. Each is worked out from the file when left out."""
