"""Files on S3, GCS and Azure, through fsspec."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from tidegauge.errors import TidegaugeError, import_extra, keep_secret
from tidegauge.filesystems import closed_at_exit

_DRIVERS = {
    **dict.fromkeys(("s3", "s3a"), ("s3fs", "s3")),
    **dict.fromkeys(("gs", "gcs"), ("gcsfs", "gcs")),
    **dict.fromkeys(("az", "abfs", "abfss"), ("adlfs", "azure")),
}
_SECRET_WORDS = ("secret", "key", "token", "password", "credential", "connection_string")
_VERSION_KEYS = ("size", "ETag", "etag", "generation")


def is_cloud(url: str) -> bool:
    return "://" in url and url.split("://")[0] in _DRIVERS


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    # Azure's `container@account` is an address, not a login.
    host = parts.netloc.rpartition("@")[2] if parts.password else parts.netloc
    query = "" if "=" in parts.query or not parts.query else f"?{parts.query}"
    return f"{parts.scheme}://{host}{parts.path}{query}".rstrip("/")


def listing(url: str, options: dict[str, Any]) -> tuple[Any, str, dict[str, str]]:
    """The file system, the URL's path in it, and a fingerprint of each file at or below that."""
    import_extra(*_DRIVERS[url.split("://")[0]])
    import fsspec

    for key, value in options.items():
        if isinstance(value, str) and any(word in key.lower() for word in _SECRET_WORDS):
            keep_secret(value)
    with explained(url):
        # A cached listing would hide new files from a long-running process.
        filesystem, path = fsspec.core.url_to_fs(url, skip_instance_cache=True, **options)
        closed_at_exit(filesystem)
        found = filesystem.glob(path, detail=True) if "*" in path else {}
        # On one file, adlfs's `find` gives no details.
        if not found and filesystem.isfile(path):
            found = {path: filesystem.info(path)}
        found = found or filesystem.find(path, detail=True)
    files = {name: info for name, info in found.items() if info["type"] == "file"}
    return (
        filesystem,
        path,
        {
            name: "-".join(str(info[key]) for key in _VERSION_KEYS if key in info)
            for name, info in files.items()
        },
    )


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The three vendors' clients share no base class.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise TidegaugeError(
            f"Cannot read {name}: {reason}. Check the address and your cloud credentials."
        ) from None
