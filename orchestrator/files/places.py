"""Where a farm's blobs and logs are: in the data folder, or in the config's `storage`."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rigci.orchestrator.config.server import StorageConfig
from rigci.orchestrator.files.blobs import Blobs, FolderBlobs
from rigci.orchestrator.files.logs import Log, LogFile
from rigci.orchestrator.store.database import Database

if TYPE_CHECKING:
    from rigci.orchestrator.files.s3.bucket import Bucket


class Place:
    def __init__(
        self,
        data: Path,
        storage: StorageConfig | None,
        database: Database,
        now: Callable[[], datetime],
    ) -> None:
        self.bucket: Bucket | None = None
        self.blobs: Blobs = FolderBlobs(data / "artifacts")
        self.log: Callable[[int], Log] = partial(LogFile, data / "logs")
        if storage:
            from rigci.orchestrator.files.s3 import blobs, bucket, logs

            self.bucket = bucket.Bucket(storage)
            self.blobs = blobs.BucketBlobs(self.bucket, database, now)
            self.log = partial(logs.BucketLog, self.bucket, database, now)
