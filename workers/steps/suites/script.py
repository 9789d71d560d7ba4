"""A test step's command line: how far it got after a failure, and going on past one.

A script of several commands gets a gate before each. A failure that would end the script is held
instead, and the next gate ends it, unless tests are to go on there. So the record shows what the
failure kept from running. The gates are plain `sh`, which a device has too.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from posixpath import basename, join

from rigci.flows.wire.outcome import Reach
from rigci.workers.process.commands import StartError
from rigci.workers.process.system import DEFAULT_SHELL
from rigci.workers.steps.context import FAIL_FAST_VARIABLES, StepContext
from rigci.workers.steps.suites.files import files_of
from rigci.workers.steps.suites.ledger import worst
from rigci.workers.steps.suites.outline import (
    BUILDERS,
    FAIL_FAST,
    MAKE,
    PYTEST,
    RISKY,
    SHELLS,
    Outline,
    Role,
    ShellCommand,
)
from rigci.workers.steps.suites.syntax import (
    UnreadableError,
)

END, UNKNOWN, DOUBTFUL, STOPPED = Reach


# Editing a script.

_Edit = tuple[int, int, str]

_GATES = " ".join(
    """
    rigci_note() { echo "$*" >>"$rigci_record" || :; };
    rigci_at() {
        rigci_was=$?;
        if [ -s "$rigci_held" ]; then
            . "$rigci_held";
            case ${3-} in *[Tt]est*) ;; RISKY) rigci_next=stop ;; esac;
            case $2:$rigci_next in
                jump:* | test:[0-9]* | "loop:$1") ;;
                *) rigci_note stop "$1"; echo rigci_next=stop >>"$rigci_held"; rigci_leave ;;
            esac;
        fi;
        rigci_note at "$1";
        return "$rigci_was";
    };
    rigci_failed() {
        rigci_was=$?;
        rigci_note failed "$1" "$rigci_was";
        case $#:$- in 2:*e*) ;; *) return "$rigci_was" ;; esac;
        [ "$rigci_was" -lt 124 ] || return "$rigci_was";
        echo "rigci_next=$2 rigci_status=$rigci_was" >>"$rigci_held" || return "$rigci_was";
        rigci_note held "$1";
    };
    rigci_skips() {
        [ -s "$rigci_held" ] || return 1;
        . "$rigci_held";
        case $1:$rigci_next in
            lead:[0-9]*) return 1 ;;
            chore:*) echo rigci_next=stop >>"$rigci_held" ;;
        esac;
    };
    rigci_end() {
        rigci_status=$?;
        rigci_note end 0;
        [ ! -s "$rigci_held" ] || . "$rigci_held";
        rigci_leave;
    };
    rigci_leave() { set +x; exec 2>&7; exit "$rigci_status"; };
    { true >"$rigci_held"; } 2>/dev/null || :;
    """.replace("RISKY", " | ".join(f"*{word}*" for word in RISKY)).split()
)
"""On one line, so that the script's own lines keep their numbers."""
_UNGATEABLE = re.compile(r"PIPESTATUS|\btrap\b.*\b(?:ERR|DEBUG)\b")
_RECORD = re.compile(r"(?m)^(at|failed|held|stop|end) (\d{1,6})(?: (\d{1,3}))?$")


def _edited(text: str, edits: Iterable[_Edit]) -> str:
    pieces, done = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def _past_fail_fast(command: ShellCommand) -> Iterator[_Edit]:
    runner, arguments = command.runner, command.arguments
    following = dict(zip(command.words, [*arguments, ""], strict=False))
    # pytest's last option decides, and a flag with a count after it is left for the runner.
    flags = [] if runner is PYTEST else command.stop_flags()
    if any(following[flag].isdigit() for flag in flags):
        return
    for flag in flags:
        short = runner and runner.letter and not FAIL_FAST.fullmatch(flag.plain)
        if runner and short and len(flag.plain) > 2:
            yield flag.start, flag.end, flag.plain.replace(runner.letter, "")
        elif runner or "gtest" in flag.plain:
            yield flag.start, flag.end, ""
    if runner and (missing := [option for option in runner.go_on if option not in arguments]):
        end = command.words[arguments.index("--") if "--" in arguments else -1].end
        yield end, end, "".join(f" {option}" for option in missing)


