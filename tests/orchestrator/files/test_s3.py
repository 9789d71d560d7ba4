"""A farm with `storage`, on a real store. tests/e2e/test_storage.py has its servers and workers."""

import hashlib
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest
import requests

from rigci.doctor.server import checks
from rigci.flows.errors import ConflictError, InputError, RigciError
from rigci.flows.wire.parts import PART_BYTES
from rigci.flows.wire.spec import Artifact
from rigci.orchestrator.config.server import StorageConfig
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.s3 import logs
from rigci.orchestrator.files.s3.bucket import Bucket
from rigci.orchestrator.files.uploads import GapError, StorageError
from rigci.orchestrator.operations import retention
from rigci.orchestrator.operations import storage as stored
from rigci.orchestrator.operations.backup import back_up, restore
from rigci.orchestrator.store import duties, runs
from rigci.servicelog import CredentialMasker
from tests.orchestrator.harness import Rig, failed, passed
from tests.proxy import Proxy
from tests.waiting import until

LARGE = random.Random(1).randbytes(PART_BYTES + 5)
LOG = b"".join(b"line %d\n" % number for number in range(1, 200_001))
FLOW = "jobs: {build: {steps: [{run: make}], artifacts: out, reuse: true}}"


def digest_of(data):
    return hashlib.sha256(data).hexdigest()


def read(farm, data):
    return b"".join(farm.blobs.chunks(digest_of(data), 0, len(data)))


def send(farm, data, start=0, end=None, attempt=1, name="name"):
    assert farm.blobs.reserve(attempt, name, len(data), 1 << 30)
    with closing(farm.blobs.upload(attempt, name, start, len(data))) as upload:
        upload.write(data[start:end])
        return upload.complete("w") if end is None else None


def build(rig, data, log=b""):
    rig.repo.commit({".rigci/ci.yml": FLOW, "serial": digest_of(data)})
    rig.trigger()
    attempt = (assignment := rig.claim()).attempt
    rig.farm.log(attempt).append(0, log)
    file = Artifact(path="out", sha256=send(rig.farm, data, attempt=attempt), size=len(data))
    rig.finish(assignment, passed(artifacts=(file,)))
    return attempt


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def new_rig(tmp_path, opened):
    def make(database=None, **config):
        rig = opened(Rig(tmp_path, database, **config))
        rig.worker("w")
        return rig

    return make


@pytest.fixture
def beside(tmp_path, opened):
    """Another server of a rig's farm, with a data folder of its own."""

    def make(rig, **changes):
        database = rig.config.database or f"sqlite:///{rig.config.data}/rigci.db"
        own = {"data": tmp_path / "other", "database": database, **changes}
        farm = opened(Farm(rig.config.model_copy(update=own)))
        farm.now = lambda: rig.time
        return farm

    return make


def test_an_upload_resumes_on_another_server_after_its_last_whole_part(
    new_rig, beside, storage, postgres, postgres_schema
):
    rig = new_rig(postgres.new_database(like=postgres_schema), storage=storage)
    one, other = rig.farm, beside(rig)
    send(one, LARGE, end=PART_BYTES + 2)
    assert (other.blobs.received(1, "name"), other.blobs.keep([digest_of(LARGE)])) == (
        PART_BYTES,
        {},
    )
    with pytest.raises(GapError):
        send(other, LARGE, PART_BYTES + 2)
    assert send(other, LARGE, PART_BYTES) == digest_of(LARGE)
    assert read(one, LARGE) == LARGE
    assert one.blobs.sent_by("w", [digest_of(LARGE), "0"]) == {digest_of(LARGE)}
    assert not one.blobs.sent_by("another", [digest_of(LARGE)])
    assert not one.blobs.reserve(1, "more", 6, len(LARGE) + 5)
    with one.database.lock("it") as first, other.database.lock("it", wait=False) as second:
        assert (first, second) == (True, False)


def test_an_address_takes_one_part_of_one_size_and_only_until_the_blob_is_whole(new_rig, storage):
    farm = new_rig(storage=storage).farm
    wanted, other = send(farm, LARGE), LARGE[:-1] + b"?"
    farm.blobs.reserve(2, wanted, len(LARGE), 1 << 30)
    first, last = farm.blobs.parts(2, wanted, len(LARGE))

    def put(part, data):
        return requests.put(part.address, data, timeout=30).ok

    assert not put(last, b"too long")
    assert put(last, other[last.start :])
    with pytest.raises(GapError):
        send(farm, other, len(other), attempt=2, name=wanted)
    assert put(first, other[: first.size])
    assert farm.blobs.parts(2, wanted, len(LARGE)) == []
    assert send(farm, other, len(other), attempt=2, name=wanted) == digest_of(other)
    assert not put(last, b"later")
    assert (read(farm, LARGE), read(farm, other)) == (LARGE, other)
    address = farm.blobs.address(wanted)
    assert requests.get(address, timeout=30).content == LARGE
    assert requests.put(address, b"", timeout=30).status_code == 403
    signature = first.address.partition("X-Amz-Signature=")[2][:64]
    assert signature not in repr(first) + CredentialMasker(None)(first.address)


