"""The words by which a change's diff names the tests that it adds or edits, in any language."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from rigci.flows.git import GitError
from rigci.orchestrator.files.mirrors import Mirror

MOST_WORDS = 5000
MOST_FILES = 100

_DIFF = (
    *("--literal-pathspecs", "-c", "core.bigFileThreshold=1m", "diff", "--unified=1000"),
    *("--find-renames", "--diff-filter=d", "--no-color", "--no-ext-diff", "--no-textconv"),
)
_WORD = re.compile(r"\b\w{1,200}\b")
_TEST_FILE = re.compile(r"(?i)test|spec|check")
_STATEMENT = re.compile(r"[\w@]|#\[")
_DECORATORS = ("@", "#[")


@lru_cache(maxsize=32)
def edited_words(mirror: Mirror, base: str, commit: str) -> tuple[str, ...]:
    """Where there are too many, those of test files and of lines that open a block come first."""
    try:
        paths = sorted(mirror.changed_files(base, commit), key=lambda p: not _TEST_FILE.search(p))
        patch = mirror.git(*_DIFF, base, commit, "--", *paths[:MOST_FILES]) if paths else ""
    except GitError:
        return ()  # The mirror was made anew, and triage will say that it lacks the base.
    files = sorted(
        (text.split("\n") for text in re.split(r"(?m)^diff --git ", patch)),
        key=lambda lines: not _TEST_FILE.search(lines[0]),
    )
    headings = (line for lines in files for line in _headings(_hunks(lines)))
    added = (text for lines in files for mark, text in _hunks(lines) if mark == "+")
    words: dict[str, None] = {}
    for lines in (headings, added):
        for word in (found[0] for line in lines for found in _WORD.finditer(line)):
            words[word] = None
            if len(words) == MOST_WORDS:
                return tuple(words)
    return tuple(words)


def _hunks(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Each line of a file's diff that is not blank, as its mark and its text."""
    start = next((at for at, line in enumerate(lines) if line.startswith("@@")), len(lines))
    return ((line[0], line[1:]) for line in lines[start:] if line[1:].strip())


def _headings(lines: Iterable[tuple[str, str]]) -> Iterator[str]:
    """The lines that an edit is indented under, and the one that an edited decorator precedes."""
    above: list[tuple[int, str]] = []
    told = 0
    decorated = False
    for mark, text in lines:
        code = text.lstrip()
        depth = len(text) - len(code)
        if mark == "@":
            above, told, decorated = [], 0, False
            continue
        edited = mark in "+-"
        # A bracket, a comment or a preprocessor line ends no block, however it is indented.
        if _STATEMENT.match(code):
            while above and above[-1][0] >= depth:
                closed = above.pop()[1]
                if len(above) < told:
                    told, decorated = len(above), decorated or closed.startswith(_DECORATORS)
            above.append((depth, code))
            edited, decorated = edited or decorated, False
            if edited and not code.startswith(_DECORATORS) and mark != " ":
                # It is told once a line shows that it opens a block.
                yield from (line for _, line in above[told:-1])
                told = len(above) - 1
                continue
        if edited:
            yield from (line for _, line in above[told:])
            told = len(above)
