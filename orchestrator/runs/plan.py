"""Turning a flow at a commit into job specs. This reads git, so it precedes the transaction."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from rigci.flows.conditions import Ending, Occasion
from rigci.flows.errors import InputError
from rigci.flows.git import full_ref
from rigci.flows.patterns import matches, progress_into
from rigci.flows.plan import plan
from rigci.flows.strictness import Flows, TargetRules
from rigci.flows.wire.report import LeftOut
from rigci.flows.wire.spec import JobDefinition, JobSpec, RunOptions, Selection
from rigci.flows.wire.status import Event
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.model.records import Origin, Purpose

_LINK = "120000"

_MOST_HOPS = 40
"""Where Linux gives up on a chain of links."""

_LONGEST_TARGET = 4096

_MOST_WAYS = 100
"""Into one folder, each of which the globs treat differently."""


class _UnknowableError(Exception):
    """Git cannot tell whether what the globs reach has changed."""


class Tree:
    """The tracked files of one commit. A folder's path ends in a slash, and the top one is ''."""

    def __init__(self, mirror: Mirror, commit: str) -> None:
        self._files = mirror.files(commit)
        self._sorted = sorted(self._files)
        links = {p: about.split()[2] for p, about in self._files.items() if about.startswith(_LINK)}
        asked = "".join(f"{oid}\n" for oid in links.values()).encode()
        answer = mirror.run("cat-file", "--batch=%(objectsize)", stdin=asked) if links else b""
        self._targets: dict[str, str] = {}
        end = -1
        for path in links:
            start = answer.index(b"\n", end + 1) + 1
            end = start + int(answer[end + 1 : start])
            self._targets[path] = answer[start:end].decode(errors="replace")

    def is_closed(self) -> bool:
        """Whether no link leads out of the tree."""
        try:
            for link in self._targets:
                self._resolve(link)
        except _UnknowableError:
            return False
        return True

    def digest(self, job: str, globs: Sequence[str]) -> str | None:
        """A hash of all that the globs reach, or None if some of that is not in git."""
        for glob in globs:
            if not glob.startswith("!") and not self._may_match(glob):
                raise InputError(f"job {job}: `unless-changed: {glob}` matches no tracked file")
        try:
            matched, crossed = self._matched(globs)
            watched = self._with_targets(matched) | crossed
        except _UnknowableError:
            return None
        parts = [f"{path}\0{about}" for path, about in self._files.items() if path in watched]
        if not watched.isdisjoint(self._targets):
            # Results of 0.1.0 hashed only the link, which looks the same as a deleted target.
            parts.append("links followed")
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()

    def _may_match(self, glob: str) -> bool:
        try:
            return any(matches([glob], p) for p in self._files) or bool(self._matched([glob])[0])
        except _UnknowableError:
            return True

    def _matched(self, globs: Sequence[str]) -> tuple[set[str], set[str]]:
        """The files that match under any of their names, and the links that the globs enter."""
        matched, crossed = set(), set()
        ways: dict[str, set[Hashable]] = defaultdict(set)
        pending = [("", "")]
        while pending:
            folder, alias = pending.pop()
            for path in self._under(folder):
                name = alias + path.removeprefix(folder)
                if matches(globs, name):
                    matched.add(path)
                elif path in self._targets and (progress := progress_into(globs, name)):
                    target, passed = self._resolve(path)
                    if any(" commit " in self._files[one] for one in passed):
                        matched |= passed  # A submodule's files are not listed, and may match.
                    elif target is not None and target.removesuffix("/") not in self._files:
                        crossed |= passed
                        if progress not in ways[target]:
                            ways[target].add(progress)
                            pending.append((target, f"{name}/"))
                        if len(ways[target]) > _MOST_WAYS:
                            raise _UnknowableError
        return matched, crossed

    def _with_targets(self, paths: set[str]) -> set[str]:
        """The paths, and all that their links lead to."""
        found, pending = set(paths), list(paths)
        entered = set()
        while pending:
            if (path := pending.pop()) in self._targets:
                target, reached = self._resolve(path)
                if target is not None and target not in entered:
                    entered.add(target)
                    reached.update(self._under(target))
                pending += reached - found
                found |= reached
        return found

    def _resolve(self, link: str) -> tuple[str | None, set[str]]:
        """Where a link ends, written as a folder, and the tracked files on the way and at the end.

        A circle of links ends at None.
        """
        place: list[str] = []
        ahead, passed, hops = link.split("/")[::-1], set(), 0
        while ahead:
            part = ahead.pop()
            if part == ".." and place:
                place.pop()
            elif part in ("..", ".git"):
                raise _UnknowableError
            elif part not in ("", "."):
                path = "/".join([*place, part])
                if path in self._files:
                    passed.add(path)
                if (target := self._targets.get(path)) is None:
                    place.append(part)
                elif target.startswith("/") or len(target) > _LONGEST_TARGET:
                    raise _UnknowableError
                elif (hops := hops + 1) > _MOST_HOPS:
                    return None, passed
                else:
                    ahead += reversed(target.split("/"))
        return "".join(f"{part}/" for part in place), passed

    def _under(self, folder: str) -> list[str]:
        if not folder:
            return self._sorted
        # "0" is the character after "/".
        start, end = (bisect_left(self._sorted, edge) for edge in (folder, f"{folder[:-1]}0"))
        return self._sorted[start:end]


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A run that is ready to be stored."""

    origin: Origin
    flow: str
    title: str
    options: RunOptions = field(default_factory=RunOptions)
    inputs: dict[str, str] = field(default_factory=dict)
    partial: bool = False
    specs: tuple[JobSpec, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    unstable: frozenset[str] = frozenset()
    auditing: bool = False
    problem: str = ""
    """Why the flow cannot be planned. Such a run fails at once."""


def occasion_of(mirror: Mirror, origin: Origin, ended: Mapping[str, Ending] = {}) -> Occasion:
    """What the expressions of a run read."""
    old = origin.base or origin.since
    run = {
        "branch": origin.branch or "",
        "base-branch": origin.base_branch or "",
        "tag": origin.tag or "",
        "pr": origin.pr,
        "fork": origin.fork,
        "labels": list(origin.labels),
        "commit": origin.commit,
        "ref": full_ref(origin.pr, origin.tag, origin.branch),
        "base": origin.base or "",
        "before": origin.since or "",
    }

    @cache
    def changed() -> list[str] | None:
        return mirror.changed_files(old, origin.tested) if old and mirror.has(old) else None

    return Occasion(run=run, changed=changed, ended=ended)


def has_conditions(mirror: Mirror, origin: Origin, flow_name: str) -> bool:
    """In the run's own flow, or in its target's."""
    sets = (_flows(mirror, commit) for commit in (origin.tested, origin.target) if commit)
    return any(flows[flow_name].conditional for flows in sets if flow_name in flows)


def _flows(mirror: Mirror, commit: str) -> Flows:
    try:
        return mirror.flows(commit).flows
    except InputError:
        return {}


def draft_run(
    farm: Farm,
    origin: Origin,
    flow_name: str,
    options: RunOptions | None = None,
    occasion: Occasion | None = None,
) -> Draft:
    """Plan a flow of a commit that the mirror has."""
    options = options or RunOptions()
    selection = Selection(tests=options.tests, repeat=options.repeat)
    mirror = farm.mirror(origin.repo)
    flow = mirror.flows(origin.tested).find(flow_name)
    occasion = occasion or occasion_of(mirror, origin)
    planned = plan(flow, origin.event, options, occasion)
    chosen = [job for job in planned.jobs if job.name in planned.chosen]
    if options.tests and not any(job.runs_tests for job in chosen):
        raise InputError(
            f"--test selects nothing: the chosen jobs of {flow.name} have no test step"
        )
    specs = tuple(
        JobSpec(
            repo=origin.repo,
            flow=flow.name,
            tree=tree,
            job=job,
            inputs=planned.inputs,
            selection=selection if job.runs_tests and job.name in planned.chosen else Selection(),
            trust=origin.trust,
        )
        for job, tree in _with_trees(mirror, origin.tested, planned.jobs)
    )
    usual_inputs = all(
        name in flow.inputs and flow.inputs[name].default == value
        for name, value in options.inputs.items()
    )
    partial = not usual_inputs or options != RunOptions(inputs=options.inputs)
    shown = origin.purpose is Purpose.FLOW
    for_pull = bool(origin.pr and origin.target) and origin.event is Event.PULL_REQUEST
    return Draft(
        origin=origin,
        flow=flow.name,
        title=mirror.commit(origin.commit).title,
        options=options,
        inputs=planned.inputs,
        partial=partial,
        specs=_tightened(mirror, origin, options, specs, occasion),
        left_out=planned.left_out if shown else (),
        unstable=unstable_jobs(mirror, origin, flow.name, planned.jobs, occasion),
        auditing=shown and for_pull and not partial and has_conditions(mirror, origin, flow.name),
    )


def draft_or_problem(farm: Farm, origin: Origin, flow_name: str) -> Draft:
    """For runs that nobody waits on: a flow that cannot be planned becomes a failed run."""
    try:
        return draft_run(farm, origin, flow_name)
    except InputError as error:
        title = farm.mirror(origin.repo).commit(origin.commit).title
        return Draft(origin=origin, flow=flow_name, title=title, problem=str(error))


def _with_trees(
    mirror: Mirror, commit: str, jobs: Sequence[JobDefinition]
) -> Iterator[tuple[JobDefinition, str]]:
    """Each job with its `JobSpec.tree`. One that depends on what git lacks loses its `reuse`."""
    whole = mirror.commit(commit).tree
    trees: dict[tuple[str, ...], str | None] = {}
    files = cache(lambda: Tree(mirror, commit))
    for job in jobs:
        globs = job.unless_changed
        if job.reuse and globs not in trees:
            if globs:
                trees[globs] = files().digest(job.name, globs)
            else:
                trees[globs] = whole if files().is_closed() else None
        tree = trees[globs] if job.reuse else whole
        yield (job, tree) if tree else (job.model_copy(update={"reuse": False}), whole)


def _tightened(
    mirror: Mirror,
    origin: Origin,
    options: RunOptions,
    specs: tuple[JobSpec, ...],
    occasion: Occasion,
) -> tuple[JobSpec, ...]:
    if origin.target is None:
        return specs

    rules = TargetRules(
        head=_flows(mirror, origin.tested),
        base=_flows(mirror, origin.base or origin.target),
        target=_flows(mirror, origin.target),
        event=origin.event,
        given=options.inputs,
        occasion=occasion,
    )
    return tuple(rules.tighten(spec, mirror.commit(origin.tested).tree) for spec in specs)


def latest_target(mirror: Mirror, origin: Origin) -> str | None:
    """The target branch's tip as last fetched, which may be later than when the run began."""
    if origin.target is None or origin.base_branch is None:
        return origin.target
    return mirror.refs().get(f"refs/heads/{origin.base_branch}", origin.target)


def unstable_jobs(
    mirror: Mirror,
    origin: Origin,
    flow_name: str,
    own: tuple[JobDefinition, ...],
    occasion: Occasion,
) -> frozenset[str]:
    """A change cannot excuse itself: where there is a target branch, its flow decides."""
    if origin.target is None:
        trusted = origin.pr is None and not origin.fork and origin.event != Event.PULL_REQUEST
        return frozenset(job.name for job in own if job.unstable and trusted)
    try:
        flow = mirror.flows(origin.target).find(flow_name)
        theirs = plan(flow, origin.event, occasion=replace(occasion, every=True)).jobs
    except InputError:
        return frozenset()
    return frozenset(job.name for job in theirs if job.unstable)
