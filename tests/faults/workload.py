"""Flows whose jobs leave evidence outside the farm, and the checker that compares the two."""

import contextlib
import itertools
import re
import time
from collections import Counter
from typing import NamedTuple

import psutil

from tests.faults.lab import SOC

LINES = 600
TESTS = 5
JOBS = {"wide": 23, "blamed": 2}
"""Each commit gets a run of both flows. That of `blamed` has a base, and so is triaged."""
JOBS_PER_COMMIT = sum(JOBS.values())
BROKEN = [("case1",), ("case1", "case2"), ("case1", "case2"), ()]
"""The tests that fail in the job `judged`, from one commit to the next."""

_BUILD = """
  build:
    steps:
      - test: ./work.sh 0.3
      - run: echo "$RIGCI_COMMIT" > built
    artifacts: [work.sh, broken, built, size]"""
_DEVICE = f"device: {{soc: {SOC}, allow-virtual: true}}"

# Only the builds check out. The other jobs can pass only with the right build's files.
WIDE = f"""
jobs:{_BUILD}
  pack:
    needs: build
    checkout: false
    steps:
      - test: ./work.sh
      - run: head -c $(< size) /dev/urandom > model; cksum model > sum
    artifacts: [model, sum]
  deployed:
    needs: [build, pack]
    checkout: false
    {_DEVICE}
    steps:
      - test: ./work.sh 0.3
      - deploy: [model, sum]
      - run: cksum model | cmp - sum
        on-device: true
  slow:
    needs: build
    checkout: false
    matrix: {{n: {list(range(4))}}}
    {_DEVICE}
    steps: [test: ./work.sh 0.3]
  quick:
    needs: build
    checkout: false
    matrix: {{n: {list(range(JOBS["wide"] - 7))}}}
    steps: [test: ./work.sh]
"""

BLAMED = f"""
jobs:{_BUILD}
  judged:
    needs: build
    checkout: false
    {_DEVICE}
    steps: [test: ./work.sh]
"""

# The background process holds the device's lock until the worker ends it with the job.
# An experiment repeats the step, and so finds that it has the lock.
WORK = f"""#!/bin/bash
set -e
execution="$RIGCI_RUN/$RIGCI_JOB/$$-$SRANDOM"
[[ $RIGCI_JOB == build || $(< built) == "$RIGCI_COMMIT" ]]
if [[ $RIGCI_SERIAL && ! -e locked ]]; then
    : > locked
    exec 9> "$WITNESS/$RIGCI_SERIAL.lock"
    flock -n 9 || echo "$RIGCI_SERIAL in use, in $execution" >> "$WITNESS/shared"
    sleep 600 > /dev/null 2>&1 &
fi
echo "execution $execution"
printf 'line %d\\n' {{1..{LINES // 2}}}
[[ ! $1 ]] || sleep $1
printf 'line %d\\n' {{{LINES // 2 + 1}..{LINES}}}
[[ ! $1 ]] || sleep $1
echo 1..{TESTS}
for n in {{1..{TESTS}}}; do
    if [[ $RIGCI_JOB == judged && $(< broken) == *$n* ]]; then
        echo "not ok $n - case$n"; echo "# expected 0, got $n"; status=1
    else
        echo "ok $n - case$n"
    fi
done
[[ $RIGCI_EXPERIMENT == true ]] && record=experiments || record=completed
echo "$execution" >> "$WITNESS/$record"
exit ${{status:-0}}
"""

FILES = {".rigci/wide.yml": WIDE, ".rigci/blamed.yml": BLAMED, "work.sh": WORK}


def broken_in(number):
    return BROKEN[number % len(BROKEN)]


def files_of(number):
    """Every tenth model is large enough to go straight between worker and store."""
    size = 9_000_000 if number % 10 == 2 else 100_000
    return {
        "broken": " ".join(broken_in(number)).replace("case", ""),
        "size": str(size),
        "version": str(number),
    }


class Accepted(NamedTuple):
    run: int
    flow: str
    commit: int
    """Its number."""


def lines_of(file):
    return file.read_text().splitlines() if file.exists() else []


