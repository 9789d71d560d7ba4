"""The `@rigci` commands in a pull request's comments. Each comment is dealt with once."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import StrEnum
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token

from rigci.flows.errors import InputError
from rigci.flows.wire.status import Event, Status
from rigci.flows.yamlfile import suggest
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.forges.protocol import Comment, Forge, ForgeRefusedError
from rigci.orchestrator.model.records import Purpose, Run
from rigci.orchestrator.pulls import outbox
from rigci.orchestrator.pulls.checks import has_prefix
from rigci.orchestrator.pulls.outbox import OWN_MARKER, CommentText, Gist, NewLabel, Post, Urgency
from rigci.orchestrator.pulls.state import PullState, Waiver
from rigci.orchestrator.pulls.view import all_omissions, standing_runs
from rigci.orchestrator.reports.markdown import code, join, text
from rigci.orchestrator.reports.wording import shorten
from rigci.orchestrator.runs import create
from rigci.orchestrator.runs.cancel import cancel
from rigci.orchestrator.store import audit, jobs, runs, triage
from rigci.orchestrator.triage import levels
from rigci.orchestrator.triage.rules.comparison import went
from rigci.orchestrator.triggers import pulls

OLDEST_COMMAND = timedelta(days=7)
REPLIES_TO_READERS = 10
"""For each pull request, so that strangers cannot use up the forge's write limit."""
MOST_COMMANDS = 10
HELP = """\
| Command | What it does | Who may |
| --- | --- | --- |
| `@rigci approve SHA` | lets this commit of a fork run | maintainers |
| `@rigci rerun` | runs the finished flows again, on a fresh merge | maintainers, the author |
| `@rigci rerun failed` | runs again only the jobs that did not pass | maintainers, the author |
| `@rigci run FLOW` | runs a flow, whatever its filters | maintainers |
| `@rigci cancel` | cancels the unfinished runs | maintainers, the author |
| `@rigci label "NAME"` | adds a label | maintainers; the author, if a merge check asks for it |
| `@rigci waive SHA` | accepts what this commit leaves out, untested or slower | maintainers |
| `@rigci help` | shows this table | anyone |

A maintainer is anyone with write permission. Start a line with the command."""

_MARKDOWN = MarkdownIt("commonmark").disable(["emphasis", "escape", "entity"])
_LINE = re.compile(r"@rigci[:,]?(?:\s+(\S+)(.*))?", re.IGNORECASE)
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)\b", re.IGNORECASE)
_SHORTEST_SHA = 7


class Verb(StrEnum):
    APPROVE = "approve"
    RERUN = "rerun"
    RUN = "run"
    CANCEL = "cancel"
    LABEL = "label"
    WAIVE = "waive"
    HELP = "help"


@dataclass(frozen=True)
class Command:
    verb: str
    argument: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.argument}".strip()


def find_commands(body: str) -> list[Command]:
    """Lines that start with `@rigci`, outside quotations, code and rigci's own comments."""
    if "@rigci" not in body.lower() or body.startswith(OWN_MARKER):
        return []
    found = (_LINE.fullmatch(line.strip()) for line in _own_lines(body))
    commands = [
        Command((match[1] or Verb.HELP).lower(), (match[2] or "").strip().strip("\"'“”`"))
        for match in found
        if match
    ]
    return list(dict.fromkeys(commands))[:MOST_COMMANDS]


def _own_lines(body: str) -> Iterator[str]:
    open_tags = 0
    for block in _MARKDOWN.parse(body):
        if block.type == "html_block":
            open_tags = _count_tags(open_tags, block)
        # Deeper levels are in quotations and lists.
        if block.type != "inline" or block.level != 1:
            continue
        text = ""
        for token in block.children or ():
            if token.type == "html_inline":
                open_tags = _count_tags(open_tags, token)
            if token.type in ("softbreak", "hardbreak"):
                text += "\n"
            elif token.type == "text" and not open_tags:
                text += token.content
            elif token.type == "code_inline":
                text += f"`{token.content}`"
        yield from text.split("\n")


def _count_tags(open_tags: int, html: Token) -> int:
    for slash in _QUOTING_TAG.findall(html.content):
        open_tags = max(0, open_tags + (-1 if slash else 1))
    return open_tags


def check_usage(command: Command) -> Verb:
    if command.verb not in list(Verb):
        raise InputError(f"there is no such command; the commands are {', '.join(Verb)}")
    verb = Verb(command.verb)
    if verb in (Verb.RUN, Verb.LABEL) and not command.argument:
        raise InputError(f"name the {'flow' if verb is Verb.RUN else 'label'}")
    if verb is Verb.RERUN and command.argument.lower() not in ("", "failed"):
        raise InputError('write either "rerun" or "rerun failed"')
    if verb is Verb.CANCEL and command.argument:
        raise InputError('write "cancel" alone; it cancels every unfinished run')
    return verb


