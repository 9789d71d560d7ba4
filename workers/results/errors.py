"""Finds the few lines of a failed step's output that say why it failed."""

import hashlib
import re
from collections import deque
from collections.abc import Iterable

from rigci.flows.excerpts import telling
from rigci.flows.wire.outcome import ErrorLine
from rigci.workers.results.lines import Block, BlockReader, Line

MOST_SPECIFIC = 20
MOST_GENERIC = 5
MOST_ASSERTION_LINES = 12
LAST_LINES = 10
LONGEST_TEXT = 500

_SEARCHED = 4000
_REMEMBERED = 100_000
_CMAKE_LINES = 30

# Lines that unrelated failures share. These are tried first.
_GENERIC = re.compile(
    "|".join(
        (
            r"^\S*make(?:\[\d+\])?: \*\*\* (?!No rule|No targets|missing)",
            r"^ninja: build stopped|^FAILED: |^\d+ (?:warnings? and \d+ )?errors? generated",
            r"(?:ld returned \d+ exit status|linker command failed|too many errors emitted)",
            r"Build did NOT complete|^ERROR: Build failed|Configuring incomplete",
            r"^ERROR: .* failed: \((?:Exit \d+|Killed|Segmentation fault|Aborted)\)",
            r"^error: (?:could not compile|aborting due to|subprocess-exited|command .* failed)",
            r"^(?:subprocess\.)?(?:CalledProcessError|TimeoutExpired): ",
            r"(?i:\bexit(?:ed)?(?: with)?(?: error| non-zero)?(?: code| status):? -?\d+\.?$)",
            r"Segmentation fault|Bus error|Illegal instruction|Floating point exception",
            r"\b(?:Aborted|Killed)(?: \(core dumped\)|$|  )|\b(?:Fatal|uncaught target) signal \d",
            r"^Fatal Python error: |^terminate called|Sanitizer: \d+ byte\(s\) leaked",
            r"^(?i:error):? *(?:(?:build|tests?|command|job|step) failed\.?)?$",
        )
    )
)
_SPECIFIC = re.compile(
    "|".join(
        (
            # Compilers, and the tools that imitate them.
            r": (?:fatal |internal compiler )?error(?: [A-Z]+\d+)? ?: ",
            r"^(?:error(?:\[E\d+\])?|fatal|ERROR|FATAL): \S",
            # flake8, pylint and ruff's short form, none of which need say "error".
            r"\.pyi?:\d+:(?:\d+:)? [A-Z]{1,5}\d{3,4}:? ",
            # Linkers and loaders.
            r"undefined reference to |multiple definition of |undefined symbol|cannot find -l",
            r"^Undefined symbols for|, referenced from:$|CANNOT LINK EXECUTABLE",
            r"error while loading shared libraries|version `\S+' not found",
            r"\*\*\* (?:No rule|No targets|missing)",
            # Sanitizers and assertions.
            r"(?:ERROR|WARNING|SUMMARY): \w+Sanitizer: |: runtime error: ",
            r"Assertion .* failed|Check failed: |^ +what\(\): |Abort message: |' panicked at ",
            r"^adb: (?!warning)|INSTALL_FAILED_",
            # Shells, and binaries for another machine.
            r": (?:command |inaccessible or )?not found$",
            r": (?:No such file or directory|Permission denied)$",
            r"Exec format error|cannot execute|not executable: |wrong ELF class|Invalid ELF image",
            r"file in wrong format|is incompatible with |No space left on device",
            r": unbound variable$|syntax error",
            r"^\S*python[\d.]*: (?:No module named|can't open file)",
        )
    )
)
_HARMLESS = re.compile(r"\b(?:warning|note): ")
# A line of either kind holds one of these, in lower case, so other text is passed over quickly.
_HINTS = (
    *("error", "fail", "fatal", "***", "stopped", "exit", "fault", "illegal", "exception", "abort"),
    *("killed", "signal", "terminate", "sanitizer", "undefined", "multiple def", "cannot", "wrong"),
    *("referenced", "not ", "what()", "panicked", "adb: ", "no such", "denied", "invalid elf"),
    *("incompatible", "no space", "unbound", "no module", "can't open", "traceback", "timeoutexp"),
    *(".py:", ".pyi:"),
)
_HINT = re.compile("|".join(map(re.escape, _HINTS)))
_ASSERTIONS = (": Failure\n", "\nE   ")
_TRACEBACK = "Traceback (most recent call last):"
_LEAK_FRAME = re.compile(r" +#1 0x[0-9a-f]+ in ")


def find_errors(
    chunks: Iterable[bytes], *, line: int = 1, offset: int = 0
) -> tuple[ErrorLine, ...]:
    """`line` and `offset` place the first chunk in the log.

    Where no line is specific, the last lines are given too. What is cut from the specific lines
    leaves a digest behind, so two different failures never give the same ones.
    """
    blocks = BlockReader(line=line, offset=offset)
    finder = _ErrorFinder()
    for chunk in chunks:
        for block in blocks.feed(chunk):
            finder.read(block)
    for block in blocks.finish():
        finder.read(block)
    return finder.finish()


