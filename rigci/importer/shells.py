"""Scripts in which `${{ }}` gives way to variables, so that they mean the same and run no input.

Each function takes a script with marks in place of its expressions.
"""

import ast
import io
import re
import tokenize
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from rigci.importer.source import Texts, UnconvertibleError

MARK = re.compile("\ue000(\\d+)\ue001")

_INTERPRETER = (
    r"(?:(?:ba|z|da)?sh|python[\d.]*|perl|ruby|node|pwsh|powershell|cmd|su"
    r"|\"?\$\{?(?:SHELL|BASH|PYTHON\w*)\}?\"?)(?:\.exe)?"
)
_INLINE = r"(?:-\w?[ce]|-[eiluvx]*c[eiluvx]*|-command|--eval|/c|<<<)"
_RUNS_TEXT = re.compile(
    rf"(?is)(?:^|[\s(/])(?:{_INTERPRETER}\s(?:[^\"'\n]*\s)?{_INLINE}\s"
    r"|(?:eval|ssh|trap|let|awk|iex|invoke-expression|adb\s.*shell)\s)"
)
_FEEDS_CODE = re.compile(rf"\|\s*(?:sudo\s+)?{_INTERPRETER}(?:\s+-\w*)*\s*(?:$|[;&|)>]|--\s)")
_READS_CODE = re.compile(rf"(?:^|[\s|/])(?:{_INTERPRETER}|ssh)\b|\.(?:sh|py|ps1)\b")
_COUNTS = re.compile(r"\[\[.*\s-(?:eq|ne|lt|le|gt|ge)\s")
_COMMAND_COMES = re.compile(
    r"\s*(?:(?:if|then|elif|else|while|until|do|!|\{|sudo|exec|time|env|source|\.|\w+=\S*)\s+)*[\"']?"
)
_TOKEN = re.compile(
    "\ue000\\d+\ue001|\\\\[^\ue000]|<<<"
    r"""|<<-?\s*(?P<quote>['"\\]?)(?P<end>[\w.-]+)(?P=quote)?|\$?\(\(|[$=]\(|\$'|.""",
    re.DOTALL,
)
_PLAIN = r"""["'\\$`;&|<>(){}~#]|\n\s*\S"""
_IN_DOUBLE = r"""["\\$`]"""


@dataclass(frozen=True)
class Hole:
    shown: str
    variable: str
    texts: Texts

    def check(self, syntax: str = "", *, is_code: bool = False) -> str:
        """Returns the variable. `syntax` is what GitHub's shell read as such at this place."""
        if is_code and None in self.texts:
            raise UnconvertibleError(
                f"{self.shown} comes from outside, and would run as code here; "
                "put it in the step's `env`, and have that code read the variable"
            )
        if syntax and any(re.search(syntax, text) for text in self.texts if text):
            raise UnconvertibleError(
                f"{self.shown} can hold quotes or other shell syntax, which a variable would "
                "pass on as text; write that part in the script, or in a matrix of this job"
            )
        return self.variable


Holes = Sequence[Hole]


def mark(number: int) -> str:
    return f"\ue000{number}\ue001"


def rewrite(shell: str, script: str, holes: Holes) -> str:
    if not MARK.search(script):
        return script
    program = PurePosixPath(shell.split()[0]).name.lower().removesuffix(".exe")
    for names, fill in _SHELLS.items():
        if re.fullmatch(names, program):
            return fill(script, holes)
    raise _unclear(holes[0], program)


def _unclear(hole: Hole, shell: str) -> UnconvertibleError:
    return UnconvertibleError(
        f"rigci cannot tell how {shell} would read {hole.shown} here; "
        "put it in the step's `env`, and use that variable"
    )


def _line_at(text: str, at: int) -> tuple[str, str]:
    return text[text.rfind("\n", 0, at) + 1 : at], text[at:].partition("\n")[0]


