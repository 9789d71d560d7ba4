import gzip
import io
import json
import tarfile
from contextlib import closing
from hashlib import sha256

import pytest
from sqlalchemy import inspect

from rigci.flows.wire.spec import Artifact
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.operations import backup
from rigci.orchestrator.operations.backup import restore
from rigci.orchestrator.store import dump, results, tokens
from rigci.orchestrator.store.database import DatabaseError
from tests.orchestrator.harness import Rig, passed
from tests.orchestrator.project import BUILT, Project, fails, passes
from tests.rigci.commands import state_of

LOG = "é\0\n".encode() * 400_000


def fill(rig):
    """A finished run with a log, an artifact and results."""
    rig.worker("host")
    project = Project(rig)
    project.commit({"good": passes, "bad é": fails("it's \\N\n")}, BUILT)
    rig.trigger()
    build = rig.claim()
    rig.farm.log(build.attempt).append(0, LOG)
    rig.finish(build, passed(artifacts=(rig.upload(build, "out", b"built"),)))
    project.play()
    return project


def rows(farm):
    with farm.read() as db:
        return sorted((table, repr(row)) for table, batch in dump.dump(db) for row in batch)


def config_in(folder, database=None):
    folder.mkdir(exist_ok=True)
    file = folder / "server.yml"
    file.write_text(json.dumps({"data": "data"} | ({"database": database} if database else {})))
    return file


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    with closing(Rig(folder)) as rig:
        fill(rig)
        backup.back_up(rig.config, folder / "farm.tar.gz")
    return folder / "farm.tar.gz"


def test_a_backup_has_every_table_that_the_migrations_make(rig):
    with rig.farm.read() as db:
        made = set(inspect(db).get_table_names())
    of_the_store = {"blobs", "receipts", "uploads", "log_pieces", "strays", "settings"}
    assert dump.saved_tables() == made - {"alembic_version", "leases", *of_the_store}


def test_a_backup_has_the_bundles_of_small_artifacts(rig, tmp_path):
    rig.worker("host")
    Project(rig).commit({"good": passes}, BUILT)
    rig.trigger()
    build = rig.claim()
    bundle = rig.upload(build, "bundle", b"onetwo").sha256
    file = Artifact(path="out", sha256=sha256(b"two").hexdigest(), size=3, bundle=bundle, start=3)
    rig.finish(build, passed(artifacts=(file,)))
    backup.back_up(rig.config, tmp_path / "farm.tar.gz")
    config = rig.config.model_copy(update={"data": tmp_path / "restored"})
    restore(config, tmp_path / "farm.tar.gz")
    with closing(Farm(config)) as farm, farm.read() as db:
        assert results.artifacts_of(db, [build.attempt]) == [(build.attempt, file)]
        assert b"".join(farm.blobs.chunks(file.blob, file.start, file.size)) == b"two"


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_a_restored_farm_is_the_same_and_goes_on(
    any_rig, database_url, target, postgres, tmp_path, rigci
):
    rig, file = any_rig, tmp_path / "farm.tar.gz"
    project = fill(rig)
    with rig.farm.write() as db:
        token = tokens.create(db, "ada", Role.USER, actor="t", now=rig.time)
    report, before = rig.report(1), rows(rig.farm)
    made = rigci("backup", file, "--config", config_in(tmp_path, database_url), "--json").json
    assert (made["runs"], file.stat().st_mode & 0o077) == (1, 0)

    url = postgres.new_database() if target == "postgres" else None
    done = rigci("restore", file, "--config", config_in(tmp_path / "new", url), "--json")
    assert (done.status, done.json["runs"], done.json["files"]) == (0, 1, made["files"])
    rig.close()
    rig.farm = Farm(rig.config.model_copy(update={"data": tmp_path / "new/data", "database": url}))
    rig.farm.now = lambda: rig.time
    rig.restart_scheduler()
    assert (rows(rig.farm), rig.report(1)) == (before, report)
    assert rig.farm.log(1).read(0, len(LOG) + 1) == LOG
    assert [blob.read_bytes() for blob in rig.farm.blobs.folder.glob("??/*")] == [b"built"]
    rig.farm.mirror("project").git("fsck", "--strict")
    assert rig.farm.mirror("project").refs() == {"refs/heads/main": report.commit}
    with rig.farm.read() as db:
        assert tokens.bearer(db, tokens.digest(token)).name == "ada"
    again = project.run()
    assert (again.id, again.jobs[1].tests) == (2, report.jobs[1].tests)


def test_what_happens_during_a_backup_is_wholly_left_out(any_rig, tmp_path, monkeypatch):
    rig, real_dump = any_rig, dump.dump
    project = fill(rig)
    before = rows(rig.farm)

    def interrupted(db):
        batches = real_dump(db)
        yield next(batches)
        rig.farm.log(project.run().jobs[0].attempts[0].id).append(0, b"later")
        yield from batches

    with monkeypatch.context() as patch:
        patch.setattr(dump, "dump", interrupted)
        backup.back_up(rig.config, tmp_path / "farm.tar.gz")
    config = rig.config.model_copy(update={"data": tmp_path / "new", "database": None})
    restore(config, tmp_path / "farm.tar.gz")
    with closing(Farm(config)) as farm:
        assert rows(farm) == before != rows(rig.farm)
    assert {log.name for log in config.data.glob("logs/*/*.log")} == {"1.log"}


