"""Counting requests against a rate."""

BURST_SECONDS = 10
_MOST_CALLERS = 50_000


class Rate:
    """A caller may spend `BURST_SECONDS` of requests at once, and then `per_second`."""

    def __init__(self, per_second: int) -> None:
        self.per_second = per_second
        self._paid_until: dict[str, float] = {}

    def spend(self, caller: str, now: float) -> float:
        """0 if the request may go ahead; otherwise the seconds until one may."""
        until = max(now, self._paid_until.get(caller, now)) + 1 / self.per_second
        if (wait := until - now - BURST_SECONDS) > 0:
            return wait
        if len(self._paid_until) >= _MOST_CALLERS:
            self._paid_until.clear()
        self._paid_until[caller] = until
        return 0
