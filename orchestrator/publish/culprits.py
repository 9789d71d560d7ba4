"""Telling a merged pull request, in one comment, what it has broken on the default branch."""

from dataclasses import replace
from math import ceil, log

from rigci.orchestrator.farm import Farm
from rigci.orchestrator.forges.protocol import COMMENT_BYTES, Forge
from rigci.orchestrator.model.bisection import Bisection
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.publish.follow import OLDEST_RESULT
from rigci.orchestrator.pulls import outbox
from rigci.orchestrator.pulls.outbox import OWN_MARKER, CommentText, Gist, Post
from rigci.orchestrator.reports.markdown import block, code, join, link, text
from rigci.orchestrator.reports.run import run_command, with_commands
from rigci.orchestrator.reports.wording import first_lines, plural, shorten
from rigci.orchestrator.store import jobs, runs, triage
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.triage import bisect
from rigci.orchestrator.triage.green import speaks_for_trunk

MARKER = f"{OWN_MARKER} breakage -->"
_LISTED = 5
_LONGEST_PULL = 250
"""In commits."""


def tell_pulls(farm: Farm, repo: str, forge: Forge) -> None:
    with farm.read() as db:
        untold = [
            (one, _is_news(farm, db, runs.get(db, one.run_id)))
            for one in triage.ended_bisections(db, repo, pull=None)
        ]
    for found, is_news in untold:
        number = _pull_of(farm, repo, forge, found.culprit) if is_news and found.culprit else None
        with farm.write() as db:
            if found not in triage.bisections_of(db, found.run_id):
                continue
            triage.save_bisection(db, replace(found, pull=number or 0))
            if number:
                content = CommentText(number=number, body=_draw(farm, db, repo, number))
                post = Post(content=content, gist=Gist(result=f"{found.run_id}/{found.number}"))
                outbox.put(farm, db, repo, f"breakage of #{number}", post)


def _is_news(farm: Farm, db: Db, run: Run) -> bool:
    is_recent = run.finished is not None and run.finished > farm.now() - OLDEST_RESULT
    return is_recent and run.scope == farm.scope and speaks_for_trunk(farm, db, run)


def _pull_of(farm: Farm, repo: str, forge: Forge, commit: str) -> int | None:
    branch = farm.repo(repo).default_branch
    walk = ("rev-list", "--first-parent", "--reverse", f"{commit}..refs/heads/{branch}")
    later = farm.mirror(repo).git(*walk).split()[:_LONGEST_PULL]
    pull = forge.merged_pull(commit, later)
    return pull.number if pull and pull.base_branch == branch else None


def _draw(farm: Farm, db: Db, repo: str, number: int) -> str:
    """A breakage that a rerun traces again keeps its first evidence."""
    first: dict[object, tuple[Bisection, Run]] = {}
    for one in triage.ended_bisections(db, repo, pull=number):
        run, job = runs.get(db, one.run_id), jobs.get(db, one.job_id)
        first.setdefault((run.flow, job.name, one.tests, one.metric), (one, run))
    branch = code(farm.repo(repo).default_branch)
    body = f"{MARKER}\n## ❌ This pull request brought a breakage to {branch}"
    for done, (one, run) in enumerate(first.values()):
        longer = join([body, _section(farm, db, one, run)])
        if len(longer.encode()) > COMMENT_BYTES - 1000:
            rest = link(f"{len(first) - done:,} more", f"{farm.url}/runs/{run.id}")
            return join([body, f"A comment has no room for {rest}."])
        body = longer
    return body


def _section(farm: Farm, db: Db, found: Bisection, run: Run) -> str:
    job = jobs.get(db, found.job_id)
    failures = [
        one
        for one in with_commands(run, job, virtual=False)
        if one.metric == found.metric and one.test in (found.tests or (None,))
    ]
    if tests := found.tests[:_LISTED]:
        names = ", ".join(code(shorten(test, 200)) for test in tests)
        more = len(found.tests) - len(tests)
        names += f" and {plural(more, 'more test')}" if more else ""
        what = f"{names} {'flakes' if found.flaky else 'fail' if tests[1:] else 'fails'}"
        # So many tries that the flake shows 99 times in 100.
        repeat = ceil(log(0.01) / log(1 - min(found.after or 1, 0.5))) if found.flaky else 1
        chosen = run.options.tests if found.in_company else tests
        changes = {"jobs": (job.name,), "tests": chosen, "repeat": repeat}
        options = run.options.model_copy(update=changes)
        command = run_command(replace(run, options=options), virtual=False)
    else:
        name = code(shorten(found.metric or failures[0].step or job.name, 200))
        what, command = f"{name} {'is worse' if found.metric else 'fails'}", failures[0].reproduce
    message = first_lines(failures[0].message, 10) if failures and not found.metric else ()
    where = link(f"run {run.id}", f"{farm.url}/runs/{run.id}")
    return join(
        [
            f"### {what}",
            f"In {code(job.name)} of {code(run.flow)} ({where}), the first bad commit is "
            f"{found.culprit} {code(found.title)}. With it, {text(bisect.evidence(found))}.",
            block("\n".join(message)) if message else "",
            "To reproduce it:",
            block(command, "sh"),
        ]
    )
