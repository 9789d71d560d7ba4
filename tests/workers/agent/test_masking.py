import base64
import json
import subprocess
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigci.workers.agent.masking import Masker, Secrets


@settings(max_examples=400)
@given(
    st.lists(st.text("abc", min_size=1, max_size=4), max_size=3),
    st.lists(st.text("abc-", max_size=5), max_size=8),
)
def test_chunk_borders_change_nothing_and_no_secret_is_left(values, chunks):
    secrets = Secrets(values)
    masker = Masker(secrets)
    streamed = b"".join(masker.feed(chunk.encode()) for chunk in chunks)
    streamed += masker.feed(b"", last=True)
    assert streamed.decode() == secrets.mask("".join(chunks))
    assert not any(value.encode() in streamed for value in values)


def test_only_what_could_start_a_secret_is_held_back():
    masker = Masker(Secrets(["hunter22"]))
    assert masker.feed(b"a line\n") == b"a line\n"
    assert masker.feed(b"key hun") == b"key "
    assert masker.feed(b"gry") == b"hungry"


def test_overlapping_secrets_leave_no_part():
    assert Secrets(["abcd", "cdef"]).mask("<abcdef>") == "<***>"


def test_each_line_of_a_key_is_masked_but_not_a_lone_brace():
    secrets = Secrets(['{\n  "key": "s3cr3t"\n}\n'])
    assert secrets.mask('{\r\n"key": "s3cr3t"\r\n}') == "{\r\n***\r\n}"


def test_encoded_forms_are_masked():
    value = 'p@ss "word"/é and more'
    secrets = Secrets([value])
    for form in (quote(value), quote(value, safe=""), quote_plus(value)):
        assert secrets.mask(form) == "***"
    for form in (json.dumps(value), json.dumps(value, ensure_ascii=False)):
        assert secrets.mask(form) == '"***"'


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ('set -x; : "$KEY"', "+ : '***'\n"),
        ("export -p | grep -w KEY", 'declare -x KEY="***"\n'),
        ('printf %s "$KEY" | base64', "***\n***\n"),
    ],
)
def test_what_a_shell_makes_of_a_secret_is_masked(command, shown):
    value = 'it\'s "$5" \\ `a`'.ljust(93, "z")
    env = {"KEY": value, "PATH": "/usr/bin:/bin"}
    printed = subprocess.check_output(["bash", "-c", f"exec 2>&1; {command}"], env=env, text=True)
    assert Secrets([value]).mask(printed) == shown


@pytest.mark.parametrize("user", ["a:", "ab:", "abc:"])
def test_a_secret_in_basic_authentication_is_masked(user):
    value = "a-long-token-0123456789"
    masked = Secrets([value]).mask(base64.b64encode((user + value).encode()).decode())
    assert "***" in masked
    assert len(masked) <= 15


@pytest.mark.parametrize("user", ["a:", "ab:", "abc:", "x-access-token:"])
def test_little_shows_of_a_long_token_in_base64_that_is_broken_into_lines(user):
    value = "".join(map(str, range(50)))
    masked = Secrets([value]).mask(base64.encodebytes((user + value).encode()).decode())
    shown = "".join(masked.replace("***", "").split())
    assert len(shown) * 3 // 4 <= len(user) + 12 + 9  # At the break, and at the two ends.


def test_text_is_masked_before_it_is_cut():
    masked = Secrets(["hunter22"]).mask("hunter22" * 100 + "\ud800\0 end", limit=50)
    assert len(masked) <= 50
    assert masked.endswith("*? end")
    assert "h" not in masked


def test_a_blank_secret_masks_nothing():
    assert Secrets(["", " \n"]).mask("a b\n") == "a b\n"
