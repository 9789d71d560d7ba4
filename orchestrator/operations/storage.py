"""A farm with `storage`: the checks at a server's start, its duties, and moving files there."""

import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from rigci.flows.errors import ConflictError, InputError, RigciError
from rigci.flows.wire.record import Record
from rigci.orchestrator.config.server import ServerConfig
from rigci.orchestrator.farm import Duty, Farm
from rigci.orchestrator.files.logs import LogFile
from rigci.orchestrator.files.s3.blobs import BucketBlobs
from rigci.orchestrator.files.s3.bucket import Bucket, RefusedError
from rigci.orchestrator.files.s3.logs import store_tails
from rigci.orchestrator.files.uploads import StorageError
from rigci.orchestrator.operations.retention import LOG_NOTE, is_expired
from rigci.orchestrator.store import duties, log_pieces, objects, runs, settings
from rigci.orchestrator.store.database import RUN_CHANGED, Db

_BLOBS = f"artifacts/??/{'[0-9a-f]' * 64}"
_LOGS = "logs/*/[0-9]*.log"
_PIECE = 4 << 20
_THREADS = 8
_RUNS_AT_ONCE = 1000
_TAILS_AT_ONCE = 20

T = TypeVar("T")


def _files(data: Path) -> Iterator[Path]:
    return chain(data.glob(_BLOBS), data.glob(_LOGS))


def require_config(config: ServerConfig, db: Db) -> str:
    """The URL of the store that has the farm's files; empty if they are in the data folder."""
    if (url := settings.storage_url(db)) and not config.storage:
        raise InputError(f"this farm keeps its files in {url}; give the config its `storage`")
    return url


def require_moved(config: ServerConfig) -> None:
    if next(_files(config.data), None):
        raise InputError(
            f"{config.data} holds logs or artifacts that are not in `storage` yet; "
            "stop the servers and run `rigci storage move`"
        )


def require_objects(bucket: Bucket, db: Db) -> None:
    keys = objects.sample(db)
    if keys and all(bucket.size(key) is None for key in keys):
        raise InputError(
            f"{bucket.url} lacks this farm's files, which were stored in "
            f"{settings.storage_url(db) or 'another place'}; correct `storage`, or copy them there"
        )


def try_out(bucket: Bucket) -> None:
    """Use each of the rights that a server needs."""
    bucket.put(key := bucket.new_key("checks"), data := secrets.token_bytes(16))
    found = b"".join(bucket.chunks(key, 0, len(data)))
    bucket.abort(key)
    bucket.delete(key)
    if found != data or bucket.size(key) is not None:
        raise RefusedError(f"the store {bucket.url} does not keep or delete objects as it should")


def prepare(farm: Farm) -> None:
    """No server starts that would miss the farm's files. One may start during an outage."""
    with farm.read() as db:
        url = require_config(farm.config, db)
    if not farm.bucket:
        return
    require_moved(farm.config)
    try:
        try_out(farm.bucket)
    except StorageError as error:
        if isinstance(error, RefusedError) or url != farm.bucket.url:
            raise
    if url != farm.bucket.url:
        _switch(farm, farm.bucket)


def _switch(farm: Farm, bucket: Bucket) -> None:
    with farm.read() as db:
        require_objects(bucket, db)
    with farm.write() as db:
        settings.put(db, settings.STORAGE, bucket.url)


def store_ended_logs(farm: Farm) -> None:
    with farm.read() as db:
        ended = log_pieces.ended_with_tails(db)
    # The first goes alone, since each try during an outage leaves a key to clear away.
    for batch in chain(_batches(ended[:1]), _batches(ended[1:], _TAILS_AT_ONCE)):
        if farm.bucket and not farm.stopping.is_set():
            store_tails(farm.bucket, farm.database, farm.now(), batch)


def log_duty(farm: Farm) -> Duty:
    return Duty(name="store logs", step=partial(store_ended_logs, farm), every=5)