def _gated(number: int, command: ShellCommand, *, go_on: bool) -> _Edit:
    def quietly(call: str) -> str:
        return f"{{ rigci_{call}; }} 7>&2 2>/dev/null"  # `set -x` prints nothing of it.

    text, role = command.text, command.role
    if role in (Role.TALK, Role.CHORE):
        kind = "lead" if command.leads else role.name.lower()
        return command.start, command.end, f"{{ {quietly(f'skips {kind}')} || {text}; }}"
    kind = {Role.TEST: "test", Role.LOOPED: "loop"}.get(role, "other")
    if command.writes:
        kind = "other"  # What would print its results is skipped.
    elif command.program in ("break", "continue"):
        kind = "jump"
    if role is Role.LOOPED:
        names = re.findall(r"\$\{?([A-Za-z_]\w*)", text)
        kind += ' "' + " ".join(f"${{{name}-}}" for name in names) + '"'
    gate = quietly(f"at {number} {kind} && :")
    if command.background:
        return command.start, command.end, f"{gate}; {text}"
    if command.watched and command.works:
        then = number if go_on and role is not Role.OTHER else "stop"
        text += " || " + quietly(f"failed {number} {then}" if command.ends else f"failed {number}")
    return command.start, command.end, f"{{ {gate}; {text}; }}"


# Following a script.

_MOST_CALLS = 20
_HIDDEN_FAIL_FAST = re.compile(
    r"FAIL_?FAST=(?![\"']?[0fF])|=[\"']?-[\w-]*fail[-_]?fast|gtest_(?:break|throw)_on_failure"
    r"|--abort(?:x|-after)?\b|--test_keep_going=[0fn]"
)
_ERREXIT = re.compile(r"(?m)^#!.* -\w*e|\bset\s+(?:-\w+\s+)*(?:-\w*e|-o\s+errexit)")
_RULE = r"(?m)^{}[ \t]*:(?![:=])([^\n#]*)(?:#.*)?\n((?:(?:\t(?:.*\\\n)*.*|#.*|)\n)*)"


