"""What each command of a shell script is: a test runner, a chore, or other work."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from posixpath import basename
from typing import NamedTuple

from rigci.flows.wire.outcome import Reach
from rigci.workers.steps.suites.syntax import (
    Chain,
    Compound,
    Pipeline,
    Simple,
    Word,
    parse,
)


class Runner(NamedTuple):
    reach: Reach = Reach.UNKNOWN
    """Without a fail-fast flag. Unknown if settings can hold one, or a crash ends other tests."""
    go_on: tuple[str, ...] = ()
    """The options that take it past a failure."""
    letter: str = ""
    """Its short fail-fast flag."""


PYTEST = Runner(Reach.END, ("--maxfail=0", "--continue-on-collection-errors"), "x")
_RUNNERS = {
    **dict.fromkeys(("pytest", "py.test"), PYTEST),
    "unittest": Runner(Reach.END, letter="f"),
    "ctest": Runner(Reach.END),
    **dict.fromkeys(
        ("bazel test", "bazelisk test"), Runner(go_on=("--keep_going", "--test_keep_going"))
    ),
    **dict.fromkeys(("cargo test", "cargo nextest"), Runner(Reach.DOUBTFUL, ("--no-fail-fast",))),
    **dict.fromkeys(("mocha", "jest"), Runner(letter="b")),
    **dict.fromkeys(("prove", "bats", "vitest", "rspec", "phpunit", "gotestsum"), Runner()),
    **dict.fromkeys(("go test", "nose2", "meson test", "dotnet test", "node --test"), Runner()),
}
MAKE = ("make", "gmake")
BUILDERS = (*MAKE, "ninja", "just", "rake", "mvn", "mvnw", "gradle", "gradlew", "cmake")
"""They stop at the first target that fails."""
SHELLS = ("sh", "bash", "dash", "ksh", "mksh", "zsh")
FAIL_FAST = re.compile(
    r"--?(?:(?:gtest_|test_runner_)?fail[-_]?fast|stop-on-failure|bail|notest_keep_going"
    r"|exitfirst|max-?fail)(?:=(?!0|[fF]|no)\w+)?"
)
_LAUNCHER = re.compile(
    r"(?i)\w+=.*|-.*|[\d.]+[smh]?|env|time|timeout|nice|stdbuf|xvfb-run|xargs|exec|npx|uv|poetry"
    r"|pipenv|pdm|run|coverage|(?:.*/)?(?:python|pypy|qemu-)[\w.]*|\$[{(]?\w*python\w*[})]?",
    re.DOTALL,
)
_TEST_NAME = re.compile(r"(?<![a-z])(?:(?:unit|g)?test|spec|check)s?(?![a-z])|Tests?(?![a-z])|\.t$")
RISKY = ("publish", "deploy", "upload", "release", "push", "install", "flash")
_INERT = re.compile(
    r"cd|pushd|popd|export|local|declare|readonly|unset|set|shopt|shift|read|true|:|umask|ulimit"
    r"|mkdir|"
)
_CONDITION = re.compile(r"test$|\[|\(\(")
_TALK = re.compile(r"echo|printf|cat|ls|head|tail|sleep|date|pwd|sort|tr|cut|wc|find")
_CHORE = re.compile(r"cp|mv|rm|ln|touch|chmod|tee|sed|awk|kill|trap")
_SUBSTITUTION = re.compile(
    r"`|[$<]\((?!\(|(?:basename|dirname|nproc|pwd|date|seq|cat|ls|find|echo)\b)|[$<]\(.*[;&]"
)


class Role(Enum):
    INERT = auto()
    """It steers the shell, and so runs after a failure too."""
    TALK = auto()
    CHORE = auto()
    """It changes files, and checks nothing."""
    JUMP = auto()
    TEST = auto()
    LOOPED = auto()
    """The only work of a loop, whatever it is."""
    OTHER = auto()


@dataclass(eq=False)
class ShellCommand:
    """A pipeline, or a compound command that is not followed inside."""

    text: str
    start: int
    end: int
    role: Role
    words: Sequence[Word] = ()
    """From the program on."""
    watched: bool = False
    """Its status can be taken without changing what `set -e` does inside it."""
    ends: bool = False
    """Its failure ends the script."""
    looped: bool = False
    optional: bool = False
    """It is in a branch of an `if` or `case`."""
    leads: bool = False
    """It comes before a loop's work."""
    background: bool = False
    piped: bool = False
    writes: bool = False
    guards: list["ShellCommand"] = field(default_factory=list)
    """The work that runs only if it passes, or only if it fails."""

    @property
    def works(self) -> bool:
        return self.role in (Role.TEST, Role.LOOPED, Role.OTHER)

    @property
    def program(self) -> str:
        return basename(self.words[0].plain) if self.words else ""

    @property
    def arguments(self) -> list[str]:
        return [word.plain for word in self.words[1:]]

    @property
    def operands(self) -> list[str]:
        return [word for word in self.arguments if not re.match(r"[-+]|\w+=|\d+$", word)]

    @property
    def runner(self) -> Runner | None:
        names = (f"{self.program} {word}" for word in (*self.operands[:1], *self.arguments[:1]))
        return next(filter(None, map(_RUNNERS.get, (self.program, *names))), None)

    @property
    def risky(self) -> bool:
        names = " ".join(map(basename, [self.program, *self.operands])).lower()
        return not self.runner and any(word in names for word in RISKY)

    @property
    def runs_tests(self) -> bool:
        """By what it is called."""
        if self.program in (*BUILDERS, "npm", "yarn", "pnpm"):
            names = [name for name in self.operands if name != "run"]
        else:
            names = self.operands[:1] if self.program in SHELLS else [self.program]
        named = bool(names) and all(_TEST_NAME.search(basename(name)) for name in names)
        return bool(self.runner) or (named and not self.risky)

    def stop_flags(self) -> list[Word]:
        letter = self.runner.letter if self.runner else ""
        short = f"-[vqsbcl]*{letter}[vqsbcl]*" if letter else "(?!)"
        words = self.words[1:]
        return [w for w in words if FAIL_FAST.fullmatch(w.plain) or re.fullmatch(short, w.plain)]

    def describe(self) -> str:
        return f"`{' '.join(self.text.split())[:200]}`"


