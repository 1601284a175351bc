"""One object on S3, GCS or Azure that is only ever written on condition of its version."""

import json
import os
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple
from uuid import uuid4

from tidegauge.errors import import_extra
from tidegauge.filesystems import closed_at_exit


class ConflictError(Exception):
    """Another writer came first."""


class Stamp(NamedTuple):
    version: str | None
    """None if there is no such object."""
    size: int = 0


class CloudObject(ABC):
    version_key: ClassVar[str]

    def __init__(self, filesystem: Any, path: str) -> None:
        self.filesystem, self.path = filesystem, path
        self.bucket, _, self.key = path.partition("/")

    def beside(self, suffix: str) -> CloudObject:
        return type(self)(self.filesystem, self.path + suffix)

    def stamp(self) -> Stamp:
        self.filesystem.invalidate_cache()
        try:
            info = self.filesystem.info(self.path)
        except FileNotFoundError:
            return Stamp(None)
        return Stamp(str(info[self.version_key]).strip('"'), info["size"])

    def read(self) -> tuple[str | None, bytes]:
        """A version and its content, never a mix of two."""
        version = self.stamp().version
        while version is not None:
            content = self.filesystem.cat_file(self.path)
            before, version = version, self.stamp().version
            if before == version:
                return version, content
        return None, b""

    def write(self, content: bytes, replaces: str | None) -> str:
        """Gives the new version. `replaces` is None for an object that must not exist yet."""
        try:
            return self._put(content, replaces).strip('"')
        except ConflictError, FileExistsError:
            # A client that retries after a lost answer meets its own write.
            version, found = self.read()
            if version is None or found != content:
                raise ConflictError from None
            return version
        except FileNotFoundError:  # gcsfs gives only a URL.
            raise FileNotFoundError(f"there is no bucket {self.bucket}") from None

    @abstractmethod
    def _put(self, content: bytes, replaces: str | None) -> str: ...


class S3Object(CloudObject):
    version_key = "ETag"
    _CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")

    def _put(self, content: bytes, replaces: str | None) -> str:
        # `pipe_file` would send a large object in parts, which cannot carry the condition.
        request = {"Bucket": self.bucket, "Key": self.key, "Body": content}
        request |= {"IfMatch": f'"{replaces}"'} if replaces else {"IfNoneMatch": "*"}
        try:
            return str(self.filesystem.call_s3("put_object", **request)["ETag"])
        except OSError as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if code in self._CONFLICTS:
                raise ConflictError from None
            raise


class GoogleObject(CloudObject):
    version_key = "generation"

    def _put(self, content: bytes, replaces: str | None) -> str:
        """gcsfs raises FileExistsError for a condition that fails."""
        uploads = self.filesystem.base.replace("/storage/v1/", "/upload/storage/v1/")
        # In parts, since the emulator fake-gcs-server ignores the condition of a plain upload.
        boundary = uuid4().hex
        start = f"\r\n--{boundary}\r\nContent-Type: application/"
        head = f"{start}json\r\n\r\n{json.dumps({'name': self.key})}{start}octet-stream\r\n\r\n"
        answer = self.filesystem.call(
            "POST",
            f"{uploads}b/{self.bucket}/o",
            uploadType="multipart",
            ifGenerationMatch=replaces or "0",
            headers={"Content-Type": f"multipart/related; boundary={boundary}"},
            data=head.lstrip().encode() + content + f"\r\n--{boundary}--".encode(),
            json_out=True,
        )
        return str(answer["generation"])


class AzureObject(CloudObject):
    version_key = "etag"

    def _put(self, content: bytes, replaces: str | None) -> str:
        core = import_extra("azure.core", "azure")
        errors = import_extra("azure.core.exceptions", "azure")
        unchanged = {"etag": f'"{replaces}"', "match_condition": core.MatchConditions.IfNotModified}
        condition = unchanged if replaces else {"overwrite": False}
        try:
            return str(self.filesystem.pipe_file(self.path, content, **condition)["etag"])
        except errors.ResourceModifiedError:
            raise ConflictError from None


_PROVIDERS: dict[str, tuple[type[CloudObject], str, str, str]] = {
    **dict.fromkeys(("s3", "s3a"), (S3Object, "s3fs", "S3FileSystem", "s3")),
    # The plain class, which asks nothing about the bucket over gRPC.
    **dict.fromkeys(("gs", "gcs"), (GoogleObject, "gcsfs.core", "GCSFileSystem", "gcs")),
    **dict.fromkeys(
        ("az", "abfs", "abfss"), (AzureObject, "adlfs", "AzureBlobFileSystem", "azure")
    ),
}


def object_at(url: str, **options: Any) -> CloudObject:
    """`options` go to the fsspec driver."""
    scheme, _, path = url.partition("://")
    kind, module, name, extra = _PROVIDERS[scheme]
    driver = getattr(import_extra(module, extra), name)
    defaults = driver._get_kwargs_from_urls(url) | {"skip_instance_cache": True}
    if kind is AzureObject:
        defaults["anon"] = False
    elif kind is GoogleObject and os.getenv("STORAGE_EMULATOR_HOST", "") not in ("", "default"):
        defaults["token"] = "anon"  # As Google's client does, so that no emulator gets a login.
    # Azure's `container@account` names the account, which is now among the options.
    bucket, _, key = path.partition("/")
    filesystem = closed_at_exit(driver(**defaults | options))
    return kind(filesystem, f"{bucket.partition('@')[0]}/{key}")
