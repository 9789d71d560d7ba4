"""Reports of runs, made by hand."""

from datetime import UTC, datetime, timedelta

from rigci.flows.wire.report import AttemptReport, CaseReport, Failure, JobReport, RunReport

START = datetime(2026, 1, 1, tzinfo=UTC)
END = START + timedelta(seconds=75)


def attempt(**changes):
    fields = {"id": 1, "shard": 1, "worker": "lab-1", "device": None, "soc": None}
    fields |= {"virtual": False, "status": "passed", "reason": None, "message": "", "steps": ()}
    fields |= {"placed": START, "started": START, "finished": END, "summary": ""}
    return AttemptReport(**fields | changes)


def job(name="test", status="passed", **changes):
    fields = {"id": 1, "name": name, "url": "https://ci.example.org/jobs/1", "status": status}
    fields |= {"reason": None, "message": "", "blocking": status != "passed", "cached": False}
    fields |= {"unstable": False, "needs": (), "soc": None, "virtual": False, "shards": 1}
    fields |= {"waiting_for": "", "queued": START, "finished": END, "attempts": ()}
    return JobReport(**fields | changes)


def run(*jobs, **changes):
    blocking = any(each.blocking for each in jobs)
    fields = {"id": 7, "url": "https://ci.example.org/runs/7", "repo": "runtime", "flow": "ci"}
    fields |= {"event": "manual", "commit": "a" * 40, "base": None, "title": "Clamp relu"}
    fields |= {"status": "failed" if blocking else "passed", "blocking": blocking, "jobs": jobs}
    fields |= dict.fromkeys(("reason", "branch", "base_branch", "tag", "pr", "rerun_of"))
    fields |= {"message": "", "fork": False, "actor": "ada", "inputs": {}, "partial": False}
    fields |= {"created": START, "finished": END, "revision": 1}
    return RunReport(**fields | changes)


def failure(test="Relu.Clamps", verdict="new", **changes):
    blocking = verdict in ("new", "unclassified")
    return Failure(**{"test": test, "verdict": verdict, "blocking": blocking} | changes)


def case(name, status, **changes):
    fields = {"id": name, "group": "", "status": status, "duration": 0.5, "message": ""}
    return CaseReport(**fields | {"file": None, "line": None, "tries": 1} | changes)


def saying(text):
    """A run in which every field that a user can fill holds `text`."""
    failed = job(
        text,
        "failed",
        soc=text,
        message=text,
        tests={"failed": 1},
        groups=[{"name": text, "tests": {"failed": 1}}],
        metrics=[{"name": text, "value": 1}],
        removed_tests=[text],
        attempts=[attempt(device=text, message=text)],
        failures=[
            failure(text, verdict, message=text, evidence=text, reproduce=text, file=text, line=1)
            for verdict in ("new", "flaky")
        ],
    )
    cancelled = job(text, "cancelled", id=2, message=text)
    return run(failed, cancelled, flow=text, repo=text, title=text, message=text)
