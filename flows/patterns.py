"""GitHub's filter patterns, for branches, tags and paths.

A pattern runs as a state machine rather than a regular expression: patterns come from pull
requests, and one such as `*a*a*a*a*a*b` would keep a backtracking matcher busy for hours.
"""

import functools
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from rigci.flows.yamlfile import BadValueError, describe

MAX_LENGTH = 500
_MAX_REMEMBERED_MOVES = 2000
_TOKEN = re.compile(r"(?:^|(?<=/))\*\*/|\*\*+|\[[^\]]*\]|\\.|.", re.DOTALL)


class _State(NamedTuple):
    takes: re.Pattern[str] | None
    """The characters that lead to the next state."""
    repeats: bool = False
    skips: tuple[int, ...] = ()
    """How far ahead it may move without a character."""


_ANYTHING = _State(re.compile(".", re.DOTALL), repeats=True, skips=(1,))
_WILDCARDS = {
    "*": (_State(re.compile("[^/]"), repeats=True, skips=(1,)),),
    "**": (_ANYTHING,),
    "**/": (_State(None, skips=(1, 3)), _ANYTHING, _State(re.compile("/"))),
}


class _Machine:
    def __init__(self, pattern: str) -> None:
        self._states = [*_read(pattern), _State(None)]
        self._start = self._with_skips([0])
        self._moves: dict[tuple[frozenset[int], str], frozenset[int]] = {}

    def matches(self, text: str) -> bool:
        return len(self._states) - 1 in self.after(text)

    def after(self, text: str) -> frozenset[int]:
        """The states that the text leads to; none if nothing that starts with it can match."""
        active = self._start
        for character in text:
            following = self._moves.get((active, character))
            active = self._move(active, character) if following is None else following
            if not active:
                break
        return active

    def _move(self, active: frozenset[int], character: str) -> frozenset[int]:
        reached = []
        for index in active:
            state = self._states[index]
            if state.takes and state.takes.match(character):
                reached += [index, index + 1] if state.repeats else [index + 1]
        following = self._with_skips(reached)
        if len(self._moves) < _MAX_REMEMBERED_MOVES:
            self._moves[active, character] = following
        return following

    def _with_skips(self, pending: list[int]) -> frozenset[int]:
        reached = set()
        while pending:
            index = pending.pop()
            if index not in reached:
                reached.add(index)
                pending += [index + skip for skip in self._states[index].skips]
        return frozenset(reached)


def _read(pattern: str) -> list[_State]:
    states: list[_State] = []
    for token in _TOKEN.findall(pattern):
        if token.startswith("*"):
            states += _WILDCARDS.get(token, _WILDCARDS["**"])
        elif token not in ("?", "+"):
            states.append(_State(_one_character(token, pattern)))
        elif not states or states[-1].repeats or states[-1].skips:
            raise BadValueError(
                f"in {describe(pattern)}, {token} has no character before it to repeat; "
                f"write \\{token} for the sign itself"
            )
        elif token == "+":
            states[-1] = states[-1]._replace(repeats=True)
        else:
            states[-1] = states[-1]._replace(skips=(1,))
    return states


def _one_character(token: str, pattern: str) -> re.Pattern[str]:
    if not token.startswith("["):
        return re.compile(re.escape(token[-1]))
    in_order = all(low <= high for low, high in re.findall(r"(.)-(.)", token[1:-1]))
    if not in_order or not re.fullmatch(r"\[(\w-\w|[\w.])+-?\]", token):
        raise BadValueError(
            f"in {describe(pattern)}, [ ] must hold letters, digits or ranges, as in [0-9a-f]; "
            "write \\[ for the bracket itself"
        )
    return re.compile(token)


@functools.lru_cache(maxsize=1024)
def _machine(pattern: str) -> _Machine:
    if not 0 < len(pattern) <= MAX_LENGTH:
        raise BadValueError(f"a pattern must have 1 to {MAX_LENGTH} characters")
    return _Machine(pattern)


def check(pattern: str) -> str:
    _machine(pattern.removeprefix("!"))
    return pattern


def matches(patterns: Iterable[str], text: str) -> bool:
    """The last pattern that matches decides; one that starts with `!` excludes."""
    for pattern in reversed(tuple(patterns)):
        if _machine(pattern.removeprefix("!")).matches(text):
            return not pattern.startswith("!")
    return False


def progress_into(patterns: Sequence[str], folder: str) -> Hashable | None:
    """A value that is equal for folders in which the same paths match, and None if none can."""
    machines = [_machine(pattern.removeprefix("!")) for pattern in patterns]
    states = tuple(machine.after(f"{folder}/") for machine in machines)
    for pattern, machine, active in reversed(list(zip(patterns, machines, states, strict=True))):
        if not pattern.startswith("!"):
            if active:
                return states
        elif pattern.endswith("**") and machine.matches(f"{folder}/"):
            break
    return None
