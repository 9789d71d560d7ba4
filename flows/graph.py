"""What `needs` and `--job` name, and the order that follows from it."""

import graphlib
from collections.abc import Mapping, Sequence

from flows.flow import Flow
from flows.status import Event
from flows.yamlfile import describe, suggest


class JobNames:
    """The names by which a flow's jobs can be called in a run for one event."""

    def __init__(self, flow: Flow, event: Event) -> None:
        self._flow = flow
        self._event = event
        self._meanings: dict[str, list[str]] = {}
        self.keys: dict[str, str] = {}
        """The key in the file for each full name."""
        for job in flow.jobs.values():
            for combination in job.combinations[event]:
                self.keys[combination.name] = job.key
                for name in {job.key, combination.long_name}:
                    self._meanings.setdefault(name, []).append(combination.name)
        self._meanings.update({name: [name] for name in self.keys})

    def get(self, name: str) -> list[str]:
        return self._meanings.get(name, [])

    def why_not(self, name: str) -> str:
        events = [event for event in Event if JobNames(self._flow, event).get(name)]
        if events:
            return f"{name!r} exists only for {', '.join(events)}, not for a {self._event} run"
        return f"there is no job {describe(name)}; {suggest(name, self._meanings, 'jobs')}"


def link(
    flow: Flow, event: Event, needs: Mapping[str, Sequence[str]]
) -> dict[str, tuple[str, ...]]:
    """Each job's needs by full name. Jobs come after their needs, and otherwise as declared."""
    names = JobNames(flow, event)
    linked = {}
    for job, wanted in needs.items():
        for index, name in enumerate(wanted):
            if not names.get(name):
                message = names.why_not(name)
                if message.startswith(repr(name)):
                    message += "; give this job the same `only`, or drop the need"
                raise flow.document.error(("jobs", names.keys[job], "needs", index), message)
        linked[job] = tuple(dict.fromkeys(full for name in wanted for full in names.get(name)))

    sorter = graphlib.TopologicalSorter(linked)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise flow.document.error(
            ("jobs", names.keys[cycle[0]], "needs"),
            f"the needs form a cycle, {' -> '.join(cycle)}; remove one of them",
        ) from None
    declared = {job: index for index, job in enumerate(linked)}
    order: list[str] = []
    while ready := sorter.get_ready():
        order += sorted(ready, key=declared.__getitem__)
        sorter.done(*ready)
    return {job: linked[job] for job in order}
