import base64
import html
import json
import logging
import random
import re
import string
import subprocess
import textwrap
from itertools import pairwise
from urllib.parse import quote, quote_plus, unquote_plus

import pytest

from rigci.workers.agent.masking import Masker, Secrets, masked_logging

TOKEN = "dummyZq7x9Kp2mW4vB8nR5tY1uI3oL6aS0dF"
BODY = base64.encodebytes(random.Random(1).randbytes(300)).decode()
PEM = f"-----BEGIN PRIVATE KEY-----\n{BODY}-----END PRIVATE KEY-----\n"
ACCOUNT = json.dumps(
    {
        "type": "service_account",
        "private_key_id": TOKEN,
        "private_key": PEM,
        "token_uri": "https://oauth2.googleapis.com/token",
    },
    indent=2,
)


def streamed(secrets, data, borders):
    masker = Masker(secrets)
    chunks = [data[start:end] for start, end in pairwise([0, *sorted(borders), len(data)])]
    return b"".join([*map(masker.feed, chunks), masker.feed(b"", last=True)])


def on_screen(text):
    rows, column = [[]], 0
    for character in re.sub(r"\x1b\[[0-9;]*[mK]|\x1b\(B|\0", "", text):
        if character == "\n":
            rows, column = [*rows, []], 0
        elif character in "\r\b":
            column = max(column - 1, 0) if character == "\b" else 0
        else:
            rows[-1][column : column + 1] = character
            column += 1
    return "".join(map("".join, rows))


def between(*fillers):
    return lambda text, dice: "".join(c + dice.choice(["", *fillers]) for c in text)


def some(escape):
    return lambda text, dice: "".join(dice.choice([c, escape(c)]) for c in text)


def overwritten(text, dice):
    split = dice.randrange(len(text))
    return f"\n{'#' * split}{text[split:]}\r{text[:split]}\r\n"


def from_json(text):
    return re.sub(r"(\\u\w{4})+|\\.", lambda found: json.loads(f'"{found[0]}"'), text)


SPELLINGS = {
    "plain": (lambda text, _: text, str),
    "colours": (between("\x1b[1;31m", "\x1b[m\x1b[K", "\x1b(B"), on_screen),
    "backspaces": (between("x\b", "xyz\b\b\b"), on_screen),
    "overwritten": (overwritten, on_screen),
    "returns": (between("\r"), lambda text: text.replace("\r", "")),
    "wrapped": (between("", "", "\n", "\r\n"), on_screen),
    "UTF-16": (between("\0"), on_screen),
    "address": (lambda text, _: quote_plus(text), unquote_plus),
    "page": (lambda text, _: html.escape(text), html.unescape),
    "references": (lambda text, _: "".join(f"&#{ord(c)};" for c in text), html.unescape),
    "address in a page": (
        lambda text, dice: some(lambda c: f"&#x{ord(c):x};")(quote(text), dice),
        lambda text: unquote_plus(html.unescape(text)),
    ),
    "JSON": (lambda text, _: json.dumps(text)[1:-1], from_json),
}


def samples(seed, ascii_only=False):
    """A secret, 12 or more of its characters, and dice."""
    dice = random.Random(seed)
    alphabets = [string.ascii_letters + string.digits, "0123456789abcdef"]
    alphabets += [string.ascii_letters + string.punctuation + " " + "é€😀" * (not ascii_only)]
    for alphabet in alphabets * 8:
        secret = "s" + "".join(dice.choices(alphabet, k=dice.randint(10, 50))) + "t"
        start = dice.randrange(len(secret) - 11)
        part = secret[start : dice.randint(start + 12, len(secret))]
        yield secret, dice.choice([secret, part]), dice


def shows(secret, text):
    return any(secret[at : at + 12] in text for at in range(len(secret) - 11))


@pytest.mark.parametrize("name", SPELLINGS)
def test_no_twelve_characters_show_wherever_the_chunks_end(name):
    spell, display = SPELLINGS[name]
    for secret, part, dice in samples(name, ascii_only=name == "overwritten"):
        data = f"one §{spell(part, dice)}§ two\n".encode()
        assert shows(secret, display(data.decode()))
        secrets = Secrets([secret])
        for borders in ([], dice.sample(range(len(data)), 3), dice.sample(range(len(data)), 20)):
            masked = streamed(secrets, data, borders).decode(errors="replace")
            assert not shows(
                secret, display(masked.replace("\\", "") if name == "JSON" else masked)
            )
            assert "***" in masked
            assert masked.startswith("one §")
            assert masked.endswith("§ two\n")
            assert masked.count("\n") == data.count(b"\n")


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_no_twelve_characters_show_in_base64_at_any_offset(encode):
    for secret, part, dice in samples(0):
        data = encode(dice.randbytes(dice.randrange(60)) + part.encode() + dice.randbytes(2))
        masked = streamed(Secrets([secret]), data, dice.sample(range(len(data)), 3))
        assert b"***" in masked
        for letters in b"".join(masked.split()).replace(b"=", b"").split(b"***"):
            for skipped in range(4):
                decoded = base64.urlsafe_b64decode(
                    letters[skipped:] + b"AAAA"[(len(letters[skipped:]) % 4) :]
                )
                assert not shows(secret, decoded.decode(errors="replace"))


@pytest.mark.parametrize("secret", [TOKEN, "hunter22", "pw1", 'it\'s "a" b c d e f g'])
def test_a_secret_that_comes_byte_by_byte_is_masked_whole(secret):
    for text in (secret, quote(secret)):
        data = f"<{text}>".encode()
        assert streamed(Secrets([secret]), data, range(len(data))) == b"<***>"


