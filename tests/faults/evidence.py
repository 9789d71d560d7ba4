"""What a chaos run leaves in its folder, so that a broken invariant's cause can be found there."""

import contextlib
import json
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

from tests.faults.workload import lines_of
from tests.programs import need

_BEFORE = timedelta(seconds=10)
_TRACEBACK = re.compile(r"^.*\n.*Traceback.*\n(?:[ \t].*\n)*.*\n", re.MULTILINE)


class Evidence:
    """Times are UTC. Each part is written at once, and so outlasts a crash of the harness."""

    def __init__(self, lab):
        self._lab = lab
        self._diary = lab.folder / "faults.log"

    def note(self, *words):
        with self._diary.open("a") as diary:
            print(_clock(datetime.now(UTC)), *filter(None, words), file=diary)

    def tell(self, *lines):
        with (self._lab.folder / "problems.txt").open("a") as account:
            print(*lines, sep="\n", end="\n\n", file=account)

    def of_run(self, run, problems):
        """Its problems and verdicts, and then its attempts among the faults of that time."""
        (self._lab.folder / f"run-{run['id']}.json").write_text(json.dumps(run, indent=1))
        start = datetime.fromisoformat(run["created"]) - _BEFORE
        end = datetime.fromisoformat(run["finished"]) if run["finished"] else datetime.now(UTC)
        events = [one for one in lines_of(self._diary) if _clock(start) <= one <= _clock(end)]
        verdicts = []
        for job in run["jobs"]:
            if job["status"] == "passed" and f" {job['name']} of run" not in "".join(problems):
                continue
            verdicts.append(f"{job['name']} is {job['status']}: {job['message']}")
            for one in job["failures"]:
                verdicts.append(f"    {one['test']} is {one['verdict']}: {one['evidence']}")
            for one in job["attempts"]:
                name = f"attempt {one['id']} ({job['name']}) on {one['device'] or one['worker']}"
                for key, what in (("placed", "placed"), ("finished", one["status"])):
                    if one[key]:
                        when = _clock(datetime.fromisoformat(one[key]))
                        why = one["message"] if key == "finished" else ""
                        events.append(f"{when} {name} {what} {why}")
        self.tell(*problems, *(f"    {line}" for line in (*verdicts, *sorted(events))))

    def of_services(self):
        """Each different traceback once, with the line before it."""
        found = {}
        for service in self._lab.farm.services:
            for text in _TRACEBACK.findall(service.output()):
                frames = tuple(line for line in text.splitlines() if line.startswith("  File"))
                found.setdefault(frames, []).append(f"{service.log.name}: {text}")
        for alike in found.values():
            self.tell(f"{len(alike)} tracebacks like this one in {alike[0]}")

    def keep_records(self):
        """The database, which has triage's hidden runs too, and the first server's small disk."""
        lab = self._lab
        data = lab.disks.seen_from_outside(lab.folder / "data")
        with contextlib.suppress(shutil.Error):  # It names the files that have gone meanwhile.
            shutil.copytree(data, lab.folder / "data-kept")
        if lab.postgres:
            shutil.copy(lab.postgres.folder / "log", lab.folder / "postgres.log")
            dump = [need("pg_dump"), "--no-owner", f"--file={lab.folder}/database.sql"]
            subprocess.run([*dump, lab.farm.settings["database"]])


def _clock(moment):
    return f"{moment.astimezone(UTC):%F %T.%f}"[:-4]