class Checker:
    """`problems` lists each broken invariant; `tally` counts how jobs and attempts ended."""

    def __init__(self, lab, evidence):
        self.problems = []
        self.tally = Counter()
        self._lab, self._evidence = lab, evidence
        self._completed, self._executions = set(), set()

    def hear_the_witness(self):
        """Once the farm is idle, and before any run is checked."""
        self.tally["experiments"] = len(lines_of(self._lab.witness / "experiments"))
        self._completed = set(lines_of(self._lab.witness / "completed"))

    def fetch(self, client, accepted):
        """All that the farm has of a run, or else the error. Threads may call it at once."""
        if isinstance(run := self._fetch(client, accepted), Exception):
            time.sleep(5)  # What is out of reach for a moment after the last fault is not lost.
            return self._fetch(client, accepted)
        return run

    def _fetch(self, client, accepted):
        try:
            run = client.run(accepted.run)
            for job in run["jobs"]:
                job["cases"] = client.cases(job["id"])
                for attempt in job["attempts"]:
                    attempt["log"] = b"".join(client.log(attempt["id"])).decode(errors="replace")
            run["files"] = client.artifacts(accepted.run)
            for file in run["files"]:
                if file["path"] in ("built", "model"):
                    client.download(file, copy := self._lab.folder / f"{accepted.run}.download")
                    copy.unlink()
        except client.Error as error:
            return error
        return run

    def check_run(self, accepted, run):
        if isinstance(run, Exception):
            self.flag(f"lost: run {accepted.run} was accepted, and now: {run}")
            return
        for job in run["jobs"]:
            said = str([job["message"], job["failures"]])
            lacks = job["blocking"] and "could not be run on" in said
            job["unproven"] = lacks and self._lost_an_experiment(run)
            self.tally["blocks for an experiment that was given up"] += job["unproven"]
        found = [("run", *problem) for problem in self._of_run(accepted, run)]
        for job in run["jobs"]:
            self.tally[f"jobs {job['status']}"] += 1
            found += [(f"{job['name']} of run", *one) for one in self._of_job(accepted, run, job)]
        if problems := [f"{kind}: {place} {run['id']} {what}" for place, kind, what in found]:
            self.problems += problems
            self._evidence.of_run(run, problems)

    def flag(self, problem):
        self.problems.append(problem)
        self._evidence.tell(problem)

    def check_devices(self):
        for finding in lines_of(self._lab.witness / "shared"):
            self.flag(f"two holders: a job found {finding}")
        for device in self._lab.client.devices():
            if device["state"] != "ready":
                self.flag(f"device leaked: {device['serial']} is {device['state']}")

    def check_processes(self):
        """With the farm idle, nothing but the workers' guards may be running."""
        others = {}
        for process in self._lab.strays():
            with contextlib.suppress(psutil.Error):
                if "rigci.workers.process.guard" not in (words := process.cmdline()):
                    others[process] = " ".join(words)
        # A device's check or a mirror's fetch may be under way.
        for process in psutil.wait_procs(others, timeout=10)[1]:
            self.flag(f"process left over: {others[process]}")

    def check_services(self):
        for service in self._lab.farm.services:
            if not service.alive:
                self.flag(f"crash: {service.log.stem} has ended by itself")
            if count := service.output().count("Traceback"):
                self.flag(f"crash: {service.log.name} has {count} tracebacks")
        self._evidence.of_services()

    def _lost_an_experiment(self, run):
        """Faults may take all four attempts of one too. Triage then cannot know, and blocks."""
        client = self._lab.client
        with contextlib.suppress(client.NotFoundError):
            for later in map(client.run, itertools.count(run["id"] + 1)):
                if run["finished"] and later["created"] > run["finished"]:
                    break
                if later["commit"] in (run["commit"], run["base"]) and not later["base"]:
                    jobs = later["jobs"]
                    if any(one["status"] == "error" and len(one["attempts"]) >= 4 for one in jobs):
                        return True
        return False

    def _of_run(self, accepted, run):
        if len(run["jobs"]) != JOBS[accepted.flow]:
            yield "lost", f"has {len(run['jobs'])} jobs"
        if not run["finished"]:
            yield "unended", f"is {run['status']}"
        new = set(broken_in(accepted.commit)) - set(broken_in(accepted.commit - 1))
        given_up = any(job["status"] == "error" or job["unproven"] for job in run["jobs"])
        guilty = given_up or bool(accepted.flow == "blamed" and new)
        if run["finished"] and run["blocking"] != guilty:
            why = [(job["message"], job["failures"]) for job in run["jobs"] if job["blocking"]]
            yield "wrongly green" if guilty else "wrongly blamed", f"is {run['status']}: {why}"
        passed = {
            job["name"] for job in run["jobs"] if job["status"] == "passed" or job["unproven"]
        }
        if len(run["files"]) != 4 * ("build" in passed) + 2 * ("pack" in passed):
            yield "lost", f"has {len(run['files'])} artifacts"

    def _of_job(self, accepted, run, job):
        decided = [one for one in job["attempts"] if one["status"] in ("passed", "failed")]
        self.tally["attempts lost and redone"] += len(job["attempts"]) - len(decided)
        needs = {one["status"] for one in run["jobs"] if one["name"] in job["needs"]}
        if job["status"] in ("queued", "running"):
            yield "unended", f"is {job['status']}: {job['waiting_for']}"
        elif job["status"] == "error" and len(job["attempts"]) < 4:
            yield "lost", f"was given up after {len(job['attempts'])} attempts: {job['message']}"
        elif job["status"] == "cancelled" or (job["status"] == "skipped" and needs <= {"passed"}):
            yield "lost", f"was {job['status']}"
        elif job["status"] in ("passed", "failed"):
            yield from self._of_result(accepted, job, decided)
        if len(decided) > 1:
            yield "recorded twice", f"has {len(decided)} attempts with a result"
        for attempt in job["attempts"]:
            yield from self._of_attempt(attempt, f"{run['id']}/{job['name']}/", attempt in decided)

    def _of_result(self, accepted, job, decided):
        broken = broken_in(accepted.commit) if job["name"] == "judged" else ()
        if job["status"] == "passed" and (broken or not decided):
            yield "wrongly green", "passed"
        if job["status"] == "failed" and not (broken or job["unproven"]):
            yield "wrongly blamed", f"failed: {job['message']}"
        if (tries := sum(case["tries"] for case in job["cases"])) != TESTS:
            yield "recorded twice" if tries > TESTS else "lost", f"has {tries} test results"
        old = broken_in(accepted.commit - 1)
        judged = [one for one in job["failures"] if one["verdict"] != "infra" or one["blocking"]]
        verdicts = {failure["test"]: failure["verdict"] for failure in judged}
        self.tally.update(f"verdicts {verdict}" for verdict in verdicts.values())
        right = {test: "broken-trunk" if test in old else "new" for test in broken}
        if job["unproven"]:
            right |= {one["test"]: one["verdict"] for one in judged if one["blocking"]}
        if verdicts != right:
            yield "wrong verdict", str([(f["verdict"], f["evidence"]) for f in job["failures"]])

    def _of_attempt(self, attempt, prefix, decided):
        log = attempt["log"]
        numbers = [int(n) for n in re.findall(r"^line (\d+)\n(?!==> error)", log, re.MULTILINE)]
        executions = re.findall(r"^execution (.*)\n", log, re.MULTILINE)
        whole = list(range(1, (LINES if decided else len(numbers)) + 1))
        lines = list(filter(None, log.split("\n")[:-1]))  # A lost one may end within a line.
        if numbers != whole or "\0" in log or len(executions) > 1 or len(set(lines)) < len(lines):
            yield "log gap or repeat", f"in attempt {attempt['id']}"
        for execution in executions:
            if execution in self._executions or not execution.startswith(prefix):
                yield "recorded twice", f"has the output of {execution}"
            self._executions.add(execution)
        if attempt["status"] == "passed" and self._completed.isdisjoint(executions):
            yield "wrongly green", f"passed in attempt {attempt['id']}, which never completed"
