import pytest

from rigci.flows.errors import InputError
from rigci.workers.workspace.globs import Reach, expand, files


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
        (["**/config", "nothing/*", "a.so/*"], []),
    ],
)
def test_patterns(tmp_path, patterns, expected):
    make(tmp_path, "a.so", "out/b.so", "out/.hidden", "out/deep/c.so", ".git/config", "x[1] y")
    assert found(tmp_path, *patterns) == expected


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "real/a")
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "real/up").symlink_to("..")
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to("loop")
    assert found(tmp_path, "**") == ["link/a", "real/a"]


@pytest.mark.parametrize("pattern", ["/etc/*", "../x", "a/../../x", "C:/x", "a\\..\\..\\x", ""])
def test_a_pattern_may_not_lead_out(tmp_path, pattern):
    with pytest.raises(InputError, match="within the workspace"):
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
    reach = Reach(workspace=tmp_path / "work", roots=roots, confined="confined" in settings)
    if allowed:
        assert reach.check([reach.workspace / path]) is None
    else:
        with pytest.raises(InputError, match=f"{path} leads out of the workspace"):
            reach.check([reach.workspace / path])