class _Posix:
    """It follows quotes, substitutions and here-documents only as far as a value's place needs."""

    def __init__(self, script: str, holes: Holes) -> None:
        self._script, self._holes, self._at = script, holes, 0
        self._out: list[str] = []
        self._open = [("", 0)]
        """What has been opened, and where the command in it starts."""
        self._documents: list[tuple[re.Match[str], int]] = []

    def fill(self) -> str:
        while token := _TOKEN.match(self._script, self._at):
            self._at, inside = token.end(), self._open[-1][0]
            if inside == "'" and token[0] == "\\'":  # A backslash is plain text there.
                self._at -= 1
            text = self._script[token.start() : self._at]
            self._out.append(self._value(token) if MARK.match(text) else text)
            if inside in ("'", "$'"):
                self._open = self._open[:-1] if text.endswith("'") and text != "\\'" else self._open
            elif inside == '"':
                self._in_double(text)
            else:
                self._in_code(token, inside)
        if self._open[1:]:
            raise _unclear(self._holes[0], "the shell")
        return "".join(self._out)

    def _in_double(self, text: str) -> None:
        if text == '"':
            self._open.pop()
        elif text in ("$(", "$((", "`"):
            self._push(text)
        elif text.startswith("<<") and '"' in text:
            self._out[-1], self._at = "<<", self._at - len(text) + 2

    def _push(self, text: str) -> None:
        self._open += [("((", self._at)] * 2 if text.endswith("((") else [(text, self._at)]

    def _in_code(self, token: re.Match[str], inside: str) -> None:
        text, before = token[0], self._script[token.start() - 1 : token.start()]
        if (text == ")" and inside.endswith("(")) or text == inside == "`":
            self._open.pop()
        elif text in ("'", "$'", '"', "`") or (text.endswith("(") and text != "\\("):
            self._push(text)
        elif text == "#" and inside != "((" and before in " \t\n;":
            comment = _line_at(self._script, self._at)[1]
            self._out.append(MARK.sub(lambda m: f"${self._holes[int(m[1])].variable}", comment))
            self._at += len(comment)
        elif token["end"] and inside != "((":
            self._documents.append((token, len(self._out) - 1))
        elif text in ("\n", ";", "&", "|", ")") and inside != "=(":
            while text == "\n" and self._documents:
                self._document(*self._documents.pop(0))
            self._open[-1] = (inside, self._at)

    def _value(self, token: re.Match[str]) -> str:
        hole, (inside, _) = self._holes[int(token[0][1:-1])], self._open[-1]
        before, after = _line_at(self._script, token.start())
        if inside != "'" and re.search(r"(\\|\$|\$\{[!#]?\w*)$", before):
            raise _unclear(hole, "the shell")
        commands = [
            (k, self._script[at : token.start()])
            for k, at in self._open
            if k[-1:] not in ("'", '"')
        ]
        kind, command = commands[-1]
        first = kind != "=(" and bool(_COMMAND_COMES.fullmatch(command.replace("\\\n", " ")))
        is_code = (
            first
            or any(kind == "((" or _RUNS_TEXT.search(text) for kind, text in commands)
            or bool(_FEEDS_CODE.search(after) or _COUNTS.search(before + after))
        )
        syntax = {"'": "'", "$'": r"['\\]", '"': _IN_DOUBLE}.get(inside, _PLAIN + r"|^\w+=" * first)
        value = f"${{{hole.check(syntax, is_code=is_code)}}}"
        return f'\'"{value}"{inside}' if inside in ("'", "$'") else value

    def _document(self, opening: re.Match[str], place: int) -> None:
        rest = self._script[self._at :]
        end = re.search(rf"(?m)^\t*{re.escape(opening['end'])}$", rest)
        body = rest[: end.start()] if end else rest
        self._at += end.end() if end else len(rest)
        is_code = bool(_READS_CODE.search("".join(_line_at(self._script, opening.start()))))
        if opening["quote"] and MARK.search(body):
            self._out[place] = re.sub(r"""['"\\]""", "", opening[0])
            body = re.sub(r"[\\$`]", r"\\\g<0>", body)
        elif MARK.search(body) and re.search("(\\$\\(|`)[^\n)]*\ue000|[\\\\$]\ue000", body):
            raise _unclear(self._holes[0], "the shell")
        syntax = "" if opening["quote"] else r"[\\$`]"

        def value(found: re.Match[str]) -> str:
            return f"${{{self._holes[int(found[1])].check(syntax, is_code=is_code)}}}"

        self._out.append(MARK.sub(value, body) + (end[0] if end else ""))


_POWERSHELL = re.compile(
    r"""(?P<comment><\#.*?\#>|(?<!\S)\#[^\n]*)|(?P<single>@'\n.*?\n'@|'(?:[^']|'')*+')"""
    r"""|(?P<double>@"\n.*?\n"@|"(?:[^"`]|`.|"")*+")|`.|[^\s'"`]+""",
    re.DOTALL,
)
_STATEMENT = re.compile(r"(?i)\s*(?:$|[$(\[]|(?:if|elseif|while|switch|foreach|return|exit)\b)")


