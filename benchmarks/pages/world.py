"""Fills a farm's store directly, since playing ten thousand runs would take hours."""

import subprocess
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from rigci.flows.wire.cases import CaseStatus, Counts
from rigci.flows.wire.outcome import StepResult
from rigci.flows.wire.report import Failure, Findings, GroupCounts, MetricChange
from rigci.flows.wire.spec import Artifact, DeviceNeed, JobDefinition, JobSpec
from rigci.flows.wire.status import Event, Reason, Status, Verdict
from rigci.flows.wire.worker import DeviceReport
from rigci.orchestrator.config.server import RepoConfig, ServerConfig
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.forges.protocol import Pull
from rigci.orchestrator.model.records import Device, Origin, Stage, Worker
from rigci.orchestrator.model.triage import Hardware
from rigci.orchestrator.pulls.state import PullState
from rigci.orchestrator.runs.create import create_run
from rigci.orchestrator.runs.plan import Draft
from rigci.orchestrator.store import attempts, jobs, lab, pulls, results, rollups, runs
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.columns import hash_key

REPO = "runtime"
SOCS = ("SM8450", "SM8550", "SM8650", "SM8750")
DEVICES = 100
FLOW = "on: push\njobs: {build: {steps: [run: make]}}\n"
LINE = b"\x1b[32mI0102 03:04:05.678\x1b[m graph.cc:117] prepared node conv2d_17, 4096 bytes\n"
MESSAGE = "ops_test.cc:71: Failure\nExpected equality of these values:\n" + "  output[7]: 6\n" * 20
INSERT = (
    'INSERT INTO results (attempt_id, position, test, test_key, "group", step, number, alone,'
    " status, duration, message) VALUES (?, ?, ?, ?, ?, 0, 1, 0, ?, ?, ?)"
)


@dataclass(frozen=True)
class Size:
    runs: int = 10_000
    results: int = 5_000_000
    tests: int = 100_000
    failures: int = 5_000
    artifacts: int = 10_000
    log: int = 10**9


def name_of(number: int) -> str:
    return f"ops_{number % 50}_test::Suite{number // 100}.Case{number}"


def open_farm(folder: Path) -> Farm:
    repos = {REPO: RepoConfig(clone=str(folder / REPO))}
    return Farm(ServerConfig().model_copy(update={"data": folder / "data", "repos": repos}))


