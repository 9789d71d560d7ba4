"""Which combinations the jobs of a flow have, and in what order their needs put them."""

import graphlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rigci.flows import matrix
from rigci.flows.expressions import find
from rigci.flows.expressions.context import Context
from rigci.flows.expressions.values import Value
from rigci.flows.fill import UNKNOWN, Filler, Mistakes
from rigci.flows.flow import Flow, JobTemplate
from rigci.flows.matrix import Combination
from rigci.flows.schema.job import Matrix
from rigci.flows.schema.sharing import Need, Needs
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import BadValueError, describe, suggest
from rigci.flows.yamltree import Blank

MAX_JOBS = 1000
MAX_PLANNED_SIZE = 8 * 2**20

Slots = Mapping[str, tuple[JobTemplate, Combination | None]]


class Layout:
    def __init__(
        self, flow: Flow, event: Event, context: Context, mistakes: Mistakes, *, lenient: bool
    ) -> None:
        self._flow, self._event, self._context = flow, event, context
        self._mistakes, self._lenient = mistakes, lenient

    def _filler(self, **known: Value) -> Filler:
        context = self._context.knowing(**known)
        return Filler(self._flow.document, context, self._mistakes, lenient=self._lenient)

    def slots(self, event: Event) -> dict[str, tuple[JobTemplate, Combination | None]]:
        """The combinations that are known before any job ends. Other matrices have one slot."""
        slots: dict[str, tuple[JobTemplate, Combination | None]] = {}
        for template in self._flow.jobs.values():
            if event not in template.only:
                continue
            before, filler = len(self._mistakes.found), self._filler()
            found = self.combinations(template, filler, event)
            if any(find(template.body.get("matrix", ""))) and not found:
                # Its condition is asked first, and may make the error or the gap harmless.
                found, self._mistakes.found[before:] = None, []
            for one in [None] if found is None else found:
                slots[one.name if one else template.key] = (template, one)
            self.limit(template, len(slots), len(found or "1") * template.size)
        return slots

    def limit(self, template: JobTemplate, coming: int, size: int) -> None:
        self._mistakes.size += size
        if self._mistakes.jobs + coming > MAX_JOBS or self._mistakes.size > MAX_PLANNED_SIZE:
            raise self._flow.document.error(
                ("jobs", template.key),
                f"the run is too large; the limit is {MAX_JOBS} jobs and 8 MiB of definitions, "
                "so split the flow",
            )

    def combinations(
        self, template: JobTemplate, filler: Filler, event: Event
    ) -> list[Combination] | None:
        """None if they are not known."""
        key, written = template.key, template.body.get("matrix", Blank())
        if isinstance(written, Blank):
            return [Combination(key, key, {})]
        at, before, computed = (
            ("jobs", key, "matrix"),
            len(self._mistakes.found),
            any(find(written)),
        )
        filled = filler.fill(written, at, "matrix")
        if filler.unknown:
            return None
        table = filler.check(Matrix, matrix.without_empty_axes(filled) if computed else filled, at)
        if table is None or self._mistakes.found[before:]:
            return None
        if computed and not matrix.keys(table):
            return []
        try:
            matrix.check(table)
            found = matrix.expand(key, table, event)
            if not (found or computed or any(matrix.expand(key, table, e) for e in template.only)):
                raise BadValueError("no combination is left, so the job never runs; exclude less")
        except BadValueError as error:
            filler.report((*at, *error.place), str(error))
            return None
        return found

    def wanted(self, template: JobTemplate, combination: Combination | None) -> list[str]:
        """Its `needs`. Where the matrix is not known, one combination of a job stands for all."""
        entries = self.entries(template, combination)
        names = [entry.job for entry in entries if UNKNOWN not in entry.job]
        written = template.body.get("needs", [])
        each = written if isinstance(written, list) else [written]
        spelled = (one.get("job", "") if isinstance(one, dict) else one for one in each)
        vague = (one.partition(" (")[0] for one in spelled if len(names) < len(entries))
        return [*names, *(key for key in vague if key in self._flow.jobs and key != template.key)]

    def entries(self, template: JobTemplate, combination: Combination | None) -> Sequence[Need]:
        if not (written := template.body.get("needs")):
            return ()
        at, known = ("jobs", template.key), {"matrix": combination.values} if combination else {}
        filler = self._filler(**known)
        checked = filler.check(Needs, {"needs": filler.fill(written, (*at, "needs"))}, at)
        return checked.needs if checked else ()

    def order(self, slots: Slots) -> list[str]:
        meanings = _meanings(slots)
        linked: dict[str, list[str]] = {}
        for slot, (template, combination) in slots.items():
            linked[slot] = []
            for index, name in enumerate(self.wanted(template, combination)):
                key = name.partition(" (")[0]
                found = meanings.get(name) or ([key] if key in slots and not slots[key][1] else [])
                linked[slot] += found
                if not found:
                    at = ("jobs", template.key, "needs", index)
                    self._filler().report(at, self.why_not(name, meanings))
        sorter = graphlib.TopologicalSorter(linked)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            self._filler().report(
                ("jobs", slots[cycle[0]][0].key, "needs"),
                f"the needs form a cycle, {' -> '.join(cycle)}; remove one of them",
            )
            return list(slots)
        declared = {job: index for index, job in enumerate(linked)}
        order: list[str] = []
        while ready := sorter.get_ready():
            order += sorted(ready, key=declared.__getitem__)
            sorter.done(*ready)
        return order

    def why_not(self, name: str, meanings: Iterable[str]) -> str:
        if name.partition(" (")[0] in self._flow.jobs:
            other = Layout(self._flow, self._event, self._context, Mistakes(), lenient=True)
            if events := [event for event in Event if name in _meanings(other.slots(event))]:
                return (
                    f"{name!r} exists only for {', '.join(events)}, not for a {self._event} run; "
                    "give this job the same `only`, or drop the need"
                )
        return f"there is no job {describe(name)}; {suggest(name, meanings, 'jobs')}"


def _meanings(slots: Slots) -> dict[str, list[str]]:
    meanings = defaultdict(list)
    for name, (template, combination) in slots.items():
        for alias in {template.key, combination.long_name if combination else name}:
            meanings[alias].append(name)
    return {**meanings, **{name: [name] for name in slots}}
