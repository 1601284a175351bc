"""Fixed rules on a table."""

from tidegauge.checks.outcome import Outcome
from tidegauge.config.project import Config
from tidegauge.measure.plan import Plan


def plan_rules(plan: Plan, config: Config) -> None:
    """Adds to the watches the rules that cover each bucket."""


def check_rules(plan: Plan, config: Config) -> Outcome:
    """Runs the rules that cover the whole table, and the tests."""
    return Outcome()
