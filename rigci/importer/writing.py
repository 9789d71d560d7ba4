"""A converted file as YAML, with each comment of the original above what its line became."""

import io
import re
import textwrap
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import FoldedScalarString, LiteralScalarString

from rigci.flows.yamltree import Bare, Blank, Items, Map

_WIDTH = 84
_GONE = re.compile(r".*\buses:.*@|\s*[\w-]+: +(read|write)\s+#")
"""A comment after it is about the version of an action, or about a permission."""
_UNBROKEN = re.compile(r"\$\{\{.{1,70}?\}\}|\w+\([^()]{1,90}\)")


class Remarked(Map):
    remark = ""
    """A comment of its own, to stand above it in a list."""


def render(tree: Mapping[str, Any], original: str = "") -> str:
    places: dict[int, tuple[Any, Any, int]] = {}
    above: dict[tuple[int, Any], list[str]] = defaultdict(list)
    remarks: list[tuple[Any, Any, int, str]] = []
    root = _build(tree, 0, places, remarks)
    lines, texts, last = sorted(places), original.split("\n"), []
    holders = {(id(holder), key): (holder, indent) for holder, key, indent in places.values()}
    for line, comment in _comments(original):
        if (at := bisect_left(lines, line)) == len(lines):
            last.append(f"{comment}\n" * bool(comment))
            continue
        holder, key, _ = places[lines[at]]
        beside = lines[at] == line and not texts[line - 1].lstrip().startswith("#")
        if beside and _put_beside(holder, key, comment):
            continue
        if comment or above[id(holder), key][-1:] != [""]:
            above[id(holder), key].append(comment)
    for holder, key, indent, remark in remarks:
        holders[id(holder), key] = (holder, indent)
        above[id(holder), key] += [f"# {one}".rstrip() for one in remark.splitlines()]
    for (identity, key), comments in above.items():
        holder, indent = holders[identity, key]
        text = "".join(f"{(one[1:].removeprefix(' ') or ' ') if one else ''}\n" for one in comments)
        holder.yaml_set_comment_before_after_key(key, before=text, indent=indent)
    writer, out = YAML(), io.StringIO()
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.width = 2**20
    writer.dump(root, out)
    return re.sub(r"(?m)^( *#) +$", r"\1", out.getvalue()) + "".join(last)


def _put_beside(holder: Any, key: Any, comment: str) -> bool:
    if isinstance(holder, list) and isinstance(item := holder[key], dict) and item:
        holder, key = item, next(iter(item))
    if fits := bool(comment and type(holder[key]) in (str, int) and not holder.fa.flow_style()):
        holder.yaml_add_eol_comment(comment, key, column=0)
    return fits


def _comments(text: str) -> Iterator[tuple[int, str]]:
    """By line. An empty one is a blank line."""
    text = text.lstrip("\ufeff")
    outside = list(text)
    for token in yaml.scan(text):
        if isinstance(token, yaml.ScalarToken):
            start, end = token.start_mark.index, token.end_mark.index
            if token.style in ("|", ">"):
                start = min(end, (text + "\n").index("\n", start))
            end = start + len(text[start:end].rstrip())
            outside[start:end] = re.sub(r"[^\n]", "x", text[start:end]).replace("\n\n", "\n\0")
    starts = accumulate((len(line) + 1 for line in text.split("\n")), initial=0)
    for number, (line, start) in enumerate(zip(text.split("\n"), starts, strict=False), 1):
        code, mark, comment = "".join(outside[start : start + len(line)]).partition("#")
        if mark and not (code.strip() and _GONE.match(line)):
            yield number, f"#{comment.rstrip()}"
        elif not line.strip() and outside[start : start + 1] == ["\n"] and number > 1:
            yield number, ""


def _build(
    value: Any,
    indent: int,
    places: dict[int, tuple[Any, Any, int]],
    remarks: list[Any],
    line: int = 0,
) -> Any:
    if not isinstance(value, Mapping | list):
        return _scalar(value)
    is_list = isinstance(value, list)
    made: Any = CommentedSeq() if is_list else CommentedMap()
    pairs = list(enumerate(value) if isinstance(value, list) else value.items())
    lines = _lines(value)
    plain = all(isinstance(item, str | bool) and "\n" not in str(item) for _, item in pairs)
    on_one_line = set(lines.values()) == {line} and len(lines) == len(pairs) if lines else is_list
    if inline := plain and on_one_line and len(repr(value)) < _WIDTH and (is_list or pairs[1:]):
        made.fa.set_flow_style()
    for key, item in pairs:
        if key in lines and not inline:
            places.setdefault(lines[key], (made, key, indent))
        if isinstance(item, Remarked):
            remarks.append((made, key, indent, item.remark))
        built = _build(item, indent + 2, places, remarks, lines.get(key, 0))
        if is_list:
            made.append(built)
        else:
            made[key] = built
    return made


def _lines(value: Any) -> Mapping[Any, int]:
    if isinstance(value, Items):
        return dict(enumerate(value.lines))
    if isinstance(value, list):
        own = (item.lines.values() if isinstance(item, Map) else () for item in value)
        return {at: min(lines) for at, lines in enumerate(own) if lines}
    return value.lines if isinstance(value, Map) else {}


def _scalar(value: Any) -> Any:
    if isinstance(value, Blank) or not isinstance(value, str):
        return None if isinstance(value, Blank) else value
    if isinstance(value, Bare):
        return value == "true" if value.isalpha() else int(value)
    body = value.removesuffix("\n")
    if not body.replace("\n", "").replace("\t", "").isprintable() or not body.strip():
        return str(value)
    if len(body) > _WIDTH and body == " ".join(body.split()):
        folded = FoldedScalarString(value)
        joined = _UNBROKEN.sub(lambda found: found[0].replace(" ", "_"), body)
        rows = textwrap.wrap(joined, _WIDTH, break_long_words=False, break_on_hyphens=False)
        folded.fold_pos = [end - 1 for end in accumulate(len(row) + 1 for row in rows[:-1])]
        return folded
    return LiteralScalarString(value) if "\n" in value else str(value)
