"""tidegauge send-report"""

import sys
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from tidegauge.cli.monitor import describe
from tidegauge.cli.options import Unused
from tidegauge.cli.report import ElementaryFlags, ReportFlags
from tidegauge.errors import TidegaugeError, keep_secret


@Parameter(name="*", group="Buckets")
@dataclass(kw_only=True)
class BucketFlags:
    s3_bucket_name: str | None = None
    """In place of an s3:// address."""
    gcs_bucket_name: str | None = None
    """In place of a gs:// address."""
    azure_container_name: str | None = None
    """In place of an az:// address."""
    bucket_file_path: str = ""
    """The path in the bucket that one of the three flags above names."""
    s3_endpoint_url: str | None = None
    """For a service that is like S3."""
    aws_profile_name: str | None = None
    """A profile of the AWS config files."""
    aws_region_name: str | None = None
    """The bucket's region."""
    aws_access_key_id: str | None = None
    """In place of AWS's default credentials."""
    aws_secret_access_key: str | None = None
    """The secret of that key."""
    aws_session_token: str | None = None
    """For a temporary key."""
    google_service_account_path: str | None = None
    """A key file, in place of Google's default credentials."""
    google_project_name: str | None = None
    """The bucket's project."""
    azure_connection_string: str | None = None
    """In place of Azure's default credentials."""
    s3_acl: Unused = None
    update_bucket_website: Unused = None

    def urls(self) -> list[str]:
        if self.s3_acl not in (None, "private") or self.update_bucket_website == "true":
            raise TidegaugeError(
                "tidegauge does not change who can read a bucket. Leave out --s3-acl and "
                "--update-bucket-website, and set that up on the bucket itself."
            )
        named = {"s3": self.s3_bucket_name, "gs": self.gcs_bucket_name}
        named["az"] = self.azure_container_name
        return [f"{s}://{bucket}/{self.bucket_file_path}" for s, bucket in named.items() if bucket]

    def clouds(self) -> dict[str, dict[str, Any]]:
        keep_secret(self.aws_secret_access_key)
        keep_secret(self.aws_session_token)
        keep_secret(self.azure_connection_string)
        options: dict[str, dict[str, Any]] = {
            "s3": {
                "endpoint_url": self.s3_endpoint_url,
                "profile": self.aws_profile_name,
                "key": self.aws_access_key_id,
                "secret": self.aws_secret_access_key,
                "token": self.aws_session_token,
                "client_kwargs": self.aws_region_name and {"region_name": self.aws_region_name},
            },
            "gs": {"token": self.google_service_account_path, "project": self.google_project_name},
            "az": {"connection_string": self.azure_connection_string},
        }
        return {s: {k: v for k, v in given.items() if v} for s, given in options.items()}


@Parameter(name="*", group="Chat")
@dataclass(kw_only=True)
class ChatFlags:
    slack_token: Annotated[str | None, Parameter(alias="-st")] = None
    """A Slack bot token with files:write."""
    slack_channel_name: Annotated[str | None, Parameter(alias="-ch")] = None
    """The channel for --slack-token."""
    slack_webhook: Annotated[str | None, Parameter(alias="-sw")] = None
    """Gets the link to --report-url, and no file."""
    file_name: Annotated[str, Parameter(alias="--slack-file-name")] = "tidegauge-report.html"
    """The attachment's name."""
    report_url: str | None = None
    """Where the report can be read, for the message to link to."""
    disable: Literal["html_attachment"] | None = None
    """Send only the link."""


def send_report(
    *to: str,
    report: ReportFlags | None = None,
    buckets: BucketFlags | None = None,
    chat: ChatFlags | None = None,
    edr: ElementaryFlags | None = None,
) -> int:
    """Upload or mail the report. What it holds is chosen as for `report`.

    Parameters
    ----------
    to
        s3://BUCKET/PATH, gs://…, az://…, or a route of `alerts` by its name or channel.
    """
    from tidegauge import sharing
    from tidegauge.alerts.flags import Flags
    from tidegauge.config.load import load_config
    from tidegauge.config.project import Config
    from tidegauge.render.terminal import Screen

    report, buckets, chat = report or ReportFlags(), buckets or BucketFlags(), chat or ChatFlags()
    file = report.config_file()
    loaded = load_config(file) if file else Config.model_construct()
    loaded.report_url = chat.report_url or loaded.report_url
    flags = Flags(
        slack_webhook=chat.slack_webhook,
        slack_token=chat.slack_token,
        slack_channel_name=chat.slack_channel_name,
    )
    places = [*to, *buckets.urls()]
    if flags != Flags():
        places.append("slack")
        loaded.alerts = [route for route in loaded.alerts if route.channel[0] != "slack"]
    with report.open() as opened:
        deliveries = sharing.send_report(
            opened,
            places,
            loaded,
            flags=flags,
            clouds=buckets.clouds(),
            file_name=None if chat.disable else chat.file_name,
            **report.contents(opened),
        )
    for delivery in deliveries:
        screen = Screen(sys.stderr if delivery.status == "failed" else sys.stdout)
        screen.lines(describe(delivery), "", indent=0)
    return 2 if any(delivery.status == "failed" for delivery in deliveries) else 0