class Script:
    """A `managed` one leaves pytest's own flags to rigci's plugin."""

    def __init__(self, context: StepContext, *, managed: bool = False) -> None:
        self._context = context
        self._managed = managed
        self._go_on = context.assignment.keep_going
        self._text = context.step.command
        self._shell = "sh" if context.step.on_device else context.step.shell or DEFAULT_SHELL
        self._outline: Outline | None = None
        self._record = ""
        self._calls, self._unreached = 0, ""
        self._events: list[tuple[str, ShellCommand, int]] | None = None
        if self._shell in ("bash", "sh"):
            with suppress(UnreadableError):
                self._outline = Outline(self._text)
                if self._go_on and not managed:
                    edits = (edit for one in self._outline.work for edit in _past_fail_fast(one))
                    self._text = _edited(self._text, edits)
                    self._outline = Outline(self._text)

    @property
    def only_tests(self) -> bool:
        """Whether it does nothing but test, as far as it shows, and so may run once more."""
        if not self._outline:
            return False
        work = [one for one in self._outline.work if one.program not in (".", "source")]
        if any(one.role is Role.CHORE or one.risky for one in self._outline.commands):
            return False
        return len(work) <= 1 or all(one.role is not Role.OTHER for one in work)

    def prepare(self) -> str:
        """The text for one run."""
        outline, self._events = self._outline, None
        if not outline or not outline.work or not outline.has_rest(outline.work[0]):
            return self._text
        if _UNGATEABLE.search(self._text):
            return self._text
        self._record = shlex.quote(files_of(self._context).write("progress", ""))
        gated = (_gated(*each, go_on=self._go_on) for each in enumerate(outline.commands))
        files = f"rigci_record={self._record} rigci_held={self._record}-held;"
        return f"{files} {_GATES} {_edited(self._text, gated)}\n\n{{ rigci_end; }} 7>&2 2>/dev/null"

    def failures(self) -> list[tuple[str, int]]:
        """The last run's failed commands and their statuses, from the first that would end it."""
        events = self._read()
        first = next((at for at, event in enumerate(events) if event[0] == "held"), 0)
        later = events[first - 1 :] if first else []
        return [(one.describe(), code) for what, one, code in later if what == "failed"]

    def reach(self) -> tuple[Reach, str]:
        """Of the last run, in which a test failed, and what it did not run."""
        context, outline, events = self._context, self._outline, self._read()
        self._calls, self._unreached = 0, ""
        if not outline:
            posix = any(basename(word) in SHELLS for word in self._shell.split())
            errexit = self._shell in SHELLS or bool(re.search(r" -\w*e", self._shell))
            if posix:
                return self._unseen(self._text, errexit=errexit), self._unreached
            flags = any(map(FAIL_FAST.fullmatch, self._text.split()))
            return DOUBTFUL if flags or "&&" in self._text else UNKNOWN, ""
        env = context.device_env if context.step.on_device else context.env
        settings = (f"{name}={env.get(name) or 0}" for name in (*FAIL_FAST_VARIABLES, "GOFLAGS"))
        hidden = " ".join([self._text, *settings])
        least = DOUBTFUL if _HIDDEN_FAIL_FAST.search(hidden) else END
        if not events:
            return worst([least, self._static(outline)]), self._unreached
        begun = Counter(one for what, one, _ in events if what == "at")
        failed = dict.fromkeys(one for what, one, _ in events if what == "failed")
        stops = [one for what, one, _ in events if what == "stop"]
        if stops and not (stops[0].role is Role.JUMP and outline.is_last(stops[0])):
            again = "the rest of the loop over " if begun[stops[0]] else ""
            return STOPPED if stops[0].works else DOUBTFUL, again + stops[0].describe()
        for one in failed:
            passed_over = [other for other in one.guards if begun[other] < begun[one]]
            if passed_over and one.role is Role.TEST:
                return STOPPED, passed_over[0].describe()
            if passed_over and all(other.role is not Role.TEST for other in outline.work):
                least = DOUBTFUL
        for (what, _, _), (_, then, _) in pairwise(one for one in events if one[0] != "end"):
            if what == "failed" and then.role is Role.JUMP and outline.has_rest(then):
                least = DOUBTFUL
        last = [] if events[-1][0] == "end" or stops else [events[-1][1]]
        unseen = (one for one in begun if not one.watched or "|" in one.text)
        suspects = [*failed, *last, *(one for one in unseen if "test" in one.text.lower())]
        cut = any(map(outline.has_rest, last))
        own = (self._own(one, outline) for one in suspects or begun if one.works)
        return worst([DOUBTFUL if cut else least, *own]), self._unreached

    def _read(self) -> list[tuple[str, ShellCommand, int]]:
        if self._events is None:
            commands = self._outline.commands if self._outline else []
            found = _RECORD.findall(self._ask(f"cat {self._record}")) if self._record else []
            self._events = [
                (what, commands[int(number)], int(code or 0))
                for what, number, code in found
                if int(number) < len(commands)
            ]
        return self._events

    def _ask(self, line: str) -> str:
        """In the step's own place, which may be a device or a container."""
        answer = bytearray()
        if not self._context.stop():
            argv = ["sh", "-c", f"{{ {line}; }} 2>/dev/null || :"]
            with suppress(StartError):
                self._context.execute(argv, output=answer.extend)
        return answer.decode(errors="replace")

    def _file(self, outline: Outline, *names: str) -> str:
        """The start of the first of these files that exists where the script works."""
        paths = shlex.join(join(at, name) for at in outline.folders[::-1] for name in names)
        return self._ask(f'for f in {paths}; do [ -f "$f" ] && head -c 65536 <"$f" && break; done')

    def _own(self, command: ShellCommand, outline: Outline) -> Reach:
        """How far a command goes by itself, once a test has failed in it."""
        runner, program, arguments = command.runner, command.program, command.arguments
        if self._calls > _MOST_CALLS:
            return DOUBTFUL
        if program in outline.functions:
            return self._unseen(outline.functions[program], errexit=True)
        if runner is PYTEST and (self._managed or "--maxfail=0" in arguments):
            return END
        if command.stop_flags() or not (command.words or command.background):
            return DOUBTFUL
        if runner and runner.reach is DOUBTFUL:
            return UNKNOWN if runner.go_on[0] in arguments else DOUBTFUL
        if runner:
            # pytest says when it stops. Another's flags may come from a variable or a preset.
            unsure = command.piped or command.writes if runner is PYTEST else "$" in command.text
            return UNKNOWN if unsure or "--preset" in command.text else runner.reach
        if program in BUILDERS:
            recipe = self._recipe(command, outline) if program in MAKE else None
            return self._unseen(recipe, errexit=True) if recipe else DOUBTFUL
        errexit = program in SHELLS and any(re.fullmatch(r"-[a-z]*e[a-z]*", a) for a in arguments)
        if program in SHELLS and any(re.fullmatch(r"-[a-z]*c", flag) for flag in arguments):
            text = command.words[-1].text[1:-1]
        elif program in (*SHELLS, ".", "source"):
            errexit |= program not in SHELLS
            text = self._file(outline, *(n for n in command.operands[:2] if n != "pipefail"))
        else:
            text = self._file(outline, command.words[0].plain) if command.words else ""
            text = text if re.match(r"#!.*\b(?:ba|da|k|mk|z)?sh\b", text) else ""
        return self._unseen(text, errexit=errexit) if text else UNKNOWN

    def _unseen(self, text: str, *, errexit: bool) -> Reach:
        """Of a script that ran without gates."""
        errexit = errexit or bool(_ERREXIT.search(text))
        self._calls += 1
        if _HIDDEN_FAIL_FAST.search(text):
            return DOUBTFUL
        try:
            return worst([UNKNOWN, self._static(Outline(text, errexit=errexit))])
        except UnreadableError:
            return DOUBTFUL if errexit else UNKNOWN

    def _static(self, outline: Outline) -> Reach:
        suspects = [one for one in outline.work if one.role is Role.TEST] or outline.work
        jumps = [one for one in outline.commands if one.role is Role.JUMP]
        if not suspects:
            return END if all(map(outline.is_last, jumps)) else UNKNOWN
        test = suspects[-1]
        rest = (one for one in outline.work if one.start > test.start and not one.optional)
        if after := next((one for one in rest if test.ends or one in test.guards), None):
            # It reports no tests, so no earlier list of them would show that it is missing.
            self._unreached = after.describe()
            return STOPPED
        if any((one.ends or one.guards) and outline.has_rest(one) for one in suspects):
            return DOUBTFUL
        if any(one.start > suspects[0].start and outline.has_rest(one) for one in jumps):
            return DOUBTFUL
        later = [one for one in outline.work if one.start >= suspects[0].start]
        return worst(self._own(one, outline) for one in later[-_MOST_CALLS:])

    def _recipe(self, make: ShellCommand, outline: Outline) -> str | None:
        """The commands of make's targets and what they need, where plain rules spell them out."""
        targets = make.operands
        if not targets or any(re.match(r"-[Cf]|--[df]", flag) for flag in make.arguments):
            return None
        rules = self._file(outline, "GNUmakefile", "makefile", "Makefile") + "\n"
        recipes: list[str] = []
        for _ in range(20):
            if not targets:
                return re.sub(r"(?m)^\t[-@+]*", "", "".join(recipes)).replace("$$", "$")
            found = re.findall(_RULE.format(re.escape(target := targets.pop())), rules)
            if len(found) > 1 or not (found or re.fullmatch(r"[\w/-]+\.\w+", target)):
                break
            for needed, recipe in found:
                recipes.insert(0, recipe)
                targets += needed.split()
        return None
