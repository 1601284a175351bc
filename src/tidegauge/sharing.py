"""Uploads the report, or sends it by email or chat."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from tidegauge.alerts import reports
from tidegauge.alerts.channels.base import File
from tidegauge.alerts.flags import Flags
from tidegauge.alerts.sending import Delivery
from tidegauge.alerts.upload import check_address, upload
from tidegauge.config.project import Config
from tidegauge.errors import TidegaugeError
from tidegauge.render import story
from tidegauge.render.stored import stored_report
from tidegauge.store import Store, browse


def send_report(
    store: Store,
    to: Sequence[str],
    config: Config,
    *,
    flags: Flags | None = None,
    clouds: dict[str, dict[str, Any]] | None = None,
    file_name: str | None = "tidegauge-report.html",
    **contents: Any,
) -> list[Delivery]:
    """`to` holds bucket URLs and names of routes. One that fails does not stop the others.

    `clouds` has the options of each URL scheme's fsspec driver, and `contents` are those of
    `stored_report`. With no `file_name`, a channel gets only the link to `report_url`.
    """
    if not to:
        raise TidegaugeError(
            "Say where the report goes: s3://BUCKET/PATH, gs://…, az://…, or a route of `alerts`, "
            "such as email."
        )
    urls, names = [one for one in to if "://" in one], [one for one in to if "://" not in one]
    for url in urls:
        check_address(url)
    router = (flags or Flags()).router(config.alerts if names else [])
    has_link = bool(config.report_url)
    chosen = {d.key: d for name in names for d in reports.recipients(router, name, has_link)}
    page, now = stored_report(store, **contents).encode(), datetime.now(UTC)
    message = reports.announcement(_headline(store, contents), config.report_url, now)
    deliveries = []
    for url in urls:
        try:
            address = upload(url, page, now, (clouds or {}).get(url.partition(":")[0], {}))
            deliveries.append(Delivery(address, message, "sent"))
        except TidegaugeError as error:
            deliveries.append(Delivery(url, message, "failed", str(error)))
    file = File(file_name, page) if file_name else None
    return deliveries + [reports.post(to, message, file) for to in chosen.values()]


def _headline(store: Store, contents: dict[str, Any]) -> str:
    with store.reading() as connection:
        environment = contents.get("environment") or browse.environments(connection)[0]
        run = browse.latest_run(connection, environment, contents.get("tables", ()), 1)
    assert run
    return story.headline(run)