def _powershell(script: str, holes: Holes) -> str:
    def token(found: re.Match[str]) -> str:
        if not (marked := MARK.search(text := found[0])):
            return text
        hole, (before, after) = holes[int(marked[1])], _line_at(script, found.start())
        called = before.rstrip().endswith("&")
        is_code = not found["comment"] and bool(called or _RUNS_TEXT.search(f"{before}{after} "))
        syntax = "" if found["comment"] else "'" if found["single"] else r"""["`$]"""
        if found["single"]:
            edge = 2 if text[0] == "@" else 1
            body = text[edge:-edge] if edge == 2 else text[1:-1].replace("''", "'")
            body = re.sub('["`$\u201c-\u201e]', r"`\g<0>", body)
            text = f'@"{body}"@' if edge == 2 else f'"{body}"'
        elif found["double"] and re.search("\\$\\([^)]*\ue000", text):
            raise _unclear(hole, "PowerShell")
        elif not (found["double"] or found["comment"]):
            syntax, start = _PLAIN.replace("\\\\", ""), script[: found.start()].replace("`\n", " ")
            apart = not (before[-1:].strip() or after[len(text) :][:1].strip())
            splits = any(one is None or one.split() != [one] for one in hole.texts)
            plain = apart and re.fullmatch(r"[\w./\\:=+-]*", MARK.sub("", text))
            if _STATEMENT.match(start.rpartition("\n")[2]) or not plain:
                raise _unclear(hole, "PowerShell")
            if splits and text == marked[0]:
                return f"@(-split $env:{hole.check(syntax, is_code=is_code)} -ne '')"
            text = f'"{text}"'
        return MARK.sub(
            lambda one: f"${{env:{holes[int(one[1])].check(syntax, is_code=is_code)}}}", text
        )

    if MARK.search(filled := _POWERSHELL.sub(token, script)):
        raise _unclear(holes[0], "PowerShell")
    return filled


def _cmd(script: str, holes: Holes) -> str:
    """%NAME% is put in before a line is parsed, and !NAME! only afterwards."""

    def value(found: re.Match[str]) -> str:
        before, after = _line_at(script, found.start())
        again = re.search(r'(?i)^[\s"]*$|\||\b(call|for|start|cmd)\b', before) or "|" in after
        is_code = bool(again or _RUNS_TEXT.search(before))
        return f"!{holes[int(found[1])].check('[&|<>^%]', is_code=is_code)}!"

    if "!" in script:
        raise _unclear(holes[0], "cmd")
    return "setlocal EnableDelayedExpansion\n" + MARK.sub(value, script)


def _python(script: str, holes: Holes) -> str:
    """A value can stand only in a string, where it replaces a name once the string is read."""
    starts, end, filled = [0, *(m.end() for m in re.finditer("\n", script))], 0, ""
    is_code = bool(re.search(r"\b(eval|exec|system|popen)\(|shell *= *True", script))
    try:
        for token in tokenize.generate_tokens(io.StringIO(script).readline):
            if token.type in (tokenize.STRING, tokenize.COMMENT) and MARK.search(token.string):
                own = [holes[int(number)] for number in dict.fromkeys(MARK.findall(token.string))]
                text = MARK.sub(lambda one: f"@{holes[int(one[1])].variable}@", token.string)
                for name in (
                    hole.check(r"\\", is_code=is_code)
                    for hole in own
                    if token.type == tokenize.STRING
                ):
                    value = f'os.environ["{name}"]'
                    whole = text in (f"'@{name}@'", f'"@{name}@"')
                    text = value if whole else f'{text}.replace("@{name}@", {value})'
                filled += script[end : starts[token.start[0] - 1] + token.start[1]] + text
                end = starts[token.end[0] - 1] + token.end[1]
        filled = f"import os\n{filled}{script[end:]}"
        if not MARK.search(filled) and "__future__" not in filled and ast.parse(filled):
            return filled
    except (SyntaxError, tokenize.TokenError):
        pass
    raise _unclear(holes[0], "Python")


_SHELLS: dict[str, Callable[[str, Holes], str]] = {
    r"(ba|da)?sh|msys2": lambda script, holes: _Posix(script, holes).fill(),
    r"pwsh|powershell": _powershell,
    r"cmd": _cmd,
    r"python[\d.]*": _python,
}