class _ErrorFinder:
    def __init__(self) -> None:
        self._specific: list[ErrorLine] = []
        self._generic: deque[Line] = deque(maxlen=MOST_GENERIC)
        self._last: deque[Block] = deque(maxlen=LAST_LINES)
        self._seen: set[int] = set()
        self._left_out = 0
        self._left_out_sum = 0
        self._in_traceback = False
        self._frame: Line | None = None
        self._statement: Line | None = None
        self._context: set[Line] = set()
        """Statements and assertions. They explain a failure, and never excuse one."""
        self._in_assertion = False
        self._cmake_lines = 0
        self._in_leaks = False

    def read(self, block: Block) -> None:
        whole = block.text()
        self._assertions(block, "\n" + whole)
        text = whole.lower()
        if text.strip():
            self._last.append(block)
        inside = self._in_traceback or self._cmake_lines or self._in_leaks
        if inside or any(hint in text for hint in _HINTS):
            for line in block.lines():
                self._read_line(line)

    def finish(self) -> tuple[ErrorLine, ...]:
        vague = set(self._generic) | self._context
        if not self._specific and not self._context:
            lines = [line for block in self._last for line in block.lines() if line.text.strip()]
            vague.update(lines[-LAST_LINES:])
        taken = {error.offset for error in self._specific}
        others = (_error(line, specific=False) for line in vague if line.offset not in taken)
        found = [*self._specific, *others]
        found.sort(key=lambda error: error.offset or 0)
        if self._left_out:
            digest = f"{self._left_out_sum % 2**64:016x}"
            found.append(ErrorLine(text=f"and {self._left_out} more ({_lettered(digest)})"))
        return tuple(found)

    def _assertions(self, block: Block, text: str) -> None:
        """Those of googletest and pytest. One may begin in the block before, or end in the next."""
        began, self._in_assertion = self._in_assertion, any(mark in text for mark in _ASSERTIONS)
        if (began or self._in_assertion) and len(self._context) < MOST_ASSERTION_LINES:
            lines = [line for one in (*list(self._last)[-2:], block) for line in one.lines()]
            known = {line.text for line in self._context}
            for index in telling([line.text for line in lines]):
                line = lines[index]
                fresh = line.text.strip() and line.text not in known
                if fresh and len(self._context) < MOST_ASSERTION_LINES:
                    self._context.add(line)

    def _read_line(self, line: Line) -> None:
        text = line.text[:_SEARCHED].rstrip()
        if not text or self._continues(line, text) or not _HINT.search(text.lower()):
            return
        if text.endswith(_TRACEBACK):
            self._in_traceback, self._frame = True, None
        elif text.startswith("CMake Error"):
            self._cmake_lines = _CMAKE_LINES
            self._add(line)
        elif _GENERIC.search(text):
            self._in_leaks = False
            self._generic.append(line)
        elif (cause := _SPECIFIC.search(text)) and not _HARMLESS.search(text, 0, cause.end()):
            self._in_leaks = "LeakSanitizer" in text
            self._add(line)

    def _continues(self, line: Line, text: str) -> bool:
        """Takes the line if it belongs to an error of several lines."""
        indented = text.startswith(" ")
        if self._in_traceback:
            self._traceback(line, text, indented)
            return True
        if self._cmake_lines:
            self._cmake_lines = self._cmake_lines - 1 if indented else 0
            if indented:
                self._add(line)
            return indented
        # Every leak report has the same heading and summary; the allocating function differs.
        if self._in_leaks and _LEAK_FRAME.match(text):
            self._add(line)
            return True
        return False

    def _traceback(self, line: Line, text: str, indented: bool) -> None:
        if text.startswith('  File "'):
            self._frame, self._statement = line, None
        elif indented:
            self._statement = self._statement or line
        else:
            self._in_traceback = False
            if _GENERIC.search(text):
                self._generic.append(line)
                return
            if self._frame:
                self._add(self._frame)
                if self._statement and self._specific[-1].offset == self._frame.offset:
                    self._context.add(self._statement)
            self._add(line)

    def _add(self, line: Line) -> None:
        key = int(_digest(line.text.strip()), 16)
        if key in self._seen:
            return
        if len(self._seen) < _REMEMBERED:
            self._seen.add(key)
        if len(self._specific) < MOST_SPECIFIC:
            self._specific.append(_error(line, specific=True))
        else:
            self._left_out += 1
            self._left_out_sum += key


def _error(line: Line, *, specific: bool) -> ErrorLine:
    text = line.text.strip()
    if len(text) > LONGEST_TEXT:
        text = f"{text[:LONGEST_TEXT]}... ({_lettered(_digest(text[LONGEST_TEXT:]))})"
    return ErrorLine(text=text, line=line.number, offset=line.offset, specific=specific)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _lettered(digest: str) -> str:
    """Numbers and addresses are ignored when failures are compared, so a digest has none."""
    return digest.translate(str.maketrans("0123456789abcdef", "ghijklmnopqrstuv"))
