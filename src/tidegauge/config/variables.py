"""`${NAME}` in the config stands for an environment variable."""

import os
import re
from urllib.parse import unquote

from tidegauge.config.document import Keys
from tidegauge.errors import keep_secret

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^{}]*))?\}")
_SECRET_NAME = re.compile("pass|pwd|secret|token|key|hook|credential|auth|signature", re.I)
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:(\S+)@")
# Only `monitor` needs these, and it refuses one that is unset; `check` runs without them.
_FOR_SENDING = ("alerts", "heartbeat")


def expand(text: str, keys: Keys) -> str:
    """Fills in `${NAME}` and `${NAME:-default}`; `$${NAME}` is the text `${NAME}`."""
    for_sending = bool(keys) and keys[0] in _FOR_SENDING
    # A schema or a folder is often a variable too, and messages would be useless without it.
    holds_secrets = "options" in keys and _SECRET_NAME.search(str(keys[-1]))

    def fill(match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if value := os.environ.get(name):
            if holds_secrets or _SECRET_NAME.search(name) or (for_sending and "://" in value):
                keep_secret(value)
            return value
        if default is not None:
            return default
        if for_sending:
            return match[0]
        raise ValueError(
            f"the environment variable {name} is empty or not set. "
            f"Set it, or give a default: ${{{name}:-value}}"
        )

    text = _VARIABLE.sub(fill, text)
    if password := _URL_PASSWORD.search(text):
        keep_secret(password[1])
        keep_secret(unquote(password[1]))
    return text