def test_a_log_reads_the_same_from_its_objects_and_its_tail(new_rig, beside, storage, monkeypatch):
    monkeypatch.setattr(logs, "_TAIL_BYTES", 24)
    monkeypatch.setattr(logs, "_ROW_BYTES", 8)
    rig, chance, whole = new_rig(storage=storage), random.Random(2), b""
    copies = [rig.farm.log(1), beside(rig).log(1)]
    for _ in range(20):
        offset = max(0, len(whole) - chance.randrange(5))
        whole += bytes(chance.choices(b"ab\0\n", k=chance.randrange(12)))
        assert chance.choice(copies).append(offset, whole[offset:]) == len(whole)
    log = copies[0]
    with pytest.raises(GapError):
        log.append(len(whole) + 1, b"a")
    starts = [0, *(n + 1 for n, byte in enumerate(whole) if byte == ord("\n"))]
    assert [log.offset_of(n + 1) for n in range(len(starts) + 1)] == [*starts, len(whole)]
    assert [log.line_at(start) for start in starts] == list(range(1, len(starts) + 1))
    for _ in ("with a tail", "without"):
        assert (log.read(0, 999), log.read(2**53, 1), log.read(7, 60)) == (whole, b"", whole[7:67])
        logs.store_tails(rig.farm.bucket, rig.farm.database, rig.time, [1, 2])


def test_retention_leaves_no_object_behind_and_waits_out_an_outage(
    new_rig, seaweed, storage, postgres, postgres_schema, opened
):
    proxy = opened(Proxy(seaweed.port))
    rig = new_rig(
        postgres.new_database(like=postgres_schema), storage=storage | {"endpoint": proxy.url}
    )
    log = rig.farm.log(build(rig, b"old", LOG))
    send(rig.farm, LARGE, end=PART_BYTES, attempt=99)
    rig.time += timedelta(days=80)
    build(rig, b"reused")
    rig.time += timedelta(days=25)
    assert rig.job(rig.trigger()).cached
    rig.live_through(8)
    proxy.cut()
    with pytest.raises(StorageError, match="cannot use the store s3://"):
        retention.sweep(rig.farm, 600)
    proxy.heal()
    retention.sweep(rig.farm, 600)
    assert retention.is_expired(log)
    assert (rig.farm.blobs.size(digest_of(b"old")), read(rig.farm, b"reused")) == (None, b"reused")
    assert len(seaweed.keys(storage)) == 1
    bucket, prefix = storage["url"].split("/")[2:]
    assert not seaweed.client().list_multipart_uploads(Bucket=bucket, Prefix=prefix).get("Uploads")


def test_a_move_resumes_and_no_server_starts_without_the_files(
    new_rig, beside, storage, tmp_path, monkeypatch
):
    rig = new_rig()
    attempt, _ = build(rig, LARGE, LOG[:-9]), build(rig, b"")
    farm = beside(rig, data=rig.config.data, storage=StorageConfig(**storage))
    with rig.farm.write() as db:
        duties.lead(db, "server", rig.time, rig.time + timedelta(seconds=1))
    with pytest.raises(ConflictError, match="stop it first"):
        stored.move(farm)
    assert stored.move(farm, copy=True).bytes == len(LARGE) + len(LOG) - 9
    stored.prepare(rig.farm)
    rig.farm.log(attempt).append(0, LOG)
    build(rig, b"later")
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "put_file", lambda *_: 1 / 0)
        rig.time += timedelta(seconds=2)
        with pytest.raises(ZeroDivisionError):
            stored.move(farm)
    for server, said in ((farm, "run `rigci storage move`"), (rig.farm, "give the config its")):
        with pytest.raises(InputError, match=said):
            stored.prepare(server)
        with pytest.raises(InputError, match=said):
            back_up(server.config, tmp_path / "half.tar.gz")
    assert stored.move(farm).bytes == len(b"later")
    stored.prepare(farm)
    assert not [one for one in rig.config.data.glob("[al]*s/**/*") if one.is_file()]
    assert (read(farm, LARGE), read(farm, b"later"), read(farm, b"")) == (LARGE, b"later", b"")
    assert (farm.log(attempt).read(0, 1 << 30), farm.log(attempt).line_at(len(LOG) - 1)) == (
        LOG,
        200_000,
    )
    elsewhere = StorageConfig(**storage | {"url": storage["url"] + "/typo"})
    with pytest.raises(InputError, match="lacks this farm's files"):
        stored.prepare(beside(rig, storage=elsewhere))


def test_a_backup_fits_a_farm_with_or_without_storage(new_rig, seaweed, storage, tmp_path, opened):
    rig = new_rig(storage=storage)
    stored.prepare(rig.farm)
    attempt = build(rig, b"lost", LOG)
    rig.farm.log(attempt).append(len(LOG), b"its tail")
    (lost,) = (key for key in seaweed.keys(storage) if "/blobs/" in key)
    seaweed.client().delete_object(Bucket="rigci", Key=lost)
    assert not rig.farm.blobs.is_whole(digest_of(b"lost"))
    build(rig, b"kept")
    back_up(rig.config, file := tmp_path / "farm.tar.gz")
    for name, place in (("folder", None), ("store", StorageConfig(**seaweed.storage()))):
        config = rig.config.model_copy(update={"data": tmp_path / name, "storage": place})
        assert restore(config, file).runs == 2
        stored.prepare(farm := opened(Farm(config)))
        assert (read(farm, b"kept"), farm.log(attempt).read(0, 1 << 30)) == (
            b"kept",
            LOG + b"its tail",
        )
        assert farm.blobs.size(digest_of(b"lost")) is None
    assert (tmp_path / f"folder/logs/0/{attempt}.lines").exists()


