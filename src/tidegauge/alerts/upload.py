"""Puts the report in a bucket on S3, GCS or Azure, with each vendor's default credentials."""

import os
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from tidegauge.errors import TidegaugeError, import_extra

HTML = "text/html; charset=utf-8"
Put = Callable[[str, bytes], Any]


def _s3(options: dict[str, Any]) -> Put:
    filesystem = import_extra("s3fs", "s3").S3FileSystem(skip_instance_cache=True, **options)
    return partial(filesystem.pipe_file, ContentType=HTML)


def _gcs(options: dict[str, Any]) -> Put:
    login = {"token": "anon"} if os.environ.get("STORAGE_EMULATOR_HOST") else {}
    driver = import_extra("gcsfs.core", "gcs").GCSFileSystem
    return partial(driver(skip_instance_cache=True, **login | options).pipe_file, content_type=HTML)


def _azure(options: dict[str, Any]) -> Put:
    driver = import_extra("adlfs", "azure").AzureBlobFileSystem
    settings = import_extra("azure.storage.blob", "azure").ContentSettings(content_type=HTML)
    filesystem = driver(skip_instance_cache=True, anon=False, **options)
    return partial(filesystem.pipe_file, content_settings=settings)


_CLOUDS = {"s3": _s3, "gs": _gcs, "az": _azure}


def check_address(url: str) -> None:
    scheme, _, path = url.partition("://")
    bucket = path.partition("/")[0]
    if scheme not in _CLOUDS or not bucket or set(path) & set("?@"):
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
        put = _CLOUDS[scheme](options)
        for key in (dated, path):
            put(str(key), html)
    except TidegaugeError:
        raise
    except Exception as error:  # The three vendors' clients share no base class.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise TidegaugeError(f"{reason}. Check the bucket and your cloud credentials.") from None
    return f"{scheme}://{path}"
