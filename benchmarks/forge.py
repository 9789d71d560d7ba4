"""What a large run costs in writes to the forge, and how soon its last result is in the comment.

A farm of real processes reports to the GitHub stand-in. Every tenth job fails.
"""

import argparse
import json
import tempfile
from datetime import datetime
from pathlib import Path

from tests.e2e.farm import Farm
from tests.github import SECRET, TOKEN, running_github
from tests.repos import Repo
from tests.waiting import until

MOST_WRITES = 30
MOST_SECONDS = 5


def flow(jobs: int) -> str:
    job = {
        "matrix": {"n": list(range(1, jobs + 1))},
        "steps": [{"run": 'sleep 0.2; test ! -e change -o "$((MATRIX_N % 10))" != 0'}],
    }
    return json.dumps({"on": "pull_request", "jobs": {"check": job}})


def measure(folder: Path, jobs: int) -> tuple[int, float]:
    origin = Repo(folder / "origin")
    origin.commit({".rigci/ci.yml": flow(jobs)})
    origin.git("switch", "--quiet", "--detach")
    head = origin.commit({"change": "x"})
    credentials = {"GH_TOKEN": TOKEN, "GH_HOOK_SECRET": SECRET}
    with running_github(origin=origin) as github:
        repos = {"runtime": {"clone": str(origin.path), "forge": github.forge_settings()}}
        with Farm(folder / "farm", repos, env=credentials) as farm:
            farm.add_worker("lab", slots=4)
            number = github.open_pull(head)
            hook = f"{farm.url}/hooks/runtime"
            github.deliver(hook, "pull_request", action="edited", pull_request={"number": number})
            run = farm.client.wait(until(farm.client.runs)[0]["id"])
            until(lambda: "In progress" not in github.bot_comments(number)[0])
            until(lambda: set(github.states(head).values()) == {"failure"})
    edited = max(time for time, _, path in github.writes if "comments" in path)
    last_result = max(datetime.fromisoformat(job["finished"]) for job in run["jobs"])
    return len(github.writes), edited - last_result.timestamp()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="40 jobs instead of 200")
    jobs = 40 if parser.parse_args().quick else 200
    with tempfile.TemporaryDirectory() as folder:
        writes, seconds = measure(Path(folder), jobs)
    for name, figure, target in (
        (f"writes to the forge for {jobs} jobs", writes, MOST_WRITES),
        ("seconds from the last result to the comment", round(seconds, 2), MOST_SECONDS),
    ):
        print(f"{name}: {figure} (at most {target}: {'met' if figure <= target else 'missed'})")


if __name__ == "__main__":
    main()
