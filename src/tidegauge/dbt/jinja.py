"""The part of dbt's Jinja that settings use: `env_var`, `var`, `ref`, `source` and filters."""

import os
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from tidegauge.errors import TidegaugeError, keep_secret

if TYPE_CHECKING:
    from jinja2 import Environment, Template


def render(value: Any, context: Mapping[str, Any], what: str) -> Any:
    """`value` with the Jinja in its text filled in. `what` names it in errors."""
    if isinstance(value, dict):
        return {key: render(item, context, what) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, context, what) for item in value]
    if not isinstance(value, str) or not ("{{" in value or "{%" in value or "{#" in value):
        return value
    try:
        return _template(value).render(context)
    except TidegaugeError as error:
        raise TidegaugeError(f"{what}: {error}") from None
    except Exception as error:  # A template can raise anything.
        raise TidegaugeError(
            f"{what} has Jinja that cannot be filled in: {error}. "
            "Only env_var, var, ref, source, this and target work here, not macros."
        ) from None


def env_var(name: str, default: Any = None) -> Any:
    value = os.environ.get(name, default)
    if value is None:
        raise TidegaugeError(f"the environment variable {name} is not set. Set it, as for dbt.")
    if name.startswith("DBT_ENV_SECRET"):
        keep_secret(value)
    return value


@lru_cache(maxsize=1024)
def _template(text: str) -> Template:
    return _environment().from_string(text)


@cache
def _environment() -> Environment:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    environment = SandboxedEnvironment(undefined=StrictUndefined, extensions=["jinja2.ext.do"])
    environment.globals["env_var"] = env_var
    # Whoever reads the setting converts its text.
    conversions = ("as_number", "as_bool", "as_native", "as_text")
    environment.filters.update(dict.fromkeys(conversions, lambda value: value))
    return environment