def test_other_output_is_left_as_it_is():
    dice, secrets = random.Random(0), Secrets([TOKEN, PEM, ACCOUNT])
    data = dice.randbytes(50_000) + bytes(dice.choices(b"\\%&#;<>ux0dD8\r\n\b\x1b[m", k=50_000))
    assert streamed(secrets, data, dice.sample(range(len(data)), 100)) == data


def test_only_an_unfinished_line_that_could_start_a_secret_is_held_back():
    masker = Masker(Secrets(["hunter22", PEM]))
    assert masker.feed(b"a hunt\n") == b"a hunt\n"
    assert masker.feed(b"test_a.py::test_with ") == b"test_a.py::test_with "
    assert masker.feed(b"key hun") == b"key "
    assert masker.feed(b"gry") == b"hungry"
    assert len(masker.feed(b" hunt" + b" " * 1000)) == 1005


def test_overlapping_secrets_leave_no_part():
    assert Secrets(["abcd", "cdef"]).mask("<abcdef>") == "<***>"


def test_a_mask_keeps_lines_and_colour():
    text = f"\x1b[31m{TOKEN[:9]}\x1b[0m{TOKEN[9:20]}\r\n  {TOKEN[20:]} end"
    assert Secrets([TOKEN]).mask(text) == "\x1b[31m***\r\n  ***\x1b[0m end"


@pytest.mark.parametrize(
    ("secret", "common"),
    [
        (PEM, "expected -----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----\n"),
        (ACCOUNT, '{\n  "type": "service_account",\n  "private_key_id": "x",\n  "private_key": 1}'),
        (ACCOUNT, "POST https://oauth2.googleapis.com/token: no -----BEGIN PRIVATE KEY-----"),
        (f"https://bot:{TOKEN}@github.com/acme/runtime.git", "https://github.com/acme/runtime.git"),
        (f"https://hooks.slack.com/{TOKEN}", "cannot resolve https://hooks.slack.com/"),
        (f"users:\n  client-key-data: {TOKEN}", "users:\n  client-key-data: missing"),
        (f"AWS_SECRET_ACCESS_KEY={TOKEN}", "AWS_SECRET_ACCESS_KEY is not set"),
        (f"eyJhbGciOiJIUzI1NiJ9.eyJ{TOKEN}", "eyJhbGciOiJIUzI1NiJ9.e30"),
        (f"{TOKEN}{'0' * 20}", f"pc 0x{'0' * 16}"),
    ],
)
def test_common_text_is_masked_only_as_part_of_the_secret(secret, common):
    secrets = Secrets([secret])
    assert secrets.mask(common) == common
    assert not re.search(r"\w", secrets.mask(secret))


@pytest.mark.parametrize("secret", ["https://lab.example.org/", "z" * 30, f'{{"{TOKEN}": true}}'])
def test_a_secret_that_only_looks_common_is_masked(secret):
    assert Secrets([secret]).mask(secret[2:20]) == "***"


def test_a_key_in_json_is_masked_without_its_escapes():
    assert not re.search(r"\w", Secrets([ACCOUNT]).mask(PEM))


def test_a_short_line_is_masked_but_not_a_lone_brace():
    assert Secrets([f"{{\ns3cr3t\n{TOKEN}\n}}"]).mask("{ s3cr3t }") == "{ *** }"


def test_a_phrase_is_masked_when_it_is_wrapped_at_its_spaces():
    phrase = "correct horse battery staple"
    assert Secrets([phrase]).mask(textwrap.fill(phrase, 9)).split() == ["***"] * 4


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize(
    "command",
    [
        'set -x; : "$KEY"',
        "export -p | grep -A1 -w KEY | head -2",
        'printf %q "$KEY"',
        'printf %q "${KEY%?line*}"',
        'printf %q "$(printf %q "$KEY")"',
        'echo "${KEY@Q}"',
    ],
)
def test_what_a_shell_makes_of_a_secret_is_masked(command, locale):
    value = 'ZZ\'Z "$Z" \\ `Z` (Z)&Z;éZZ\tZ\nlineZ Z!ZZ*Z'
    env = {"KEY": value, "PATH": "/usr/bin:/bin", "LC_ALL": locale}
    printed = subprocess.check_output(["bash", "-c", f"exec 2>&1; {command}"], env=env, text=True)
    assert "Z" in printed
    assert "Z" not in Secrets([value]).mask(printed)


def test_text_is_masked_before_it_is_cut():
    masked = Secrets(["hunter22"]).mask("hunter22" * 100 + "\ud800\0 end", limit=50)
    assert len(masked) <= 50
    assert masked.endswith("*? end")
    assert "h" not in masked


def test_a_blank_secret_masks_nothing():
    assert Secrets(["", " \n"]).mask("a b\n") == "a b\n"


def test_the_workers_own_log_is_masked_while_a_job_runs(caplog):
    with masked_logging(Secrets([TOKEN])):
        logging.getLogger("any").error("100%% %s", TOKEN[:12], exc_info=KeyError(TOKEN))
    assert caplog.text.endswith("100% ***\nKeyError: '***'\n")
    assert not caplog.handler.filters


@pytest.mark.parametrize("place", [0, 1, 20_000, 20_001])
def test_a_piece_is_found_at_any_place_of_a_long_text(place):
    for piece in (TOKEN[:12], TOKEN[5:17], TOKEN[-12:]):
        text = f"{'.' * place}{piece}{'.' * (20_001 - place)}"
        assert Secrets([TOKEN]).mask(text) == text.replace(piece, "***")
