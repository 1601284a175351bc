"""Alert `meta`: whom to tell about a table or a test, where and how often."""

from typing import Any

from tidegauge.dbt.arguments import as_number
from tidegauge.dbt.folder import mapping
from tidegauge.dbt.manifest import Manifest, Node, names

_ELEMENTARY_TAG = "elementary-tests"


def alert_settings(node: Node, manifest: Manifest) -> dict[str, Any]:
    """As the native keys `owner`, `subscribers`, `tags`, `channel` and `remind`."""
    meta = node.meta | mapping(node.meta.get("alerts_config"))
    hours = meta.get("alert_suppression_interval")
    what = f"alert_suppression_interval of {node.key}"
    settings = {
        "owner": manifest.owners(node),
        "subscribers": names(meta.get("subscribers")),
        "tags": [tag for tag in names(node.tags, meta.get("tags")) if tag != _ELEMENTARY_TAG],
        "channel": str(meta.get("channel") or ""),
        "remind": hours is not None and f"{as_number(hours, what):g}h",
    }
    return {key: value for key, value in settings.items() if value}