def is_open_to_author(command: Command, label_prefixes: Sequence[str]) -> bool:
    """Other labels may start flows or release a change, so they are for maintainers."""
    if command.verb == Verb.LABEL:
        return has_prefix(command.argument, label_prefixes)
    return command.verb in (Verb.RERUN, Verb.CANCEL)


def check_names_head(sha: str, head: str, earlier_heads: Sequence[str]) -> None:
    """`earlier_heads` were seen before this comment was.

    An author can make two commits that start alike, and swap them after the review. So a short
    hash counts only if the head was known beforehand, and no other head has started that way.
    """
    sha = sha.lower().rpartition("/")[2]
    if len(sha) < _SHORTEST_SHA:
        raise InputError(f"name the commit that you have read; the head is now {head}")
    if not head.startswith(sha):
        raise InputError(f"that is not the head; the head is now {head}")
    if sha != head and {known for known in earlier_heads if known.startswith(sha)} != {head}:
        raise InputError("the head has moved lately; give all of the hash that you have read")


class Bot:
    def __init__(
        self, farm: Farm, repo: str, forge: Forge, state: PullState, earlier_heads: Sequence[str]
    ) -> None:
        self._farm = farm
        self._repo = repo
        self._forge = forge
        self._state = state
        self._pull = state.pull
        self._earlier_heads = earlier_heads
        self._can_write = cache(forge.can_write)
        self._actions: dict[Verb, Callable[[Comment, str], None]] = {
            Verb.APPROVE: self._approve,
            Verb.RERUN: self._rerun,
            Verb.RUN: self._run,
            Verb.CANCEL: self._cancel,
            Verb.LABEL: self._label,
            Verb.WAIVE: self._waive,
        }

    def read_comments(self) -> None:
        for comment in self._forge.comments(self._pull.number):
            is_old = comment.created < self._farm.now() - OLDEST_COMMAND
            if is_old or comment.id in self._state.answered:
                continue
            if found := find_commands(comment.body):
                self._answer(comment, join([self._obey(comment, each) for each in found]))
        if self._state.was_closed:
            self._update(was_closed=False)
            with self._farm.write() as db:
                pulls.save(self._farm, db, self._repo, self._state)

    def press_rerun(self, login: str) -> None:
        """The "Re-run" button of a GitHub check."""
        comment = Comment(id=0, author=login, body="", created=self._farm.now())
        self._obey(comment, Command(Verb.RERUN, "failed"))

    def _answer(self, comment: Comment, reply: str) -> None:
        self._update(answered=(*self._state.answered, comment.id))
        if reply and not self._is_maintainer(comment.author):
            self._update(replies_to_readers=self._state.replies_to_readers + 1)
            if self._state.replies_to_readers > REPLIES_TO_READERS:
                reply = ""
        with self._farm.write() as db:
            pulls.save(self._farm, db, self._repo, self._state)
            if reply:
                key = f"reply to {comment.id}"
                body = f"{OWN_MARKER} {key} -->\n{reply}"
                content = CommentText(number=self._pull.number, body=body)
                post = Post(content=content, gist=Gist(result=key))
                outbox.put(self._farm, db, self._repo, key, post, Urgency.NEWS)

    def _is_maintainer(self, login: str) -> bool:
        try:
            return self._can_write(login)
        except ForgeRefusedError:
            return False

    def _update(self, **changes: object) -> None:
        self._state = self._state.model_copy(update=changes)

    def _obey(self, comment: Comment, command: Command) -> str:
        """Returns the reply. A command that works needs none: the summary shows its effect."""
        try:
            verb = check_usage(command)
            if verb is Verb.HELP:
                return HELP
            self._check_permission(comment.author, command)
            if self._state.was_closed:
                raise InputError("rigci last saw this pull request closed; post it again")
            self._actions[verb](comment, command.argument)
        except (InputError, ForgeRefusedError) as error:
            asked = f"{code(shorten(str(command), 200))} by {code(comment.author)}"
            return f"{asked} was not carried out: {text(shorten(str(error), 1000))}."
        return ""

    def _check_permission(self, login: str, command: Command) -> None:
        rule = self._farm.repo(self._repo).checks.label
        is_author = bool(login) and login == self._pull.author
        if is_author and is_open_to_author(command, rule.prefix if rule else ()):
            return
        if not self._can_write(login):
            raise InputError("it needs write permission on this repository")

    def _standing(self) -> list[Run]:
        with self._farm.read() as db:
            return standing_runs(db, self._repo, self._state)

    def _approve(self, comment: Comment, sha: str) -> None:
        check_names_head(sha, self._pull.head, self._earlier_heads)
        if not self._pull.fork:
            raise InputError("only a fork's commits need approval")
        with self._farm.write() as db:
            create.approve(self._farm, db, self._repo, self._pull.head, comment.author)

    def _waive(self, comment: Comment, sha: str) -> None:
        """It covers only the kinds of gap that show, so that none is accepted unseen."""
        farm, head = self._farm, self._pull.head
        check_names_head(sha, head, self._earlier_heads)
        with farm.read() as db:
            pushed = runs.search(db, repo=self._repo, commit=head, event=Event.PUSH)
            newest = {(run.flow, run.branch, run.tag): run for run in reversed(pushed)}
            standing = standing_runs(db, self._repo, self._state)
            omissions = all_omissions(self._state, standing)
            shown = [*standing, *newest.values()]
            untested = [
                (run, job)
                for run in shown
                for job in jobs.of_run(db, run.id)
                if job.status.finished and job.blocking and job.findings.waivable
            ]
        if not (omissions or untested):
            raise InputError(
                "this commit leaves no job out, no step untested, no test lost "
                "and no metric worse, and nothing else can be waived"
            )
        names = [f"{each.flow} / {job}" for each in omissions for job in each.jobs]
        # A run is judged again by being run again, which has to wait for its end.
        ended = {run.id for run, _ in untested if run.finished}
        names += [f"{run.flow} / {job.name}" for run, job in untested if run.finished]
        if not names:
            raise InputError(f"run {untested[0][0].id} has not ended; post it again when it has")
        if omissions:
            self._update(waiver=Waiver(by=comment.author, omissions=omissions))
        with farm.write() as db:
            for run, job in (one for one in untested if one[0].finished):
                levels.waive(farm, db, run, job, self._pull.number, comment.author)
                blocks = [one.metric for one in job.findings.failures if one.blocking]
                if not (blocks and all(blocks)):
                    triage.add_waiver(db, self._repo, head, comment.author, farm.now())
                names += [
                    went(one.name, one.base or 0, one.value or 0)
                    for one in job.findings.metrics
                    if one.regressed
                ]
            subject, detail = f"{self._repo}@{head}", ", ".join(dict.fromkeys(names))
            audit.record(db, farm.now(), comment.author, "waive", subject, detail)
        for run_id in sorted(ended):
            create.rerun(farm, run_id, comment.author, failed_only=True, afresh=False)

    def _rerun(self, comment: Comment, failed: str) -> None:
        chosen = [run for run in self._standing() if run.status.finished]
        if failed:
            chosen = [run for run in chosen if run.blocking or run.status is not Status.PASSED]
        if not chosen:
            raise InputError("no flow has failed" if failed else "no flow has finished")
        refusals = []
        for run in chosen:
            try:
                create.rerun(self._farm, run.id, comment.author, failed_only=bool(failed))
            except InputError as error:
                refusals.append(error)
        if len(refusals) == len(chosen):
            raise refusals[0]

    def _run(self, comment: Comment, name: str) -> None:
        tested = self._state.merge or self._pull.head
        flow = self._farm.mirror(self._repo).flows(tested).find(name)
        for run in self._standing():
            if run.flow == flow.name and not run.finished and not run.cancelled_by:
                raise InputError(f"run {run.id} of that flow is {run.status}")
        origin = replace(
            self._state.origin(self._repo),
            actor=comment.author,
            event=Event.PULL_REQUEST if flow.has_jobs_for(Event.PULL_REQUEST) else Event.MANUAL,
            key=f"comment:{self._repo}:{comment.id}:{flow.name}",
        )
        create.start_run(self._farm, origin, flow.name)

    def _cancel(self, comment: Comment, _: str) -> None:
        if self._pull.head not in self._earlier_heads:
            raise InputError("it may be older than the last push; post it again")
        with self._farm.write() as db:
            own = {"repo": self._repo, "commit": self._pull.head, "purpose": Purpose.FLOW}
            unfinished = runs.unfinished(db, pr=self._pull.number, **own)
            for run in unfinished:
                cancel(self._farm, db, run, comment.author)
        if not unfinished:
            raise InputError("nothing is running")

    def _label(self, comment: Comment, name: str) -> None:
        # GitHub would create a misspelt label, and Gitea would ignore it without a word.
        known = {label.casefold(): label for label in self._forge.labels()}
        if name.casefold() not in known:
            raise InputError(f"there is no such label; {suggest(name, known.values(), 'labels')}")
        content = NewLabel(number=self._pull.number, label=known[name.casefold()])
        key = f"label {content.label} for {comment.id}"
        post = Post(content=content, gist=Gist(result=key))
        with self._farm.write() as db:
            outbox.put(self._farm, db, self._repo, key, post)
