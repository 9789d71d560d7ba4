"""A flow whose jobs leave evidence outside the farm, and the checker that compares the two."""

import re
from collections import Counter

from tests.faults.lab import SOC

JOBS_PER_RUN = 10
LINES = 4000
TESTS = 20
FAILING_JOB = "test (9)"

FLOW = f"""
jobs:
  build:
    steps:
      - run: ./work.sh
      - run: head -c 100000 /dev/urandom > model && sha256sum model > model.sum
    artifacts: [model, model.sum]
  test:
    needs: build
    matrix: {{n: {list(range(1, JOBS_PER_RUN))}}}
    device: {{soc: {SOC}, allow-virtual: true}}
    steps:
      - run: ./work.sh
      - deploy: model*
      - run: sha256sum -c model.sum
        on-device: true
      - test: ./tests.sh
"""

# The background process holds the device's lock until the worker ends it with the job.
WORK = f"""#!/bin/bash
set -e
execution="$RIGCI_RUN/$RIGCI_JOB/$$-$RANDOM-$RANDOM"
if [ -n "$RIGCI_SERIAL" ]; then
    exec 9> "$WITNESS/$RIGCI_SERIAL.lock"
    flock -n 9 || echo "$RIGCI_SERIAL" >> "$WITNESS/shared"
fi
sleep 600 > /dev/null 2>&1 &
echo "execution $execution"
for start in $(seq 1 {LINES // 4} {LINES}); do
    seq -f 'line %g' $start $((start + {LINES // 4 - 1}))
    sleep 0.15
done
echo "$execution" >> "$WITNESS/completed"
"""

TESTING = f"""#!/bin/bash
echo 1..{TESTS}
for n in $(seq {TESTS - 1}); do echo "ok $n - case$n"; done
if [ "$RIGCI_JOB" = "{FAILING_JOB}" ]; then echo "not ok {TESTS} - last"; exit 1; fi
echo "ok {TESTS} - last"
"""

FILES = {".rigci/chaos.yml": FLOW, "work.sh": WORK, "tests.sh": TESTING}


def lines_of(file):
    return file.read_text().splitlines() if file.exists() else []


class Checker:
    """`problems` lists each broken invariant; `tally` counts how jobs and attempts ended."""

    def __init__(self, lab):
        self.problems = []
        self.tally = Counter()
        self._lab = lab
        self._completed = set(lines_of(lab.witness / "completed"))
        self._executions = set()

    def check_run(self, run_id):
        try:
            run = self._lab.client.run(run_id)
        except self._lab.client.Error as error:
            self.problems.append(f"lost: run {run_id} was accepted, and now: {error}")
            return
        if len(run["jobs"]) != JOBS_PER_RUN:
            self.problems.append(f"lost: run {run_id} has {len(run['jobs'])} jobs")
        if not run["finished"]:
            self.problems.append(f"unended: run {run_id} is {run['status']}")
        if not run["blocking"]:
            self.problems.append(
                f"wrongly green: run {run_id} has a failing job and does not block"
            )
        for job in run["jobs"]:
            place = f"{job['name']} of run {run_id}"
            self.tally[f"jobs {job['status']}"] += 1
            self.problems += [f"{kind}: {place} {what}" for kind, what in self._of_job(run, job)]

    def check_devices(self):
        for serial in lines_of(self._lab.witness / "shared"):
            self.problems.append(f"two holders: a job found {serial} in use")
        for device in self._lab.client.devices():
            if device["state"] != "ready":
                self.problems.append(f"device leaked: {device['serial']} is {device['state']}")

    def check_processes(self):
        """With the farm idle, nothing but the workers' guards may be running."""
        for process in self._lab.strays():
            if "rigci.workers.process.guard" not in process.cmdline():
                self.problems.append(f"process left over: {' '.join(process.cmdline())}")

    def check_services(self):
        for service in self._lab.farm.services:
            if not service.alive:
                self.problems.append(f"crash: {service.log.stem} has ended by itself")
            elif "Traceback" in service.output():
                self.problems.append(f"crash: {service.log.name} has a traceback")

    def _of_job(self, run, job):
        decided = [one for one in job["attempts"] if one["status"] in ("passed", "failed")]
        self.tally["attempts lost"] += len(job["attempts"]) - len(decided)
        if job["status"] in ("queued", "running"):
            yield "unended", f"is {job['status']}: {job['waiting_for']}"
        elif job["status"] == "error" and len(job["attempts"]) < 4:
            yield "lost", f"was given up after {len(job['attempts'])} attempts: {job['message']}"
        elif job["status"] == "skipped" and run["jobs"][0]["status"] == "passed":
            yield "lost", "was skipped though its build passed"
        elif job["status"] == "cancelled":
            yield "lost", "was cancelled"
        if len(decided) > 1:
            yield "recorded twice", f"has {len(decided)} attempts with a result"
        if job["status"] == "passed" and (job["name"] == FAILING_JOB or not decided):
            yield "wrongly green", "passed"
        if job["status"] == "failed" and job["name"] != FAILING_JOB:
            yield "wrongly blamed", f"failed: {job['message']}"
        if job["status"] in ("passed", "failed") and job["name"] != "build":
            tries = sum(case["tries"] for case in self._lab.client.cases(job["id"]))
            if tries != TESTS:
                yield "recorded twice" if tries > TESTS else "lost", f"has {tries} test results"
        for attempt in job["attempts"]:
            yield from self._of_attempt(attempt, f"{run['id']}/{job['name']}/", attempt in decided)

    def _of_attempt(self, attempt, prefix, decided):
        log = b"".join(self._lab.client.log(attempt["id"])).decode(errors="replace")
        numbers = [int(n) for n in re.findall(r"^line (\d+)\n(?!==> error)", log, re.MULTILINE)]
        executions = re.findall(r"^execution (.*)\n", log, re.MULTILINE)
        whole = list(range(1, (LINES if decided else len(numbers)) + 1))
        if numbers != whole or "\0" in log or len(executions) > 1:
            yield "log gap or repeat", f"in attempt {attempt['id']}"
        for execution in executions:
            if execution in self._executions or not execution.startswith(prefix):
                yield "recorded twice", f"has the output of {execution}"
            self._executions.add(execution)
        if attempt["status"] == "passed" and self._completed.isdisjoint(executions):
            yield "wrongly green", f"passed in attempt {attempt['id']}, which never completed"
