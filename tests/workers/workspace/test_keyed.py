"""Keyed caches: their archives, and one story through a real server and sandboxed workers."""

import io
import json
import os
import tarfile

import pytest

from rigci.flows.errors import InputError
from rigci.flows.loader import load_flow
from rigci.workers.workspace.keyed import Files, renew_sources
from tests.workers.pair import Pair


def folders(tmp_path, name):
    workspace, home = tmp_path / name / "work", tmp_path / name / "home"
    workspace.mkdir(parents=True)
    home.mkdir()
    return workspace, home


def write(top, *names):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(top.parent.name)


def test_an_archive_holds_what_the_job_made_and_is_older_than_the_sources(tmp_path):
    paths = ("**/out", "!**/*.log", "~/.cache/pip")
    workspace, home = folders(tmp_path, "one")
    write(workspace, "a/out/tracked")
    files = Files(paths, workspace, home, bool)
    write(workspace, "a/out/x.o", "a/out/x.log", "a/out/y", "out/venv/pyvenv.cfg", "other")
    write(home, ".cache/pip/wheel", ".cache/else")
    (workspace / "out/link").symlink_to(workspace / "a/out/x.o")
    (workspace / "out/away").symlink_to(home / ".cache")
    assert files.pack(tmp_path / "archive", 1000) == ["out/venv/"]
    with pytest.raises(InputError, match=r"limits\.caches"):
        files.pack(tmp_path / "large", 5)

    workspace, home = folders(tmp_path, "two")
    write(workspace, "x.c", "a/out/y")
    os.utime(workspace / "x.c", (1, 1))
    files = Files(paths, workspace, home, bool)
    assert not files.unpack(tmp_path / "archive")
    renew_sources(workspace, [files])
    found = {file.name: file.read_text() for file in home.parent.rglob("*") if file.is_file()}
    assert found == {"x.c": "two", "y": "two", "x.o": "one", "link": "one", "wheel": "one"}
    assert (workspace / "out/link").resolve() == workspace / "a/out/x.o"
    assert (workspace / "x.c").stat().st_mtime > (workspace / "a/out/x.o").stat().st_mtime


@pytest.mark.parametrize("name", ["src/a.c", "out/../a", "/out/a", "~/out/a", "out/link/a"])
def test_unpacking_stays_within_the_paths_and_leaves_nothing_if_it_cannot(tmp_path, name):
    workspace, home = folders(tmp_path, "one")
    with tarfile.open(tmp_path / "archive", "w:gz") as archive:
        link = tarfile.TarInfo("out/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(home)
        for member in (tarfile.TarInfo("out/first"), link, tarfile.TarInfo(name)):
            archive.addfile(member, io.BytesIO())
    with pytest.raises(InputError):
        Files(["out"], workspace, home, bool).unpack(tmp_path / "archive")
    assert [one for one in home.parent.rglob("*") if one.is_file() or one.is_symlink()] == []


@pytest.mark.parametrize("path", ["/opt/sdk", "../up", "~", "~/", "~/../x", "$HOME/a", ".", "~/*"])
def test_lint_refuses_other_places(path):
    flow = {"jobs": {"a": {"cache": {"paths": path, "key": "k"}, "steps": [{"run": "x"}]}}}
    with pytest.raises(InputError, match=r"cannot be cached|wildcard"):
        load_flow(json.dumps(flow).encode(), "ci.yml")


def test_workers_share_a_cache_but_no_secret(tmp_path, monkeypatch):
    home = tmp_path / "home"
    write(home, ".cache/pip/the-worker's", ".cache/settings")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("VALUE", "a-secret-of-some-length")
    repo = {"clone": str(tmp_path / "project"), "secrets": {"KEY": {"value-env": "VALUE"}}}
    key = "pip-${{ runner.os }}-${{ hashFiles('needs.txt') }}"
    caches = [
        {"paths": "~/.cache/pip", "key": key, "restore-keys": "no\npip-${{ runner.os }}\n"},
        {"paths": "out", "key": "out"},
    ]
    show = "echo $RIGCI_CACHE_HIT_1 $RIGCI_CACHE_HIT $(ls ~/.cache ~/.cache/pip out | grep -v :)"
    show += "; case $RIGCI_CACHE_KEY_1,$RIGCI_CACHE_KEY_2 in pip-Linux-*,) ;; *) exit 1 ;; esac"
    show = {"run": show, "if": "env.RIGCI_CACHE_HIT == 'false'"}
    make = "mkdir -p out ~/.cache/pip; touch ~/.cache/pip/wheel; echo $KEY >out/made"
    with Pair(tmp_path, repos={"project": repo}) as pair:
        pair.worker(labels=["one"])
        pair.worker(labels=["two"], name=f"{pair.name}-2", workdir=tmp_path / "work-2")
        pair.repo.commit({"needs.txt": "1"})
        job = {"cache": caches, "secrets": "KEY"}
        first = pair.output(make, **job, **{"runs-on": "one"})
        assert "rigci: the cache out is not saved: it holds the secret KEY" in first
        assert "true false pip settings wheel" in pair.output(show, **job, **{"runs-on": "two"})
        assert "false false pip settings wheel" in pair.output(
            show, files={"needs.txt": "2"}, **job
        )
    assert not (home / ".cache/pip/wheel").exists()
