"""Where alerts go, and how often."""

from tidegauge.config.values import Model


class AlertSettings(Model):
    """The top-level keys about alerts."""
