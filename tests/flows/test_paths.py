import pytest

from rigci.flows.paths import is_below, is_relative


@pytest.mark.parametrize("path", ["a", "a/b", "./a", "a..b", "..a/é", "ab:c"])
def test_a_path_that_stays_inside(path):
    assert is_relative(path)
    assert is_below(path)


@pytest.mark.parametrize("path", ["/a", "\\a", "//h/s", "C:a", "C:\\a", "..", "a\\..\\..", "a\0"])
def test_a_path_that_leads_out_on_some_system(path):
    assert not is_relative(path)
    assert not is_below(path)


@pytest.mark.parametrize("path", ["", ".", "./"])
def test_the_folder_itself(path):
    assert is_relative(path)
    assert not is_below(path)
