"""Puts the report in a bucket on S3, GCS or Azure, with each vendor's default credentials."""

from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from tidegauge.errors import TidegaugeError, import_extra
from tidegauge.store.objects import object_at

HTML = "text/html; charset=utf-8"


def _as_html(scheme: str) -> dict[str, Any]:
    if scheme == "az":
        blobs = import_extra("azure.storage.blob", "azure")
        return {"content_settings": blobs.ContentSettings(content_type=HTML)}
    return {"ContentType" if scheme == "s3" else "content_type": HTML}


def check_address(url: str) -> None:
    scheme, _, path = url.partition("://")
    bucket = path.partition("/")[0]
    if scheme not in ("s3", "gs", "az") or not bucket or set(path) & set("?@"):
        raise TidegaugeError(
            "A report is uploaded to s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH, "
            "with no credentials in the address."
        )


def upload(url: str, html: bytes, now: datetime, options: dict[str, Any]) -> str:
    """Writes a dated copy and then the latest, whose address it returns. Neither is made public."""
    check_address(url)
    scheme, _, given = url.partition("://")
    path = PurePosixPath(given)
    if len(path.parts) == 1 or path.suffix.lower() not in (".html", ".htm"):
        path /= "latest.html"
    stamp = f"{now:%Y-%m-%dT%H%M%SZ}"
    dated = path.with_stem(stamp if path.stem == "latest" else f"{path.stem}-{stamp}")
    try:
        filesystem = object_at(url, **options).filesystem
        for key in (dated, path):
            filesystem.pipe_file(str(key), html, **_as_html(scheme))
    except TidegaugeError:
        raise
    except FileNotFoundError:  # gcsfs gives only a URL.
        raise TidegaugeError(f"There is no bucket {path.parts[0]}. Check the name.") from None
    except Exception as error:  # The three vendors' clients share no base class.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise TidegaugeError(f"{reason}. Check the bucket and your cloud credentials.") from None
    return f"{scheme}://{path}"
