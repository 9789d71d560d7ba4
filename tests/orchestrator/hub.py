"""The threadless farm, attached to the GitHub stand-in. Time passes only when a test says so."""

import contextlib
import itertools
from datetime import UTC, datetime

from rigci.orchestrator.forges.protocol import Hint
from rigci.orchestrator.server.duties import forge_duties
from rigci.orchestrator.store import pulls, runs
from rigci.orchestrator.triage import judge
from tests.github import running_github
from tests.orchestrator.harness import Rig, passed


def flow(on="pull_request", jobs=("build",), step="run: make"):
    return f"on: {on}\njobs:\n" + "".join(f"  {job}:\n    steps: [{step}]\n" for job in jobs)


class Hub(Rig):
    def __init__(self, folder, github, files, database=None, **settings):
        settings = {"forge": github.forge_settings(), "poll": "60s", **settings}
        super().__init__(folder, database, settings, lease="1h", url="https://ci.example.org")
        self.time = datetime.now(UTC)
        self.github = github
        github.origin, github.clock = self.repo, lambda: self.time.timestamp()
        self.main = self.repo.commit(files)
        self._deliveries = itertools.count()
        self.worker("lab", forks=True)
        self.restart()

    def restart(self):
        """Forget all that a server holds in memory."""
        own = forge_duties(self.farm, self.github.clock)
        self.duties = [duty.step for duty in [*judge.duties(self.farm), *own]]
        self.sync()

    def sync(self):
        """Enough rounds for a label to be posted, looked at, run and reported."""
        for _ in range(4):
            self.settle()

    def poll(self):
        self.wait(61)
        self.sync()

    def hint(self, **fields):
        """What a webhook leaves behind."""
        with self.farm.write() as db:
            hint = Hint(**fields).model_dump_json()
            pulls.add_delivery(db, "project", str(next(self._deliveries)), "test", hint, self.time)
        self.sync()

    def change(self, files, onto="main", message="Change"):
        """A commit on no branch."""
        self.repo.git("switch", "-q", "--detach", onto)
        commit = self.repo.commit(files, message)
        self.repo.git("switch", "-q", "main")
        return commit

    def open(self, files=None, onto="main", **fields):
        # Two commits with the same files, made within a second, would be one.
        head = self.change(files or {"a.txt": f"change {len(self.github.pulls)}"}, onto)
        fields.setdefault("branch", f"change-{len(self.github.pulls)}")
        number = self.github.open_pull(head, **fields)
        self.hint(pull=number)
        return number

    def push(self, number, files=None):
        head = self.change(files or {}, self.head(number))
        self.github.push(number, head)
        self.hint(pull=number)
        return head

    def say(self, number, login, body):
        """Returns the bot's reply, if any."""
        before = len(self.github.bot_comments(number))
        self.github.say(number, login, body)
        self.hint(pull=number)
        return "".join(self.github.bot_comments(number)[before:])

    def work(self, script=lambda assignment: passed()):
        played = self.play(script)
        self.sync()
        return played

    def head(self, number):
        return self.github.pulls[number]["head"]["sha"]

    def states(self, number):
        return self.github.states(self.head(number))

    def verdict(self, number):
        return self.states(number)["rigci"]

    def comment(self, number):
        (summary,) = [c for c in self.github.bot_comments(number) if "rigci: summary" in c]
        return summary

    def runs(self, **equal):
        """Oldest first."""
        with self.farm.read() as db:
            return runs.search(db, limit=1000, **equal)[::-1]


@contextlib.contextmanager
def running_hub(folder, files, app_key=None, **settings):
    with (
        running_github(app_key=app_key) as github,
        contextlib.closing(Hub(folder, github, files, **settings)) as hub,
    ):
        yield hub
