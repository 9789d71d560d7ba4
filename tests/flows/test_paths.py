import pytest
from pydantic import TypeAdapter, ValidationError

from rigci.flows.paths import is_below, is_relative
from rigci.flows.schema.values import InnerPath

in_a_flow = TypeAdapter(InnerPath).validate_python


@pytest.mark.parametrize("path", ["a", "a/b", "./a", "a..b", "..a/é", "ab:c", "./C:a"])
def test_a_path_that_stays_inside(path):
    assert is_relative(path)
    assert is_below(path)
    assert in_a_flow(path) == path


@pytest.mark.parametrize("path", ["/a", "\\a", "//h/s", "C:a", "C:\\a", "..", "a\\..\\..", "a\0"])
def test_a_path_that_leads_out_on_some_system(path):
    assert not is_relative(path)
    assert not is_below(path)
    with pytest.raises(ValidationError, match="leads out"):
        in_a_flow(path)


def test_a_tilde_is_a_plain_name_which_a_flow_must_spell_out():
    assert is_below("~/x")
    assert in_a_flow("./~/x") == "./~/x"
    with pytest.raises(ValidationError, match="~ is not expanded"):
        in_a_flow("~/x")


@pytest.mark.parametrize("path", ["", ".", "./"])
def test_the_folder_itself(path):
    assert is_relative(path)
    assert not is_below(path)
