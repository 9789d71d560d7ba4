import subprocess

import pytest

from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.git import GitError
from rigci.orchestrator.config.server import RepoConfig
from rigci.orchestrator.files.mirrors import Mirror
from tests.repos import Repo
from tests.waiting import free_port


def mirror_of(clone, tmp_path):
    return Mirror(tmp_path / "mirrors" / "project.git", RepoConfig(clone=str(clone)))


def test_a_mirror_follows_pushes_and_keeps_what_was_pushed_over(repo, tmp_path):
    repo.commit()
    repo.git("checkout", "-q", "-b", "topic")
    old = repo.commit({"a b/ü.txt": "1"}, "First\n\nBody")
    repo.git("tag", "-a", "v1", "-m", "One", "main")
    mirror = mirror_of(repo.path, tmp_path)
    refs = mirror.fetch()
    assert refs == mirror.fetch()
    assert mirror.resolve("v1", refs).commit == refs["refs/heads/main"]
    assert mirror.changed_files("main", old) == ["a b/ü.txt"]
    repo.git("checkout", "-q", "main")
    repo.git("branch", "-D", "topic")
    with pytest.raises(NotFoundError):
        mirror.resolve("topic", mirror.fetch())
    mirror.git("gc", "--quiet")
    assert (mirror.commit(old).title, mirror.is_own(old)) == ("First", False)


def test_a_pack_holds_the_commit_and_no_other_branch(repo, tmp_path):
    first, second = repo.commit({"a": "1"}), repo.commit({"a": "2"})
    private = repo.commit({"secret": "3"})
    mirror = mirror_of(repo.path, tmp_path)
    mirror.fetch()
    receiver = Repo(tmp_path / "receiver")
    pack = b"".join(mirror.pack([second], [first, "0" * 40]))
    subprocess.run(["git", "unpack-objects", "-q"], cwd=receiver.path, input=pack, check=True)
    held = receiver.git("cat-file", "--batch-all-objects", "--batch-check")
    assert [commit in held for commit in (first, second, private)] == [False, True, False]


def test_a_folder_that_is_no_repository_is_named(tmp_path):
    with pytest.raises(InputError, match="is not a git repository"):
        mirror_of(tmp_path, tmp_path).fetch()


def test_a_failed_fetch_does_not_show_the_password(tmp_path):
    mirror = mirror_of(f"http://ann:hunter2@127.0.0.1:{free_port()}/x.git", tmp_path)
    with pytest.raises(GitError) as failure:
        mirror.fetch()
    assert "hunter2" not in f"{failure.value} {mirror.config.origin}"


def test_a_repository_that_was_empty_is_fetched_again(repo, tmp_path):
    mirror = mirror_of(repo.path, tmp_path)
    assert mirror.fetch() == {}
    first = repo.commit()
    assert mirror.fetch() == {"refs/heads/main": first}


@pytest.mark.parametrize("name", ["main\u00a0", "main\u2028x"])
def test_a_branch_with_a_unicode_space_cannot_pose_as_another(repo, tmp_path, name):
    main = repo.commit()
    repo.git("checkout", "-q", "-b", name)
    other = repo.commit()
    mirror = mirror_of(repo.path, tmp_path)
    expected = {"refs/heads/main": main, f"refs/heads/{name}": other}
    assert mirror.fetch() == mirror.fetch() == expected