def test_another_server_gets_a_merge_and_a_head_that_was_pushed_over(new_rig, beside, storage):
    rig = new_rig(storage=storage)
    repo = rig.repo
    start = repo.commit({".rigci/ci.yml": FLOW, "both": "a\n\n\n\nb\n"})
    head = repo.commit({"both": "A\n\n\n\nb\n"})
    repo.git("update-ref", "refs/pull/1/head", head)
    repo.git("reset", "--hard", start)
    repo.commit({"both": "a\n\n\n\nB\n"})
    run_id = rig.trigger(ref="refs/pull/1/head", base="main")
    repo.git("update-ref", "refs/pull/1/head", start)
    other = beside(rig)
    with other.read() as db:
        run = runs.get(db, run_id)
    assert other.mirror_for(run).read(run.merge, "both") == b"A\n\n\n\nB\n"

    repo.git("tag", "v1")
    rig.time += timedelta(seconds=1)
    run_id = rig.trigger(ref="v1")
    with other.read() as db:
        assert "refs/tags/v1" in other.mirror_for(runs.get(db, run_id)).refs()


def test_a_logs_tail_leaves_the_database_once_its_attempt_has_ended(new_rig, seaweed, storage):
    rig = new_rig(storage=storage)
    rig.repo.commit({".rigci/ci.yml": FLOW})
    rig.trigger()
    (log := rig.farm.log((assignment := rig.claim()).attempt)).append(0, b"words")
    stored.log_duty(rig.farm).step()
    assert seaweed.keys(storage) == []
    rig.finish(assignment)
    stored.log_duty(rig.farm).step()
    assert (len(seaweed.keys(storage)), log.read(0, 9)) == (1, b"words")


def test_triage_waits_for_the_store(new_rig, monkeypatch):
    def down(*_):
        raise StorageError("down")

    rig = new_rig()
    rig.repo.commit({".rigci/ci.yml": FLOW})
    run, assignment = rig.trigger(), rig.claim()
    with monkeypatch.context() as patch:
        patch.setattr(Farm, "mirror_for", down)
        rig.finish(assignment, failed())
        assert not rig.job(run).status.finished
    rig.settle()
    assert rig.job(run).reason == "step-failed"


def test_in_an_outage_only_one_call_waits_for_the_store(seaweed, storage, opened, monkeypatch):
    monkeypatch.setattr("rigci.orchestrator.files.s3.bucket._PROBE_SECONDS", 60)
    proxy = opened(Proxy(seaweed.port))
    bucket = Bucket(StorageConfig(**storage | {"endpoint": proxy.url}))
    bucket.trouble = "it was down"
    proxy.stall()
    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(bucket.size, "absent") for _ in "ab"]
        refused = until(lambda: next((call for call in calls if call.done()), None))
        proxy.heal()
    calls.remove(refused)
    assert (str(refused.exception()), calls[0].result(), bucket.trouble) == (
        "it was down",
        None,
        "",
    )


def test_doctor_and_the_start_name_what_is_wrong_with_the_store(
    new_rig, beside, storage, monkeypatch
):
    rig = new_rig(storage=storage)
    (check,) = (one for one in checks(rig.config) if one.name == "storage")
    assert check.look() == f"{storage['url']} can be written and read"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    for start in (check.look, lambda: stored.prepare(beside(rig))):
        with pytest.raises(RigciError, match="SignatureDoesNotMatch"):
            start()


def test_no_call_fails_for_an_outage_that_is_over(seaweed, storage, monkeypatch):
    monkeypatch.setattr("rigci.orchestrator.files.s3.bucket._NEWS_SECONDS", 60)
    bucket = Bucket(StorageConfig(**storage))
    bucket.trouble = "it was down"
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(bucket.size, "abcd")) == [None] * 4


def test_a_call_that_hangs_does_not_prolong_an_outage(seaweed, storage, opened, monkeypatch):
    monkeypatch.setattr("rigci.orchestrator.files.s3.bucket._PROBE_SECONDS", 0)
    proxy = opened(Proxy(seaweed.port))
    bucket = Bucket(StorageConfig(**storage | {"endpoint": proxy.url}))
    bucket.trouble = "it was down"
    with ThreadPoolExecutor(1) as threads, socket.create_server(("127.0.0.1", 0)) as silent:
        store, proxy.target = proxy.target, silent.getsockname()
        hanging = threads.submit(bucket.size, "a")
        until(lambda: proxy.carried)
        proxy.target = store
        assert (bucket.size("b"), bucket.trouble, hanging.done()) == (None, "", False)