class Outline:
    """A script's commands in order, without those that are inert."""

    def __init__(self, text: str, *, errexit: bool = True) -> None:
        chains, self.functions = parse(text)
        self.folders = [""]
        """Those that it changes into."""
        self._text = text
        self._lenient = self._sourced = False
        self._nesting = 0
        self.commands = self._chains(chains, errexit=errexit, tail=True)
        self.work = [command for command in self.commands if command.works]

    def has_rest(self, command: ShellCommand) -> bool:
        return command.looped or any(later.start > command.start for later in self.work[-1:])

    def is_last(self, command: ShellCommand) -> bool:
        return not self._text[command.end :].strip("; \t\n")

    def _chains(self, chains: Sequence[Chain], *, errexit: bool, tail: bool) -> list[ShellCommand]:
        found: list[ShellCommand] = []
        for chain in chains:
            if chain.background:
                found.append(self._opaque(chain.pipelines[0].start, chain.pipelines[-1].end))
                found[-1].background = True
                continue
            guarding: list[ShellCommand] = []
            last = self._text[chain.pipelines[-1].start : chain.pipelines[-1].end]
            exits = errexit and re.fullmatch(r'exit(?: +(?:[1-9]\d*|"?\$\?"?))?', last)
            for at, pipeline in enumerate(chain.pipelines):
                after = chain.operators[at:]
                final = "||" not in after and tail and chain is chains[-1]
                fatal = final or (bool(exits) and "||" not in after[:-1] and after[-1:] == ["||"])
                plain = not pipeline.negated
                own = self._pipeline(pipeline, errexit and plain and not after, plain and fatal)
                work = [command for command in own if command.works]
                for earlier in guarding:
                    earlier.guards += work
                guarding = [*guarding, *own] if after[:1] == ["&&"] else []
                found += own
        return found

    def _pipeline(self, pipeline: Pipeline, errexit: bool, tail: bool) -> list[ShellCommand]:
        """With `errexit` any failure in it ends the script, and with `tail` its last one does."""
        *sources, last = members = pipeline.members
        commands = [self._simple(one, pipeline, errexit or tail) for one in members]
        work = [command for command in commands if command.works]
        if isinstance(last, Compound):
            plain = not work and not any(isinstance(member, Compound) for member in sources)
            # With a failure held, a loop that waits for something might never end.
            waits = last.keyword in ("while", "until") and not self._reads(last)
            if plain and not waits:
                return self._block(last, errexit, tail)
        if any(isinstance(member, Compound) for member in members):
            return [self._opaque(pipeline.start, pipeline.end)]
        command = max(commands, key=lambda one: (one.works, one.role.value))
        if len(work) > 1:
            command = work[0]
            command.role = Role.OTHER
        command.piped = any(one is not command and one.program != "tee" for one in commands)
        command.writes = last.writes
        return [] if command.role is Role.INERT else [command]

    def _reads(self, loop: Compound) -> bool:
        heads = (self._text[one.pipelines[0].start :][:200] for one in loop.conditions[:1])
        return loop.keyword == "while" and any(re.match(r"(?:IFS=\S* +)?read ", h) for h in heads)

    def _block(self, block: Compound, errexit: bool, tail: bool) -> list[ShellCommand]:
        loop = block.keyword in ("for", "while")
        self._nesting += 1
        conditions = self._chains(block.conditions, errexit=False, tail=False)
        tail = not loop and (tail or (errexit and block.keyword == "("))
        bodies = [
            command
            for body in block.bodies
            for command in self._chains(body, errexit=errexit, tail=tail)
        ]
        self._nesting -= 1
        work = [command for command in bodies if command.works]
        for condition in conditions:
            condition.guards += work
        for command in bodies if block.keyword in ("if", "case") else ():
            command.optional = True
        for command in bodies if loop else ():
            command.looped = True
            command.leads |= bool(work) and command.start < work[0].start
            if work == [command] and command.role is Role.OTHER and command.watched:
                command.role = Role.OTHER if command.risky else Role.LOOPED
        return conditions + bodies

    def _simple(self, simple: Simple, pipeline: Pipeline, ends: bool) -> ShellCommand:
        command = self._opaque(pipeline.start, pipeline.end)
        runs_more = any(_SUBSTITUTION.search(w.text) for w in (*simple.words, *simple.targets))
        if isinstance(simple, Compound):
            command.role = Role.OTHER if runs_more else Role.INERT
            return command
        words = [word.plain for word in simple.words]
        first = next((word for word in words if not re.match(r"\w+\+?=", word)), "")
        launched = next((n for n, word in enumerate(words) if not _LAUNCHER.fullmatch(word)), 0)
        if "python" in first.lower() and "-m" in words[launched : launched + 2]:
            launched = words.index("-m", launched) + 1
        command.words = simple.words[launched:]
        self._lenient |= first == "set" and any(re.match(r"\+\w*[eo]", word) for word in words)
        self._lenient &= bool(self._nesting) or words != ["set", "-e"]
        self._sourced |= first in (".", "source", "eval")
        self.folders += words[1:2] if first == "cd" else []
        foreign = self._sourced and not (command.runner or "/" in first or first in SHELLS)
        command.ends = ends and not self._lenient
        command.watched = not (foreign or first in ("exec", *self.functions))
        if first in self.functions or runs_more:
            command.role = Role.TEST if command.runner and not runs_more else Role.OTHER
        elif first in ("exit", "break", "continue"):
            command.role = Role.JUMP
        elif _INERT.fullmatch(first) or (_CONDITION.match(first) and not ends):
            command.role = Role.CHORE if simple.writes else Role.INERT
        elif _TALK.fullmatch(first) and not {"-exec", "-execdir", "-delete"} & {*words}:
            command.role = Role.CHORE if simple.writes else Role.TALK
        elif _CHORE.fullmatch(first) or (first == "wait" and (len(words) == 1 or not ends)):
            command.role = Role.CHORE
        elif command.watched and not _CONDITION.match(first) and command.runs_tests:
            command.role = Role.TEST
        if command.role in (Role.TALK, Role.CHORE) and "$?" in command.text:
            command.role = Role.INERT if command.role is Role.TALK else Role.OTHER
        return command

    def _opaque(self, start: int, end: int) -> ShellCommand:
        return ShellCommand(self._text[start:end], start, end, Role.OTHER)
