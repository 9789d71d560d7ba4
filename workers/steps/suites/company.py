"""Whether a test ran after the same tests as on its first try."""

from collections import Counter


class Process:
    """The tests that one process has begun, in order."""

    def __init__(self, *, resumed: bool) -> None:
        self.resumed = resumed
        self.order: list[str] = []
        self._begun: set[str] = set()
        self._repeated: Counter[Process] = Counter()

    def add(self, test: str) -> None:
        self.order.append(test)
        self._begun.add(test)

    def has_repeated(self, other: "Process", count: int) -> bool:
        """Whether the other's first `count` tests have all run here. Linear over all calls."""
        reached = self._repeated[other]
        while reached < count and other.order[reached] in self._begun:
            reached += 1
        self._repeated[other] = reached
        return reached >= count


class Company:
    def __init__(self) -> None:
        self._first: dict[str, tuple[Process, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._first)

    def begin(self, test: str, process: Process) -> bool:
        """Note that a test begins, and say whether it is alone.

        A first try is alone in a process that took over from a dead one: its pass says
        nothing about what the earlier tests would have done to it.
        """
        if test in self._first:
            alone = not process.has_repeated(*self._first[test])
        else:
            self._first[test] = (process, len(process.order))
            alone = process.resumed
        process.add(test)
        return alone
