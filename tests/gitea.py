"""A real Gitea on loopback, with a maintainer, a contributor and rigci's own account."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import requests

from tests.programs import need
from tests.repos import Repo
from tests.waiting import free_port, until

PASSWORD = "not-a-secret-1"
NOBODY = 65534
SETTINGS = """
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


@contextlib.contextmanager
def running_gitea():
    # Gitea refuses to run as root, and another user may be unable to reach the checkout or
    # pytest's folders. So its home, with a link to the program or a copy, is a folder of its own.
    with tempfile.TemporaryDirectory(prefix="rigci-gitea-") as folder:
        home = Path(folder)
        program = home / "gitea"
        try:
            os.link(os.path.realpath(need("gitea")), program)
        except OSError:
            shutil.copy(need("gitea"), program)
        port = free_port()
        (home / "app.ini").write_text(SETTINGS.format(home=home, port=port))
        options = {"cwd": home, "env": {"HOME": folder, "PATH": os.defpath, "USER": "gitea"}}
        # Every push starts it three more times, as hooks, and a third of each start is collecting.
        options["env"] |= {"GOGC": "off", "GOMEMLIMIT": "500MiB"}
        if os.geteuid() == 0:
            for path in (home, home / "app.ini"):
                os.chown(path, NOBODY, NOBODY)
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        command = [program, "--config", home / "app.ini"]
        gitea = Gitea(f"http://127.0.0.1:{port}")
        log = home / "log.txt"
        with log.open("w") as output:
            process = subprocess.Popen([*command, "web"], stdout=output, stderr=output, **options)
        try:
            until(lambda: process.poll() is not None or gitea.is_healthy(), what="Gitea")
            assert process.poll() is None, log.read_text()
            create = f"admin user create --admin --username site --password {PASSWORD}"
            create += " --email site@example.org --must-change-password=false"
            subprocess.run([*command, *create.split()], check=True, capture_output=True, **options)
            for user in ("maintainer", "reviewer", "contributor", "bot"):
                gitea.add_user(user)
            yield gitea
        finally:
            process.kill()
            process.wait()


class Gitea:
    def __init__(self, url):
        self.url = url
        self.api = f"{url}/api/v1"
        self.tokens = {}
        self._numbers = itertools.count(1)

    def is_healthy(self):
        try:
            return requests.get(f"{self.url}/api/healthz", timeout=30).ok
        except requests.ConnectionError:
            return False

    def call(self, user, method, path, **body):
        auth = (user, self.tokens.get(user, PASSWORD))
        reply = requests.request(method, self.api + path, auth=auth, json=body or None, timeout=90)
        assert reply.ok, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def add_user(self, name):
        account = {"username": name, "email": f"{name}@example.org", "password": PASSWORD}
        self.call("site", "POST", "/admin/users", must_change_password=False, **account)
        scopes = ["write:repository", "write:issue", "read:user", "read:organization"]
        token = self.call(name, "POST", f"/users/{name}/tokens", name="tests", scopes=scopes)
        self.tokens[name] = token["sha1"]

    def project(self, folder, files, private=False):
        return Project(self, f"runtime-{next(self._numbers)}", folder, files, private)


class Project:
    """A repository of the maintainer's, and one working copy from which everybody pushes."""

    def __init__(self, gitea, name, folder, files, private):
        self.gitea = gitea
        self.name = name
        self.full_name = f"maintainer/{name}"
        self.clone = f"{gitea.url}/{self.full_name}.git"
        self.work = Repo(folder)
        gitea.call("site", "POST", "/admin/users/maintainer/repos", name=name, private=private)
        for user, permission in (("bot", "admin"), ("reviewer", "write")):
            self.call("maintainer", "PUT", f"/collaborators/{user}", permission=permission)
        self.work.commit(files, "Start")
        self.push("main")
        until(lambda: not self.call("maintainer", "GET", "")["empty"], what="the first push")

    def call(self, user, method, path, **body):
        return self.gitea.call(user, method, f"/repos/{self.full_name}{path}", **body)

    def forge_settings(self):
        """The token belongs in $GITEA_TOKEN."""
        return {
            "kind": "gitea",
            "repo": self.full_name,
            "api": self.gitea.api,
            "token-env": "GITEA_TOKEN",
        }

    def push(self, ref, user="maintainer", owner=None):
        host = self.gitea.url.replace("//", f"//{user}:{self.gitea.tokens[user]}@")
        target = ref if ref.startswith("refs/") else f"refs/heads/{ref}"
        self.work.git("push", "-q", f"{host}/{owner or user}/{self.name}.git", f"+HEAD:{target}")

    def fork(self):
        self.call("contributor", "POST", "/forks", name=self.name)

    def open_pull(self, branch, user="maintainer", title="Change", body=""):
        self.push(branch, user)
        head = branch if user == "maintainer" else f"{user}:{branch}"
        pull = self.call(user, "POST", "/pulls", head=head, base="main", title=title, body=body)
        return pull["number"]

    def add_hook(self, url, secret):
        events = ["push", "create", "delete", "pull_request", "issue_comment"]
        config = {"url": url, "content_type": "json", "secret": secret}
        hook = {"type": "gitea", "active": True, "events": events, "config": config}
        self.call("maintainer", "POST", "/hooks", **hook)

    def add_label(self, name):
        self.call("maintainer", "POST", "/labels", name=name, color="#00aabb")

    def say(self, number, user, text):
        return self.call(user, "POST", f"/issues/{number}/comments", body=text)["id"]

    def bot_comments(self, number):
        comments = self.call("maintainer", "GET", f"/issues/{number}/comments")
        return [comment["body"] for comment in comments if comment["user"]["login"] == "bot"]

    def statuses(self, commit):
        combined = self.call("maintainer", "GET", f"/commits/{commit}/status")
        return {status["context"]: status["status"] for status in combined["statuses"] or ()}