def mirror_duties(farm: Farm) -> list[Duty]:
    """Every server gets a run's commits at once, before a push can take them off the forge."""
    revision: int | None = None

    def follow_runs() -> None:
        nonlocal revision
        with farm.read() as db:
            if revision is None:
                found = runs.unfinished(db, scope=farm.scope)
            else:
                found = runs.changed_since(db, revision, _RUNS_AT_ONCE)
            revision = runs.latest_revision(db)
        for run in found:
            with suppress(RigciError):  # Whoever needs the commits asks again.
                farm.mirror_for(run)

    return [
        Duty(name="mirror runs", step=follow_runs, every=30, topics=(RUN_CHANGED,), pause=1),
        *(
            Duty(name=f"mirror {repo}", step=partial(farm.fetch, repo), every=60)
            for repo in farm.config.repos
        ),
    ]


class Moved(Record):
    files: int
    bytes: int
    """Those that this call sent."""


def move(
    farm: Farm, *, copy: bool = False, tell: Callable[[Moved], None] = lambda _: None
) -> Moved:
    """A file is deleted only once the store has it, so a move that was cut short can be repeated.

    With `copy` all stay, for a server that is still using them.
    """
    blobs, data = farm.blobs, farm.config.data
    if not isinstance(blobs, BucketBlobs):
        raise InputError("the config has no `storage` to move the files to")
    with farm.read() as db:
        serving = not settings.storage_url(db) and duties.is_led(db, farm.now())
        require_objects(blobs.bucket, db)
    if serving and not copy:
        raise ConflictError("a server is using the data folder; stop it first, or add --copy")
    try_out(blobs.bucket)
    if not copy:
        _switch(farm, blobs.bucket)

    def send(file: Path) -> int:
        sent = 0
        with suppress(FileNotFoundError):  # A server's retention may have deleted it.
            is_log = file.suffix == ".log"
            sent = _send_log(farm, blobs.bucket, file) if is_log else _send_blob(blobs, file)
        if not copy:
            file.unlink(missing_ok=True)
        return sent

    totals = Counter[str]()
    with ThreadPoolExecutor(_THREADS) as threads:
        for batch in _batches(_files(data)):
            totals.update(files=len(batch), bytes=sum(threads.map(send, batch)))
            tell(Moved(**totals))
    if not copy:
        _finish(farm)
    return Moved(files=totals["files"], bytes=totals["bytes"])


def _batches(values: Iterable[T], size: int = 200) -> Iterator[list[T]]:
    rest = iter(values)
    return iter(lambda: list(islice(rest, size)), [])


def _send_blob(blobs: BucketBlobs, file: Path) -> int:
    status = file.stat()
    with blobs.database.write() as db:
        known = objects.sizes(db, [file.name], status.st_mtime)
    if known and blobs.is_whole(file.name):
        return 0
    with file.open("rb") as content:
        blobs.put_file(file.name, content, status.st_mtime)
    return status.st_size


def _send_log(farm: Farm, bucket: Bucket, file: Path) -> int:
    source, target = LogFile(file.parent.parent, int(file.stem)), farm.log(int(file.stem))
    if is_expired(source) and target.read(0, len(LOG_NOTE) + 1) != LOG_NOTE:
        target.delete()
    start, end = target.size, source.size
    for offset in range(start, end, _PIECE):
        target.append(offset, source.read(offset, _PIECE))
    store_tails(bucket, farm.database, farm.now(), [int(file.stem)])
    return max(end - start, 0)


def _finish(farm: Farm) -> None:
    """With its receipts, an attempt that is under way can still name what it has uploaded."""
    folder = farm.config.data / "artifacts"
    for batch in _batches(folder.glob("receipts/*")):
        with farm.write() as db:
            for file in batch:
                objects.add_receipt(db, file.name, file.stat().st_mtime)
    for spent in (folder / "receipts", folder / "uploads"):
        shutil.rmtree(spent, ignore_errors=True)
    for index in farm.config.data.glob("logs/*/*.lines"):
        index.unlink()
