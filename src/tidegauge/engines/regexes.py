"""Regular expressions that Python runs in an engine's place."""

import re
from functools import lru_cache


@lru_cache(maxsize=256)
def python_regex(pattern: str) -> re.Pattern[str]:
    """As in SQL, a final `$` is the very end. Python's would let a line break follow."""
    return re.compile(re.sub(r"(?<!\\)\$\Z", r"\\Z", pattern) if "(?m" not in pattern else pattern)
