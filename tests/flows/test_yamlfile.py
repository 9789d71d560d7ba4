import codecs
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rigci.flows import yamltree
from rigci.flows.errors import InputError
from rigci.flows.fields import ConfigPath, Duration, Size, Strings, parse_duration, parse_size
from rigci.flows.yamlfile import FileModel, load_file, load_model


class Part(FileModel):
    name: str
    count: int = 1


class Settings(FileModel):
    title: str = ""
    wait_for: Duration = 60
    room: Size = 0
    labels: Strings = ()
    data: ConfigPath | None = None
    strict: bool = False
    parts: tuple[Part, ...] = ()
    texts: dict[str, str] = {}


@pytest.fixture(autouse=True, params=["libyaml", "python"])
def parser(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(yamltree, "_LOADER", yaml.BaseLoader)


def load(text):
    return load_model(text if isinstance(text, bytes) else text.encode(), "s.yml", Settings)


def error(text):
    with pytest.raises(InputError) as caught:
        load(text)
    return str(caught.value)


def test_scalars_stay_as_written_until_a_type_is_asked_for():
    settings = load("strict: yes\ntexts: {on: no, a: 3.10, b: 0123, c: null, d: 1:30, e: }")
    assert settings.strict is True
    assert settings.texts == {
        "on": "no",
        "a": "3.10",
        "b": "0123",
        "c": "null",
        "d": "1:30",
        "e": "",
    }


def test_a_key_without_a_value_is_left_out():
    assert load("wait-for:\nlabels: ~\ndata: null") == Settings()


def test_one_string_stands_for_a_list():
    assert load("labels: a b").labels == ("a b",)


def test_merge_keys_yield_to_own_keys_and_to_earlier_merges():
    parts = load("""
parts:
  - &a {name: a, count: 2}
  - &b {name: b, count: 3}
  - {name: c, <<: *a}
  - {<<: [*b, *a], name: d}
""").parts
    assert [(part.name, part.count) for part in parts[2:]] == [("c", 2), ("d", 3)]


CLEAN = "title: |\n  é\n  b\nlabels: [x]\n"


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        f"%YAML 1.2\n---\n{CLEAN}...\n".encode(),
        f"---\n{CLEAN}---\n".encode(),
    ],
)
def test_other_encodings_and_markers_load_as_the_clean_file(data):
    assert load(data) == Settings(title="é\nb\n", labels=("x",))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("title: a\nlables: [x]", 2, "unknown key 'lables'; did you mean 'labels'?"),
        ("wait_for: 1s", 1, "did you mean 'wait-for'?"),
        ("zzz: 1", 1, "the keys here are title, wait-for"),
        ("title: a\n\ntitle: b", 3, "duplicate key 'title', first on line 1"),
        ("parts:\n\t- name: a", 2, "spaces, not tabs"),
        ("title:\xa0a\nstrict: yes", 1, "no-break space"),
        ("title:\xa0a\nstrict: yes  # default: no", 1, "no-break space"),
        ("parts:\n  - name:\xa0a", 2, "no-break space"),
        ("texts:\n\xa0\xa0a: b", 2, "no-break space"),
        ("parts:\n  - name: a\n  - count: 2", 3, "parts[1]: 'name' is missing"),
        ("parts:\n  - name: a\n    count: many", 3, "expected a whole number, found 'many'"),
        ("title: [a]", 1, "expected a single value, found a list"),
        ("strict: maybe", 1, "expected true or false"),
        ("wait-for: 30", 1, "a number and a unit"),
        ("- a", 1, "expected keys and values, found a list"),
        ("title: a\n---\ntitle: b", 2, "a second YAML document"),
        ("labels:\n  - *_test", 2, "put quotes around a glob"),
        ("labels:\n  - **/a", 2, "put quotes around"),
        ("labels:\n  - !docs", 2, "as a tag"),
        ("title: ! grep x y", 1, "as a tag"),
        ("title: !!python/object/apply:os.system [id]", 1, "as a tag"),
        ("title: echo a: b", 1, "contains ': '"),
        ("texts: {a: ${{ matrix.a }}}", 1, "put quotes around ${{ }}"),
        ('title: a\nlabels: "open\n\n', 2, "invalid YAML"),
        ("title: a\n<<<<<<< HEAD\nstrict: yes\n=======\n", 2, "merge conflict"),
        ("labels: &a [*a]", 1, "has no anchor"),
        ("texts: {<<: a}", 1, "merges mappings only"),
        (b"title: a\nlabels: caf\xe9", 2, "not UTF-8"),
        ("title: a\n\ud800b".encode("utf-16", "surrogatepass"), 2, "not UTF-16"),
        ("title: a".encode("utf-16-le"), 1, "save the file as UTF-8"),
        ("title: a".encode("utf-32"), 1, "save the file as UTF-8"),
        ("title: a\nlabels: \x07", 2, "control character"),
        ('title: "a\\0b"', 1, "NUL"),
        pytest.param("labels: " + "[" * 40 + "]" * 40, 1, "the limit is 32 levels", id="deep"),
        pytest.param("labels: " + "[" * 50_000, 1, "nest", id="bottomless"),
        pytest.param("#" * 2**20 + "\n", 1, "the limit is 1 MiB", id="large"),
    ],
)
def test_an_error_gives_line_cause_and_remedy(text, line, words):
    message = error(text)
    assert message.startswith(f"s.yml:{line}: ")
    assert words in message


def test_several_errors_come_in_the_order_of_the_file():
    lines = error("strict: a\nroom: b\nwait-for: c").splitlines()
    assert [line.split(":")[1] for line in lines] == ["1", "2", "3"]


def test_aliases_cannot_multiply_a_file_or_deepen_it():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    assert "once aliases are expanded" in error("\n".join(["a0: &a0 x", *levels]))
    chain = [f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 400)]
    assert "nested too deeply" in error("\n".join(["a0: &a0 x", *chain]))


def test_paths_are_relative_to_the_file(tmp_path):
    file = tmp_path / "s.yml"
    file.write_text("data: ./here")
    assert load_file(file, Settings).data == tmp_path / "here"
    file.write_text("data: /there")
    assert load_file(file, Settings).data == Path("/there")
    with pytest.raises(InputError, match=r"absent\.yml: cannot read it: No such file"):
        load_file(tmp_path / "absent.yml", Settings)


def test_of_thousands_of_mistakes_the_first_are_shown_and_the_rest_counted():
    with pytest.raises(InputError, match=r"(?s)^s.yml:3: parts\[0\]: .*\nand 4900 more$"):
        load("title: t\nparts:\n" + "- x\n" * 5000)


def test_durations_and_sizes():
    texts = ("500ms", "90s", "1.5m", "1h30m", "7d")
    assert [parse_duration(text) for text in texts] == [0.5, 90, 90, 5400, 604800]
    assert [parse_size(text) for text in ("12", "500MB", "2 GiB")] == [12, 500_000_000, 2**31]
    for text in ("", "5", "0s", "-1m", "1 hour", "nans", "9999999999d"):
        with pytest.raises(InputError):
            parse_duration(text)


def test_any_text_loads_or_gives_an_input_error():
    pieces = ["title", "parts", "<<", "&a", "*a", '"\\U', "ffffffff", *"-:[]{},?|>!%'\" \n\t"]

    @given(st.lists(st.sampled_from(pieces)).map("".join) | st.binary())
    def check(text):
        try:
            outcome = load(text)
        except InputError as refusal:
            outcome = str(refusal)
        assert isinstance(outcome, Settings) or outcome.startswith("s.yml:")

    check()
