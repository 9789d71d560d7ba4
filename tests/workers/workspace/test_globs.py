import pytest

from rigci.flows.errors import InputError
from rigci.flows.globs import select
from rigci.workers.agent.uplink import StoppedError
from rigci.workers.workspace.globs import Bounds, Search, expand, files


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def found(root, *patterns):
    return [file.relative_to(root).as_posix() for file in files(expand(root, patterns))]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["*.so"], ["a.so"]),
        (["./a.s?"], ["a.so"]),
        (["**/*.so"], ["a.so", "out/b.so", "out/deep/c.so"]),
        (["out/"], ["out/.hidden", "out/b.so", "out/deep/c.so"]),
        (["out/**"], ["out/.hidden", "out/b.so", "out/deep/c.so"]),
        (["out/*", "!out/deep"], ["out/.hidden", "out/b.so"]),
        (["out", "!**/*.so"], ["out/.hidden"]),
        (["out/b.so", "a.so", "*.so"], ["out/b.so", "a.so"]),
        (["x[1] y"], ["x[1] y"]),
        (["**/config", "nothing/*", "a.so/*", "a.so/**"], []),
        (["a.so", "!a.so/**"], ["a.so"]),
        (["**/deep", "**/out/**/b.so"], ["out/deep/c.so", "out/b.so"]),
    ],
)
def test_patterns_mean_the_same_in_a_workspace_and_on_a_device(tmp_path, patterns, expected):
    names = ["a.so", "out/.hidden", "out/b.so", "out/deep/c.so", "x[1] y"]
    make(tmp_path, *names, ".git/config")
    assert found(tmp_path, *patterns) == expected
    assert select(names, patterns, folders=True) == expected


def test_many_wildcards_do_not_keep_the_matcher_busy():
    deep = "a/" * 60 + "b"
    assert select([deep], ["**/a/" * 30 + "b", "!" + "**/a/" * 30 + "c"]) == [deep]


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "real/a")
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "real/up").symlink_to("..")
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to("loop")
    assert found(tmp_path, "**") == ["link/a", "real/a"]


def link(root, links):
    for name, target in links.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(root / target)


def test_folders_that_all_link_to_each_other_are_entered_once(tmp_path):
    names = [f"p{n:02}" for n in range(30)]
    make(tmp_path, *(f"{name}/{file}" for name in names for file in ("a.xml", "b.tmp")))
    link(tmp_path, {f"{a}/deps/{b}": b for a in names for b in names if a != b})
    assert found(tmp_path, "**/a.xml") == [f"{name}/a.xml" for name in names]
    others = [f"p00/deps/{name}/a.xml" for name in names[1:]]
    assert found(tmp_path, "p00", "!**/*.tmp") == ["p00/a.xml", *others]
    assert found(tmp_path, "p00/deps/p01/deps/p00/*.xml") == ["p00/deps/p01/deps/p00/a.xml"]


def test_links_outside_a_cycle_all_count(tmp_path):
    make(tmp_path, "y/file")
    link(tmp_path, {"out/a": "x", "out/b": "x", "x/lib": "y", "y/back": "x", "out/up": "."})
    assert found(tmp_path, "out") == ["out/a/lib/file", "out/b/lib/file"]


def test_links_that_double_at_every_level_are_cut_short_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr("rigci.workers.workspace.globs._MOST_REPEATS", 100)
    make(tmp_path, "40/file")
    link(tmp_path, {f"{n}/{name}": str(n + 1) for n in range(40) for name in "ab"})
    search = Search(bool)
    assert search.files([f"{tmp_path}/0"]) == [f"{tmp_path}/0{'/a' * 40}/file"]
    assert set(search.left_out.values()) == {"is one of too many links to the same files"}


def test_a_long_search_can_be_stopped_and_a_short_one_ends(tmp_path, monkeypatch):
    make(tmp_path, "a/b")
    assert expand(tmp_path, ["**/b"], lambda: True) == [tmp_path / "a/b"]
    monkeypatch.setattr("rigci.workers.workspace.globs._LEAST_SECONDS", 0)
    with pytest.raises(StoppedError):
        expand(tmp_path, ["**/b"], lambda: True)


@pytest.mark.parametrize("pattern", ["/etc/*", "../x", "a/../../x", "C:/x", "a\\..\\..\\x", ""])
def test_a_pattern_may_not_lead_out(tmp_path, pattern):
    with pytest.raises(InputError, match="within the job's folder"):
        expand(tmp_path, [pattern])


@pytest.mark.parametrize(
    ("path", "settings", "allowed"),
    [
        ("inside", {}, True),
        ("file-link", {}, False),
        ("folder-link/key", {}, False),
        ("folder-link/key", {"roots": "private"}, True),
        ("bazel-bin/tool", {}, True),
        ("bazel-bin/library", {}, True),
        ("bazel-bin/leak", {}, False),
        ("bazel-bin/tool", {"confined": True}, False),
        ("bazel-bin/library", {"confined": True, "roots": "base"}, True),
    ],
)
def test_how_far_links_may_lead(tmp_path, path, settings, allowed):
    outputs = "base/execroot/main/bazel-out/bin"
    make(tmp_path, "work/own", "private/key", f"{outputs}/tool", "base/external/library")
    links = {
        "work/inside": "work/own",
        "work/file-link": "private/key",
        "work/folder-link": "private",
        "work/bazel-bin": outputs,
        f"{outputs}/library": "base/external/library",
        f"{outputs}/leak": "private/key",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    roots = (tmp_path / settings["roots"],) if "roots" in settings else ()
    bounds = Bounds(workspace=tmp_path / "work", roots=roots, confined="confined" in settings)
    if allowed:
        assert bounds.check([bounds.workspace / path]) is None
    else:
        with pytest.raises(InputError, match=f"{path} leads out of the workspace"):
            bounds.check([bounds.workspace / path])
