"""The structure of a POSIX or bash script: enough to tell its commands apart and edit around them.

Whatever it is not sure of, it refuses.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple


class UnreadableError(Exception):
    """The script uses syntax that is not followed here, or is wrong."""


class Word(NamedTuple):
    text: str
    start: int
    end: int

    @property
    def plain(self) -> str:
        return re.sub("[\"']", "", self.text)


@dataclass
class Simple:
    words: list[Word] = field(default_factory=list)
    targets: list[Word] = field(default_factory=list)
    """What its redirections name."""
    writes: bool = False
    """Its output goes to a file."""


@dataclass
class Compound(Simple):
    """A compound command. Its `words` are those of a `for` or `case` head."""

    keyword: str = ""
    conditions: list["Chain"] = field(default_factory=list)
    bodies: list[list["Chain"]] = field(default_factory=list)


class Pipeline(NamedTuple):
    members: list[Simple]
    negated: bool
    start: int
    end: int


class Chain(NamedTuple):
    pipelines: list[Pipeline]
    operators: list[str]
    """The `&&` and `||` between them."""
    background: bool


_BLANK = re.compile(r"(?:[ \t]|\\\n)*(?:#.*)?")
_REDIRECTION = re.compile(r"\d*(?:<<<|<<-?|[<>]&|>>|>\||<>|[<>](?!\())|&>>?")
_OPERATOR = re.compile(rf"{_REDIRECTION.pattern}|&&|\|[|&]?|;;(?!&)|[;&\n)]|\((?!\()")
_BRACKETS = re.compile(r"\[\[\s.{0,1000}?\s\]\]|\(\([^()\n]*\)\)", re.DOTALL)
_TRICKY = re.compile(r"\$\(.*(?:\bcase\b|<<|\s#)|\$'.*\\'", re.DOTALL)
_CLOSERS = {"", ")", "}", ";;", "then", "elif", "else", "fi", "do", "done", "esac"}
_SEPARATORS = {"", "\n", ";", ";;", "&", "&&", "||", "|", "|&", "(", ")"}
_NOT_TIMED = {*_SEPARATORS, "{", "!", "for", "while", "until", "if", "case", "time"}
"""After `time`, only a simple command can be edited around."""
_LONGEST = 1 << 16
_LONGEST_SUBSTITUTION = 2000
_MOST_WORDS = 3000
_DEEPEST = 30


def parse(script: str) -> tuple[list[Chain], dict[str, str]]:
    """Its commands, and the body of each function that it defines."""
    if len(script) > _LONGEST:
        raise UnreadableError
    parser = _Parser(script)
    chains = parser.chains()
    parser.take("")
    return chains, parser.functions


def _tokens(script: str) -> Iterator[Word]:
    at, previous = 0, ""
    documents: list[str] = []
    while (blank := _BLANK.match(script, at)) and (at := blank.end()) < len(script):
        found = _OPERATOR.match(script, at) or _BRACKETS.match(script, at)
        end = found.end() if found else _end_of_word(script, at)
        word = Word(script[at:end], at, end)
        huge = end - at > _LONGEST_SUBSTITUTION and re.search(r"[$<][(']", word.text)
        if end == at or huge or _TRICKY.search(word.text):
            raise UnreadableError
        if re.fullmatch(r"\d*<<-?", previous):
            indent = "\t*" if previous.endswith("-") else ""
            documents.append(indent + re.escape(word.plain.replace("\\", "")))
        at, previous = end, word.text
        while word.text == "\n" and documents:
            if not (last := re.compile(f"(?m)^{documents.pop(0)}$").search(script, at)):
                raise UnreadableError
            at = min(last.end() + 1, len(script))
        yield word
    if documents:
        raise UnreadableError


def _end_of_word(script: str, start: int) -> int:
    substituted = script.startswith(("<(", ">("), start)
    at, closers = start + 2 * substituted, [")"] * substituted
    while at < len(script):
        char, inside = script[at], closers[-1] if closers else ""
        if char == "(" and (inside == ")" or (not inside and script[at - 1] == "=")):
            closers.append(")")
        elif not inside and char in " \t\n;&|<>()":
            break
        elif char == "\\":
            at += 1
        elif char == inside:
            closers.pop()
        elif char == "'" and inside != '"':
            if (at := script.find("'", at + 1)) < 0:
                raise UnreadableError
        elif script.startswith(("$(", "${"), at):
            at += 1
            closers.append(")" if script[at] == "(" else "}")
        elif char in '"`':
            closers.append(char)
        at += 1
    if closers or at > len(script):
        raise UnreadableError
    return at


class _Parser:
    def __init__(self, script: str) -> None:
        self.functions: dict[str, str] = {}
        self._script = script
        self._words = list(islice(_tokens(script), _MOST_WORDS + 1))
        if len(self._words) > _MOST_WORDS:
            raise UnreadableError
        self._words += [Word("", len(script), len(script))] * 2
        self._at = self._depth = 0

    def peek(self, ahead: int = 0) -> str:
        return self._words[self._at + ahead].text

    def take(self, *expected: str) -> Word:
        word = self._words[self._at]
        if word.text not in expected if expected else word.text in _SEPARATORS:
            raise UnreadableError
        self._at += bool(word.text)
        return word

    def accept(self, *texts: str) -> str:
        return self.take(*texts).text if self.peek() in texts else ""

    def skip_lines(self) -> None:
        while self.accept("\n"):
            pass

    def chains(self) -> list[Chain]:
        chains = []
        self.skip_lines()
        while self.peek() not in _CLOSERS:
            pipelines, operators = [self._pipeline()], []
            while operator := self.accept("&&", "||"):
                self.skip_lines()
                operators.append(operator)
                pipelines.append(self._pipeline())
            separator = "" if self.peek() in _CLOSERS else self.take(";", "&", "\n").text
            chains.append(Chain(pipelines, operators, separator == "&"))
            self.skip_lines()
        return chains

    def _pipeline(self) -> Pipeline:
        negated = bool(self.accept("!"))
        start, members = self._words[self._at].start, [self._command()]
        while self.accept("|", "|&"):
            self.skip_lines()
            members.append(self._command())
        return Pipeline(members, negated, start, self._words[self._at - 1].end)

    def _command(self) -> Simple:
        self._depth += 1
        if self._depth > _DEEPEST or self.peek() in ("select", "coproc", "!", *_CLOSERS):
            raise UnreadableError
        if self.peek() == "time" and self.peek(1 + (self.peek(1) == "-p")) in _NOT_TIMED:
            raise UnreadableError
        if keyword := self.accept("(", "{", "if", "for", "while", "until", "case"):
            command: Simple = self._block(Compound(keyword=keyword))
        elif self.accept("function") or (self.peek(1) == "(" and self.peek() not in _SEPARATORS):
            command = self._function()
        else:
            command = Simple()
        while self.peek() not in _SEPARATORS or command == Simple():
            if _REDIRECTION.fullmatch(self.peek()):
                operator, target = self.take().text, self.take()
                command.targets.append(target)
                command.writes |= bool(re.fullmatch(r"[1&]?>[>|]?", operator))
            elif isinstance(command, Compound):
                break
            else:
                command.words.append(self.take())
        self._depth -= 1
        return command

    def _function(self) -> Compound:
        name = self.take().text
        if self.accept("("):
            self.take(")")
        self.skip_lines()
        start = self._words[self._at].start
        self._command()
        self.functions[name] = self._script[start : self._words[self._at - 1].end]
        return Compound(keyword="function")

    def _block(self, block: Compound) -> Compound:
        closer = {"(": ")", "{": "}", "if": "fi", "case": "esac"}.get(block.keyword, "done")
        if block.keyword == "if":
            while not block.bodies or self.accept("elif"):
                block.conditions += self.chains()
                self.take("then")
                block.bodies.append(self.chains())
            block.bodies += [self.chains()] if self.accept("else") else []
        elif block.keyword == "case":
            self._cases(block)
        else:
            while block.keyword == "for" and self.peek() not in (";", "\n", "do"):
                block.words.append(self.take())
            if closer == "done":
                self.accept(";")
                block.conditions = self.chains()
                self.take("do")
            block.bodies.append(self.chains())
        self.take(closer)
        return block

    def _cases(self, block: Compound) -> None:
        block.words.append(self.take())
        self.skip_lines()
        self.take("in")
        self.skip_lines()
        while self.peek() != "esac":
            self.accept("(")
            while self.take() and self.accept("|"):
                pass
            self.take(")")
            block.bodies.append(self.chains())
            self.accept(";;")
            self.skip_lines()
