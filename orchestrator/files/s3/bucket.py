"""The store's objects, through boto3. Each gets a random key, and is written only once."""

import logging
import math
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import IO, Any

from rigci.flows.errors import InputError, NotFoundError
from rigci.orchestrator.config.server import StorageConfig
from rigci.orchestrator.files.uploads import CHUNK, StorageError

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())  # A command prints the error itself.

_SIGNED_SECONDS = 900
_CALLS = 24
"""At once. A store that hangs must leave the server some threads for heartbeats."""
_PROBE_SECONDS, _NEWS_SECONDS = 3.0, 1.0
_ABSENT = ("404", "NoSuchKey", "NoSuchUpload")


class RefusedError(StorageError):
    """The credentials, the rights or the bucket's name are wrong, so waiting is no use."""


class Bucket:
    def __init__(self, config: StorageConfig) -> None:
        self._endpoint = config.endpoint
        self.url = config.url
        self.trouble = ""
        """Why the store could not be reached when it was last tried."""
        self._name, _, prefix = config.url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._calls = threading.Semaphore(_CALLS)
        self._news, self._probe_began = threading.Condition(), -math.inf

    @cached_property
    def _client(self) -> Any:
        try:
            import boto3
            from botocore.config import Config
            from botocore.exceptions import BotoCoreError
        except ImportError:
            raise InputError("`storage` needs the extra `s3`: pip install '.[s3]'") from None
        # Left alone, boto3 signs addresses for Amazon's global host, which redirects.
        style = "path" if self._endpoint or "." in self._name else "virtual"
        settings = Config(
            signature_version="s3v4",
            connect_timeout=5,
            read_timeout=20,
            retries={"mode": "standard", "total_max_attempts": 2},
            max_pool_connections=64,
            # Many stores do not know the checksums that boto3 would add.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            s3={"addressing_style": style},
        )
        try:
            return boto3.Session().client(
                "s3",
                endpoint_url=self._endpoint,
                region_name=os.environ.get("AWS_REGION") or None,
                config=settings,
            )
        except (BotoCoreError, ValueError) as error:
            raise RefusedError(f"cannot use the store {self.url}: {error}") from None

    @staticmethod
    def new_key(kind: str) -> str:
        return f"{kind}/{secrets.token_hex(16)}"

    def size(self, key: str) -> int | None:
        try:
            return int(self._call("head_object", key)["ContentLength"])
        except NotFoundError:
            return None

    def chunks(self, key: str, start: int, size: int) -> Iterator[bytes]:
        if not size:
            return
        answer = self._call("get_object", key, Range=f"bytes={start}-{start + size - 1}")
        with closing(answer["Body"]) as body:
            if answer["ContentLength"] != size:
                raise NotFoundError(f"the store {self.url} has lost a part of the object {key}")
            while size:
                with self._using(key):
                    chunk = body.read(CHUNK)
                size -= len(chunk)
                yield chunk

    def put(self, key: str, data: bytes) -> None:
        self._call("put_object", key, Body=data)

    def put_file(self, key: str, file: IO[bytes]) -> None:
        with self._using(key):
            self._client.upload_fileobj(file, self._name, self._prefix + key)

    def delete(self, key: str) -> None:
        with suppress(NotFoundError):
            self._call("delete_object", key)

    def begin(self, key: str) -> str:
        """Start an upload in parts, and return its id."""
        return str(self._call("create_multipart_upload", key)["UploadId"])

    def put_part(self, key: str, upload: str, number: int, data: bytes) -> None:
        self._call("upload_part", key, UploadId=upload, PartNumber=number, Body=data)

    def parts(self, key: str, upload: str) -> dict[int, tuple[int, str]]:
        """The size and tag of each that has arrived, by its number."""
        with self._using(key):
            pages = self._client.get_paginator("list_parts").paginate(
                **self._place(key), UploadId=upload
            )
            found = (part for page in pages for part in page.get("Parts", ()))
            return {part["PartNumber"]: (part["Size"], part["ETag"]) for part in found}

    def join(self, key: str, upload: str, tags: list[str]) -> None:
        """After this, the addresses of its parts are worthless."""
        parts = [{"PartNumber": number, "ETag": tag} for number, tag in enumerate(tags, 1)]
        self._call(
            "complete_multipart_upload", key, UploadId=upload, MultipartUpload={"Parts": parts}
        )

    def abort(self, key: str) -> None:
        """Drop the parts of an object that was never joined."""
        with suppress(NotFoundError), self._using(key):
            listed = self._client.list_multipart_uploads(
                Bucket=self._name, Prefix=self._prefix + key
            )
            for one in listed.get("Uploads", ()):
                if one["Key"] == self._prefix + key:
                    self._client.abort_multipart_upload(
                        **self._place(key), UploadId=one["UploadId"]
                    )

    def address(self, key: str) -> str:
        """Whoever has it can read that object for some minutes, so it must not be logged."""
        return self._sign("get_object", key)

    def part_address(self, key: str, upload: str, number: int, size: int) -> str:
        return self._sign(
            "upload_part", key, UploadId=upload, PartNumber=number, ContentLength=size
        )

    def _sign(self, action: str, key: str, **values: object) -> str:
        with self._translating(key):
            asked = self._place(key) | values
            return str(self._client.generate_presigned_url(action, asked, _SIGNED_SECONDS))

    def _place(self, key: str) -> dict[str, object]:
        return {"Bucket": self._name, "Key": self._prefix + key}

    def _call(self, action: str, key: str, **values: object) -> Any:
        with self._using(key):
            return getattr(self._client, action)(**self._place(key), **values)

    @contextmanager
    def _using(self, key: str) -> Iterator[None]:
        probes, trouble = self._may_probe(), ""
        if not self._calls.acquire(timeout=2):
            self._note(trouble := self.trouble or f"the store {self.url} is too slow to answer")
            raise StorageError(trouble)
        try:
            with self._translating(key):
                yield
        except StorageError as error:
            trouble = "" if isinstance(error, RefusedError) else str(error)
            raise
        finally:
            self._calls.release()
            self._note(trouble, probed=probes)

    def _may_probe(self) -> bool:
        """During an outage few calls wait for the store. The others wait a moment for their news.

        One is too few: a store that is starting may leave it hanging, and answer the next.
        """
        with self._news:
            if not self.trouble:
                return False
            if (age := time.monotonic() - self._probe_began) > _PROBE_SECONDS:
                self._probe_began = time.monotonic()
                return True
            if not self._news.wait_for(lambda: not self.trouble, _NEWS_SECONDS - age):
                raise StorageError(self.trouble)
            return False

    def _note(self, trouble: str, *, probed: bool = False) -> None:
        with self._news:
            if trouble and not self.trouble:
                logger.warning("%s", trouble)
            elif self.trouble and not trouble:
                logger.info("the store %s answers again", self.url)
            self.trouble = trouble
            if probed or not trouble:
                self._probe_began = -math.inf
            self._news.notify_all()

    @contextmanager
    def _translating(self, key: str) -> Iterator[None]:
        _ = self._client  # It says so if the library is missing.
        from botocore import exceptions as boto
        from urllib3.exceptions import HTTPError

        start = f"cannot use the store {self.url}"
        try:
            yield
        except boto.ClientError as error:
            code, status = error.response["Error"].get("Code"), error.response["ResponseMetadata"]
            if code in _ABSENT:
                raise NotFoundError(f"the store {self.url} has lost the object {key}") from None
            kind = (
                RefusedError if status["HTTPStatusCode"] in (301, 400, 403, 404) else StorageError
            )
            raise kind(f"{start}: {error.response['Error'].get('Message')} ({code})") from None
        except boto.NoCredentialsError:
            remedy = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            raise RefusedError(f"{start}: there are no credentials; {remedy}") from None
        except (boto.BotoCoreError, HTTPError) as error:
            # What follows is the request's address, which differs each time.
            cause = str(error).partition(': "')[0]
            raise StorageError(f"{start}: {cause}") from None
