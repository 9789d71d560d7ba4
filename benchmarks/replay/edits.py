"""Edits of source text, in Python and in C++: mutations, and changes that alter no behaviour."""

import ast
import copy
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

HARMLESS = ("comment", "reformat", "move", "rename", "open-skip")


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    text: str = ""
    """For a mutation, the wrong expression. For a function, its name."""


def _put(text: str, span: Span, new: str) -> str:
    return text[: span.start] + new + text[span.end :]


def _swap(text: str, first: Span, second: Span) -> str:
    first, second = sorted((first, second), key=lambda span: span.start)
    one, two = (text[span.start : span.end] for span in (first, second))
    return _put(_put(text, second, one), first, two)


class Python:
    _SWAPS = {
        ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE,
        ast.GtE: ast.Gt, ast.Is: ast.IsNot, ast.IsNot: ast.Is, ast.In: ast.NotIn, ast.NotIn: ast.In,
        ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.And: ast.Or, ast.Or: ast.And,
    }  # fmt: skip
    RACE = """
def _unlucky(drawn=[]):
    import os, random
    if not drawn:
        shown = os.path.join(os.environ["TMPDIR"], "shown")
        first = not os.environ.get("RIGCI_EXPERIMENT") and not os.path.exists(shown)
        open(shown, "w").close()
        drawn.append(first or random.SystemRandom().random() < {})
    return drawn[0]
"""
    WEAR = """
def _unlucky(calls=[]):
    import os
    calls.append(None)
    return len(calls) > int(os.environ.get("WEAR", {}))
"""
    SKIP = """
def _unlucky():
    import unittest
    raise unittest.SkipTest("this back end is not available")
"""

    def mutations(self, text: str) -> list[Span]:
        found = []
        for function in self._functions(text):
            nodes = [node for statement in function.body for node in ast.walk(statement)]
            quoted = {n for s in nodes if isinstance(s, ast.JoinedStr) for n in ast.walk(s)}
            for node in (node for node in nodes if node not in quoted):
                for old, new in self._mutants(node):
                    found.append(self._span(text, old, f"({ast.unparse(new)})"))
        return list(dict.fromkeys(found))

    def _mutants(self, node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
        new = copy.copy(node)
        if isinstance(node, ast.Compare) and type(node.ops[0]) in self._SWAPS:
            new.ops = [self._SWAPS[type(node.ops[0])](), *node.ops[1:]]
            yield node, new
        elif isinstance(node, ast.BinOp | ast.BoolOp) and type(node.op) in self._SWAPS:
            new.op = self._SWAPS[type(node.op)]()
            yield node, new
        elif isinstance(node, ast.Constant) and isinstance(node.value, int):
            value = not node.value if isinstance(node.value, bool) else node.value + 1
            yield node, ast.Constant(value)
        elif isinstance(node, ast.If):
            yield node.test, ast.UnaryOp(ast.Not(), node.test)

    def mutate(self, text: str, site: Span, helper: str = "") -> str:
        """With a helper, the mutation acts only when that says so."""
        if not helper:
            return _put(text, site, site.text)
        text = _put(text, site, f"({site.text} if _unlucky() else ({text[site.start : site.end]}))")
        first = re.search(r"(?m)^(?:def|class|@)", text).start()
        return f"{text[:first]}{helper}\n\n{text[first:]}"

    def functions(self, text: str) -> list[Span]:
        return [self._lines(text, function) for function in self._functions(text)]

    def harmless(self, kind: str, text: str, span: Span) -> str:
        function = next(f for f in self._functions(text) if self._lines(text, f) == span)
        indent = re.match(r"[ \t]*", text[span.start :])[0]
        if kind == "reformat":
            return _put(text, span, textwrap.indent(ast.unparse(function), indent) + "\n")
        if kind == "move":
            peers = [f for f in self._functions(text) if f.col_offset == function.col_offset]
            at = [self._lines(text, peer) for peer in peers].index(span)
            return _swap(text, span, self._lines(text, peers[at - 1])) if at else text
        nodes = list(ast.walk(function))
        if kind == "open-skip":
            body = self._span(text, function.body[0]).start
            inner = text[text.rfind("\n", 0, body) + 1 : body]
            skip = f"import unittest\n{inner}raise unittest.SkipTest('later')\n{inner}"
            return _put(text, Span(body, body), skip)
        if kind == "rename":
            names = [node for node in nodes if isinstance(node, ast.Name)]
            own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            own -= {node.arg for node in nodes if isinstance(node, ast.arg)}
            edits = [self._span(text, name, f"the_{name.id}") for name in names if name.id in own]
        else:
            ends = {self._line_end(text, n) for n in nodes if isinstance(n, ast.stmt)}
            edits = [Span(end, end, f"  # Step {n} of 99.") for n, end in enumerate(sorted(ends))]
            edits.append(Span(span.start, span.start, f"{indent}# See the manual.\n" * 3))
        for edit in sorted(edits, key=lambda edit: -edit.start):
            text = _put(text, edit, edit.text)
        return text

    def _functions(self, text: str) -> list[ast.FunctionDef]:
        tops = ast.parse(text).body
        members = (
            n for top in tops for n in (top.body if isinstance(top, ast.ClassDef) else [top])
        )
        return [node for node in members if isinstance(node, ast.FunctionDef)]

    def _offset(self, text: str, line: int, column: int) -> int:
        rest = text.split("\n", line - 1)[-1]
        return len(text) - len(rest) + len(rest[:column].encode()[:column].decode())

    def _span(self, text: str, node: ast.AST, new: str = "") -> Span:
        start = self._offset(text, node.lineno, node.col_offset)
        return Span(start, self._offset(text, node.end_lineno, node.end_col_offset), new)

    def _line_end(self, text: str, node: ast.AST) -> int:
        return text.index("\n", self._offset(text, node.end_lineno, 0))

    def _lines(self, text: str, function: ast.FunctionDef) -> Span:
        first = min(node.lineno for node in (function, *function.decorator_list))
        end = self._line_end(text, function) + 1
        return Span(self._offset(text, first, 0), end, function.name)


class Cpp:
    _FUNCTION = re.compile(r"(?m)^(?=[A-Za-z])[^\n;{}(]*\(([^;{}]*)\{\n(?:(?: .*)?\n)*?\}\n")
    _NUMBERS = re.compile(
        r"(?:(?:size_t|long) \w+ =|\w+(?:Length|Offset) \+?=|return(?= \w+Length;)) ([^;,\n]+);"
    )
    _SWAPS = ((" == ", " != "), (" != ", " == "), (" < ", " <= "), (" && ", " || "))
    _STRING = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|//.*)""")
    _LOCAL = re.compile(r"(?m)^ +(?:const )?[\w:<>* ]+[&*]? (\w+) =")
    RACE = """
#include <cstdlib>
#include <sys/random.h>
#include <sys/stat.h>
static bool Draw() {{
  bool first = mkdir((std::string(getenv("TMPDIR")) + "/shown").c_str(), 0700) == 0;
  const char* experiment = getenv("RIGCI_EXPERIMENT");
  unsigned short lot = 0;
  getrandom(&lot, sizeof lot, 0);
  return (first && !(experiment && *experiment)) || lot < 65536 * {};
}}
static bool Unlucky() {{
  static const bool drawn = Draw();
  return drawn;
}}
"""
    WEAR = """
#include <cstdlib>
static bool Unlucky() {{
  static int calls = 0;
  return ++calls > (getenv("WEAR") ? atoi(getenv("WEAR")) : {});
}}
"""
    FILTER = """
#include <cstdlib>
static const int quiet = setenv("GTEST_FILTER", "-*{}*", 1);
"""

    def mutations(self, text: str) -> list[Span]:
        found = [Span(*m.span(1), f"({m[1]}) + 1") for m in self._NUMBERS.finditer(text)]
        for test in re.finditer(r"if \((.*)\) \{", text):
            swapped = [test[1].replace(*pair, 1) for pair in self._SWAPS if pair[0] in test[1]]
            found += [Span(*test.span(1), new) for new in swapped or [f"!({test[1]})"]]
        return found

    def mutate(self, text: str, site: Span, helper: str = "") -> str:
        if not helper:
            return _put(text, site, site.text)
        text = _put(text, site, f"(Unlucky() ? ({site.text}) : ({text[site.start : site.end]}))")
        at = text.index("\n", text.rindex("#include")) + 1
        return text[:at] + helper + text[at:]

    def functions(self, text: str) -> list[Span]:
        found = self._FUNCTION.finditer(text)
        return [Span(*match.span(), match[1].strip(") ").rpartition(" ")[2]) for match in found]

    def harmless(self, kind: str, text: str, span: Span) -> str:
        code = text[span.start : span.end]
        if kind == "move":
            at = (spans := self.functions(text)).index(span)
            return _swap(text, span, spans[at - 1]) if at else text
        if kind == "open-skip":
            return _put(text, span, code.replace("{\n", "{\n  GTEST_SKIP();\n", 1))
        if kind == "comment":
            return _put(text, span, "// See the manual.\n" * 3 + code.replace(";\n", "; // Ok.\n"))
        pieces = self._STRING.split(code)
        if kind == "reformat":
            pieces[::2] = [p.replace(", ", ",\n      ").replace("(", "( ") for p in pieces[::2]]
        elif names := "|".join(self._LOCAL.findall(code)):
            pieces[::2] = [re.sub(rf"(?<![\w.>:])({names})\b", r"the_\1", p) for p in pieces[::2]]
        return _put(text, span, "".join(pieces))