def fill(farm: Farm, size: Size) -> None:
    """The huge run comes last: once on the default branch, and once for pull request 1."""
    commits = _commits(farm, size.runs // 2)
    usual = size.results // size.runs // len(SOCS)
    with farm.write() as db:
        db.exec_driver_sql("PRAGMA cache_size = -500000")
        _lab(farm, db)
        for number in range(size.runs):
            # Every other run is a pull request's, and main has been red for a long while.
            origin = _origin(commits[number // 2], number // 20 + 2 if number % 2 else None)
            age = timedelta(minutes=3 * (size.runs - number))
            _run(farm, db, origin, age, SOCS, usual, int(number > size.runs // 2))
        for pull in (None, 1):
            origin = _origin(commits[-1], pull)
            last = _run(farm, db, origin, timedelta(), SOCS[:1], size.tests, size.failures)
        paths = (f"docs/{n // 100}/page{n}.html" for n in range(size.artifacts))
        results.add_artifacts(db, last, [Artifact(path=p, sha256="0" * 64, size=1) for p in paths])
    blob = farm.blobs.path("0" * 64)
    blob.parent.mkdir(parents=True)
    blob.write_text("a")
    piece = LINE * (min(size.log, 10**7) // len(LINE))
    for offset in range(0, size.log, len(piece)):
        farm.log(last).append(offset, piece)


def _commits(farm: Farm, count: int) -> list[str]:
    path = farm.repo(REPO).clone
    subprocess.run(["git", "init", "-q", "-b", "main", path], check=True)
    stream = "".join(
        f"commit refs/heads/main\ncommitter A <a@example.org> {1_700_000_000 + n} +0000\n"
        f"data <<END\nChange {n}\nEND\nM 644 inline .rigci/ci.yml\ndata <<END\n{FLOW}END\n"
        for n in range(count)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=path, input=stream.encode(), check=True)
    farm.mirror(REPO).fetch()
    return farm.mirror(REPO).git("rev-list", "--reverse", "main").split()


def _lab(farm: Farm, db: Db) -> None:
    for n in range(DEVICES // 5):
        lab.add_worker(db, Worker(scope="", name=f"lab-{n}", instance="", slots=8, seen=farm.now()))
    for n in range(DEVICES):
        report = DeviceReport(serial=f"phone-{n}", kind="adb", soc=SOCS[n % len(SOCS)], battery=80)
        worker = f"lab-{n // 5}"
        lab.add_device(db, Device(scope="", serial=report.serial, worker=worker, report=report))


def _origin(commit: str, pull: int | None) -> Origin:
    if pull is None:
        return Origin(repo=REPO, commit=commit, actor="push", event=Event.PUSH, branch="main")
    where = {"branch": f"change-{pull}", "base_branch": "main", "pr": pull}
    return Origin(repo=REPO, commit=commit, actor="ada", event=Event.PULL_REQUEST, **where)


def _run(
    farm: Farm,
    db: Db,
    origin: Origin,
    age: timedelta,
    socs: tuple[str, ...],
    tests: int,
    failing: int,
) -> int:
    """Store a finished run of a build and a test job for each SoC. Returns its last attempt."""
    planned = [JobDefinition(name="build", key="build", steps=())] + [
        JobDefinition(
            name=f"test ({soc})", key="test", steps=(), needs=("build",), device=DeviceNeed(soc=soc)
        )
        for soc in socs
    ]
    specs = tuple(JobSpec(repo=REPO, flow="ci", tree="0" * 40, job=job) for job in planned)
    draft = Draft(origin=origin, flow="ci", title="A change", specs=specs)
    run = runs.get(db, create_run(farm, db, draft))
    end = farm.now() - age
    start = end - timedelta(minutes=10)
    for job in jobs.of_run(db, run.id):
        soc = job.spec.job.device and job.spec.job.device.soc
        status = Status.FAILED if soc and failing else Status.PASSED
        attempt = attempts.insert(
            db,
            job_id=job.id,
            run_id=run.id,
            scope="",
            shard=1,
            worker=f"lab-{job.id % DEVICES // 5}",
            device=soc and f"phone-{job.id % DEVICES}",
            soc=soc,
            virtual=False,
            live=False,
            metrics={"latency_ms": (10 + job.id % 7,)},
            status=status,
            steps=(StepResult(index=0, kind="gtest", name="test", status=status, duration=500),),
            **dict.fromkeys(("placed", "started"), start),
            **dict.fromkeys(("finished", "lease_until"), end),
        )
        findings = _results(db, attempt.id, tests, failing) if soc else Findings()
        ended = {"status": status, "blocking": status is Status.FAILED, "finished": end}
        done = {"stage": Stage.DONE, "dirty": False, "findings": findings}
        jobs.move(db, job.id, [job.stage], done | ended)
        if soc and (run.id % 100 == 1 or not age):
            samples = [_sample(n, failing) for n in range(tests)]
            hardware = Hardware(soc, False)
            rollups.record(db, run, job.spec, hardware, samples, end, on_branch=not origin.pr)
    reason = Reason.TESTS_FAILED if failing else None
    runs.update(db, run.id, end, created=start, admitted=start, reason=reason, **ended)
    if origin.pr:
        _open_pull(farm, db, origin.pr, origin.commit)
    return attempt.id


def _sample(number: int, failing: int) -> rollups.Sample:
    healthy = CaseStatus.PASSED if number % 101 else CaseStatus.FLAKY
    status = CaseStatus.FAILED if number < failing else healthy
    return rollups.Sample(test=name_of(number), status=status, duration=number % 997 / 100)


def _results(db: Db, attempt: int, tests: int, failing: int) -> Findings:
    ids = [name_of(n) for n in range(tests)]
    rows = [
        (attempt, n, test, hash_key(test), test.partition("::")[0])
        + (("failed", 0.5, MESSAGE) if n < failing else ("passed", 0.1, ""))
        for n, test in enumerate(ids)
    ]
    db.exec_driver_sql(INSERT, rows)
    facts = {"message": MESSAGE, "evidence": "passed on 4d9b0e9", "attempt": attempt}
    return Findings(
        tests=Counts(passed=tests - failing, failed=failing),
        groups=tuple(GroupCounts(name=f"ops_{n}_test", tests=Counts(passed=1)) for n in range(50)),
        failures=tuple(
            Failure(test=test, verdict=Verdict.NEW, blocking=True, log_offset=0, **facts)
            for test in ids[:failing]
        ),
        metrics=(MetricChange(name="latency_ms", value=10 + attempt % 7, base=10),),
    )


def _open_pull(farm: Farm, db: Db, number: int, head: str) -> None:
    about = {"url": "", "title": "A change", "body": "", "author": "ada", "labels": ()}
    where = {"head": head, "branch": "change", "base_branch": "main", "fork": False}
    pull = Pull(number=number, open=True, updated=farm.now(), **about, **where)
    state = PullState(pull=pull).model_dump_json()
    key = {"repo": REPO, "number": number, "queue": ""}
    pulls.save(db, pulls.PullRow(head=head, open=True, state=state, looked=farm.now(), **key))
