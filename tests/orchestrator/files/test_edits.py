import pytest

from rigci.orchestrator.files.edits import MOST_WORDS, edited_words
from tests.orchestrator.project import HOST, fails, passes

PYTHON = """
class TestRelu:
    def test_before(self):
        assert 1

    @mark.parametrize(
        "size", [8]
    )
    @slow
    def test_sizes(self, size):
        if size:
# a remark
            assert relu(size) == 2

    def test_after(self):
        assert 3
"""
CPP = """
TEST(Dot, Before) { EXPECT_EQ(1, 1); }
TEST(Dot, Sums)
{
#if FAST
  EXPECT_EQ(dot(), 2);
#endif
}
TEST(Dot, After) {}
"""
NAMES = {"test_before", "test_sizes", "test_after", "test_new", "Before", "Sums", "After"}


def words(rig, before, after):
    base, head = rig.repo.commit(before), rig.repo.commit(after)
    mirror = rig.farm.mirror("project")
    mirror.fetch()
    return edited_words(mirror, base, head)


@pytest.mark.parametrize(
    ("text", "old", "new", "named"),
    [
        (PYTHON, "== 2", "== 4", {"test_sizes"}),
        (PYTHON, "[8]", "[8, 9]", {"test_sizes"}),
        (PYTHON, "    @slow\n", "", {"test_sizes"}),
        (PYTHON, "        assert 1\n", "", {"test_before"}),
        (PYTHON, "assert 3\n", "assert 3\n\n    def test_new(self): pass\n", {"test_new"}),
        (CPP, "(), 2", "(), 4", {"Sums"}),
        (CPP, "(1, 1)", "(2, 2)", {"Before"}),
    ],
    ids=["body", "parameters", "decorator", "deletion", "added", "braces", "one line"],
)
def test_an_edit_names_its_own_test_and_no_neighbour(rig, text, old, new, named):
    assert NAMES & set(words(rig, {":a b*": text}, {":a b*": text.replace(old, new)})) == named


def test_a_moved_file_edits_nothing(rig):
    assert words(rig, {"a.py": PYTHON}, {"a.py": None, "b.py": PYTHON}) == ()


def test_a_large_change_keeps_the_names_of_its_tests(rig):
    data = "\n".join(f"word{number}" for number in range(2 * MOST_WORDS))
    found = words(rig, {}, {"a.txt": data, "z_test.cc": "TEST(Dot, Sums) {\n  run();\n}\n"})
    assert (len(found), "Sums" in found) == (MOST_WORDS, True)


def test_only_a_changes_own_first_try_is_told_what_it_edits(project):
    project.commit({"relu": passes}, flow=HOST)
    project.change({"relu": fails()}, files={"relu_test.cc": "TEST(Relu, Clamps) {}"})
    project.check()
    first, *experiments = project.played
    assert ("Clamps" in first.edited, first.experiment, first.keep_going) == (True, False, True)
    assert {(a.edited, a.experiment, a.keep_going) for a in experiments} == {((), True, True)}
    project.run()
    trunk = project.played[-1]
    assert (trunk.edited, trunk.experiment, trunk.keep_going) == ((), False, False)