def with_member(saved, name, content=b"x", **fields):
    """The backup, with one member added or replaced."""
    packed = io.BytesIO()
    with tarfile.open(saved) as old, tarfile.open(fileobj=packed, mode="w:gz") as new:
        members = {one.name: (one, old.extractfile(one)) for one in old}
        member = tarfile.TarInfo(name)
        for key, value in {"size": len(content), **fields}.items():
            setattr(member, key, value)
        for pair in (members | {name: (member, io.BytesIO(content))}).values():
            new.addfile(*pair)
    return packed.getvalue()


def relabelled(saved, **changes):
    with backup.reading(saved) as (label, _):
        text = json.dumps(label.model_dump(mode="json") | changes)
    return with_member(saved, backup.LABEL, text.encode())


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


def leading_out(name, **fields):
    return lambda saved: with_member(saved, name, **fields), "has no place in a backup"


SPOILT = {
    "empty": (lambda saved: b"", "is not a rigci backup"),
    "text": (lambda saved: b"listen: x\n", "is not a rigci backup"),
    "another archive": (lambda saved: gzip.compress(bytes(10240)), "is not a rigci backup"),
    "half": (lambda saved: saved.read_bytes()[:-2000], "cut short"),
    "its start": (lambda saved: saved.read_bytes()[:300], "cut short"),
    "last byte gone": (lambda saved: saved.read_bytes()[:-1], "cut short"),
    "one bit": (lambda saved: flipped(saved.read_bytes(), -6), "damaged"),
    "newer schema": (lambda saved: relabelled(saved, revision="9999"), "newer rigci"),
    "newer format": (lambda saved: relabelled(saved, format=2), "newer rigci"),
    "odd rows": (lambda saved: with_member(saved, "rows/9.runs.json", b'[{"id": 1}]'), "not fit"),
    "dots": leading_out("../outside"),
    "dots in a ref": leading_out("mirrors/a.git/refs/../../../../outside"),
    "absolute": leading_out("/logs/0/9.log"),
    "git config": leading_out("mirrors/project.git/config"),
    "link": leading_out("logs/0/9.log", type=tarfile.SYMTYPE, linkname="../../../outside", size=0),
}


@pytest.mark.parametrize("kind", SPOILT)
def test_a_bad_file_is_refused_and_leaves_the_farm_empty(saved, tmp_path, rigci, kind):
    spoil, words = SPOILT[kind]
    (tmp_path / "bad").write_bytes(spoil(saved))
    done = rigci("restore", tmp_path / "bad", "--config", config_in(tmp_path))
    assert (done.status, words in done.err) == (2, True), done.err
    left = {path.name for path in tmp_path.rglob("*")}
    assert left <= {"bad", "server.yml", "data", "rigci.db"}
    assert rigci("restore", saved, "--config", config_in(tmp_path)).status == 0


def test_restore_overwrites_nothing(saved, tmp_path, rigci):
    config = config_in(tmp_path)
    assert rigci("restore", saved, "--config", config).status == 0
    before = state_of(tmp_path / "data/logs")
    assert "already used the database" in rigci("restore", saved, "--config", config).err
    (tmp_path / "data/rigci.db").unlink()
    done = rigci("restore", saved, "--config", config)
    assert (done.status, "logs is not empty" in done.err) == (2, True)
    assert state_of(tmp_path / "data/logs") == before


def test_a_restore_whose_commit_fails_can_be_repeated(
    saved, tmp_path, rigci, unmigrated_url, monkeypatch
):
    def refuse(_):
        raise DatabaseError("the database is full")

    config = config_in(tmp_path, unmigrated_url)
    with monkeypatch.context() as patch:
        patch.setattr("sqlalchemy.Connection.commit", refuse)
        patch.setattr(dump, "schema_of", lambda _: None)
        assert rigci("restore", saved, "--config", config).status == 3
    assert rigci("restore", saved, "--config", config).status == 0


def test_a_backup_replaces_only_a_backup_and_only_once_it_is_whole(
    rig, tmp_path, rigci, monkeypatch
):
    config, file = config_in(tmp_path), tmp_path / "backups/farm.tar.gz"
    assert "cannot write in" in rigci("backup", file, "--config", config).err
    assert "is no rigci backup" in rigci("backup", config, "--config", config).err
    file.parent.mkdir()
    assert [rigci("backup", file, "--config", config).status for _ in range(2)] == [0, 0]
    earlier = file.read_bytes()

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(dump, "dump", full)
    assert rigci("backup", file, "--config", config).status == 3
    assert [one.read_bytes() for one in file.parent.iterdir()] == [earlier]


def test_a_wrong_config_does_not_give_an_empty_backup(tmp_path, rigci):
    done = rigci("backup", tmp_path / "farm.tar.gz", "--config", config_in(tmp_path))
    assert (done.status, "nothing to back up" in done.err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["server.yml"]
