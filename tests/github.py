"""A stand-in for GitHub on loopback. It holds each request and reply to GitHub's OpenAPI
description, and enforces paging, sizes, permissions and rate limits. Git is a real repository."""

import base64
import contextlib
import hashlib
import hmac
import itertools
import json
import threading
import time
import traceback
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import jwt
import requests
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.github_spec import path_pattern, rest_spec, webhook_payload

REPO = "acme/runtime"
TOKEN = "ghp_stand-in"
SECRET = "hook-secret"
APP_ID = "4242"
CLIENT_ID, CLIENT_SECRET = "Ov23-stand-in", "client-secret"
ROUTES = []


class RefusalError(Exception):
    def __init__(self, status, message, headers=None):
        self.reply = status, {"message": message}, headers or {}


def route(method, template, status=200):
    template = template.replace("~", "/repos/{owner}/{repo}")

    def register(function):
        ROUTES.append((method, template, path_pattern(template), status, function))
        return function

    return register


def new_app_key(monkeypatch):
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    text = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    monkeypatch.setenv("GH_APP_KEY", text.decode())
    return key


def signature(body, secret=SECRET):
    return "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


class GitHub:
    def __init__(self, origin=None, app_key=None, enterprise=False, clock=time.time):
        self.clock = clock
        self.origin = origin
        self.app_key = app_key
        self.prefix = "/api/v3" if enterprise else ""
        self.spec = rest_spec(enterprise)
        self.login = "rigci-app[bot]" if app_key else "bot"
        self.tokens = set() if app_key else {TOKEN}
        self.writers = {"maintainer", "reviewer"}
        self.labels = []
        self.pulls = {}
        self.comments = {}
        self.reviews = {}
        self.commits = {}
        self.brought = {}
        self.statuses = []
        self.check_runs = []
        self.requests = []
        self.writes = []
        self.reads = 0
        self.violations = []
        self.trouble = None
        """Given a method and a path, it may raise a `RefusalError`."""
        self.lost_replies = 0
        """So many writes take effect and then answer 502."""
        self.teams = {}
        """By login, each person's teams as ORG/TEAM."""
        self.visitor = None
        """Who is signed in to GitHub in the browser."""
        self.people = {}
        """The login behind each token of the OAuth app."""
        self._codes = {}
        self._ids = itertools.count(1000)
        self._lock = threading.RLock()

    def forge_settings(self):
        """The credentials belong in $GH_TOKEN or $GH_APP_KEY, and $GH_HOOK_SECRET."""
        settings = {"kind": "github", "repo": REPO, "api": self.api}
        settings["webhook-secret-env"] = "GH_HOOK_SECRET"
        if self.app_key:
            return settings | {"app": {"id": APP_ID, "key-env": "GH_APP_KEY"}}
        return settings | {"token-env": "GH_TOKEN"}

    def _timestamp(self):
        return datetime.fromtimestamp(self.clock(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    # What people do.

    def open_pull(self, head, branch="change", author="maintainer", base="main", **fields):
        number = len(self.pulls) + 1
        repo_id = 1 if author in self.writers else 2
        pull = {
            "number": number,
            "html_url": f"https://github.example/{REPO}/pull/{number}",
            "title": "Change",
            "body": None,
            "state": "open",
            "labels": [],
            "user": {"login": author},
            "head": {"sha": head, "ref": branch, "repo": {"id": repo_id}},
            "base": {"ref": base, "repo": {"id": 1}},
            "updated_at": self._timestamp(),
        }
        with self._lock:
            self.pulls[number] = pull | fields
            self._set_refs(number)
        return number

    def push(self, number, head):
        with self._lock:
            self.edit(number, head=self.pulls[number]["head"] | {"sha": head})
            self._set_refs(number)

    def merge(self, number, commits):
        """`commits` are those that the merge put on the target branch, oldest first."""
        self.brought[number] = commits
        self.edit(number, state="closed", merged_at=self._timestamp(), merge_commit_sha=commits[-1])

    def _set_refs(self, number):
        head = self.pulls[number]["head"]
        if self.origin:
            self.origin.git("update-ref", f"refs/pull/{number}/head", head["sha"])
            if head["repo"] == {"id": 1}:
                self.origin.git("update-ref", f"refs/heads/{head['ref']}", head["sha"])

    def edit(self, number, **fields):
        self.pulls[number].update(fields, updated_at=self._timestamp())

    def set_labels(self, number, *names):
        self.edit(number, labels=[{"name": name} for name in names])

    def say(self, number, login, body):
        with self._lock:
            comment = {"id": next(self._ids), "user": {"login": login}, "body": body}
            self.comments.setdefault(number, []).append(comment | {"created_at": self._timestamp()})
            self.edit(number)
        return comment

    def review(self, number, login, state):
        review = {"id": next(self._ids), "user": {"login": login}, "state": state}
        self.reviews.setdefault(number, []).append(review)
        self.edit(number)
        return review

    def set_status(self, sha, context, state, **fields):
        status = {"id": next(self._ids), "context": context, "state": state, **fields}
        self.statuses.append((sha, status))
        return status

    def deliver(self, url, event, delivery=None, **fields):
        payload = webhook_payload(event, repository={"full_name": REPO}, **fields)
        body = json.dumps(payload).encode()
        headers = {
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": delivery or str(uuid.uuid4()),
            "X-Hub-Signature-256": signature(body),
            "Content-Type": "application/json",
        }
        return requests.post(url, data=body, headers=headers, timeout=60)

    # What people see.

    def bot_comments(self, number):
        comments = self.comments.get(number, ())
        return [comment["body"] for comment in comments if comment["user"]["login"] == self.login]

    def states(self, sha):
        statuses = {s["context"]: s["state"] for commit, s in self.statuses if commit == sha}
        runs = [run for run in self.check_runs if run["head_sha"] == sha]
        return statuses | {run["name"]: run["conclusion"] or "pending" for run in runs}

    # An OAuth app's web flow, which the API's description does not cover.

    def _authorize(self, client_id, redirect_uri, scope, state, code_challenge, **rest):
        assert (client_id, scope, rest["code_challenge_method"]) == (CLIENT_ID, "read:org", "S256")
        code = uuid.uuid4().hex
        self._codes[code] = (self.visitor, redirect_uri, code_challenge)
        return (
            302,
            None,
            {"Location": f"{redirect_uri}?{urlencode({'code': code, 'state': state})}"},
        )

    def _redeem(self, client_id, client_secret, code, redirect_uri, code_verifier, grant_type):
        """GitHub sends these errors with the status 200."""
        if (client_id, client_secret) != (CLIENT_ID, CLIENT_SECRET):
            return 200, {"error": "incorrect_client_credentials"}, {}
        hashed = base64.urlsafe_b64encode(hashlib.sha256(code_verifier.encode()).digest())
        login, *expected = self._codes.pop(code, [None])
        if expected != [redirect_uri, hashed.decode().rstrip("=")]:
            return 200, {"error": "bad_verification_code"}, {}
        token = f"gho_{next(self._ids)}"
        self.people[token] = login
        return 200, {"access_token": token, "scope": "read:org", "token_type": "bearer"}, {}

    # The API.

    @route("GET", "/user/orgs")
    def _organizations(self):
        owners = {team.split("/")[0] for team in self.teams[self._person]}
        return [{"login": owner} for owner in sorted(owners)]

    @route("GET", "/user/teams")
    def _teams(self):
        teams = (team.split("/") for team in self.teams[self._person])
        return [{"organization": {"login": owner}, "slug": slug} for owner, slug in teams]

    @route("GET", "/user")
    def _user(self):
        if self._person:
            return {"login": self._person, "id": list(self.teams).index(self._person) + 1}
        if self.app_key:
            raise RefusalError(403, "Resource not accessible by integration")
        return {"login": self.login}

    @route("GET", "/app")
    def _app(self):
        return {"slug": "rigci-app"}

    @route("GET", "~")
    def _repository(self):
        return {"full_name": REPO}

    @route("GET", "~/installation")
    def _installation(self):
        return {"id": 77}

    @route("POST", "/app/installations/{installation_id}/access_tokens", 201)
    def _access_token(self, installation_id):
        assert installation_id == "77"
        token = f"ghs_{next(self._ids)}"
        self.tokens.add(token)
        return {"token": token}

    @route("GET", "~/pulls")
    def _pulls(self, state):
        return [pull for pull in self.pulls.values() if pull["state"] == state]

    @route("GET", "~/pulls/{pull_number}")
    def _pull(self, pull_number):
        if int(pull_number) not in self.pulls:
            raise RefusalError(404, "Not Found")
        return self.pulls[int(pull_number)]

    @route("GET", "~/pulls/{pull_number}/reviews")
    def _reviews(self, pull_number):
        return self.reviews.get(int(pull_number), [])

    @route("GET", "~/pulls/{pull_number}/commits")
    def _commits(self, pull_number):
        return [
            {"commit": {"author": {"email": email}}, "author": login and {"login": login}}
            for email, login in self.commits.get(int(pull_number), [])[:250]
        ]

    @route("GET", "~/commits/{commit_sha}/pulls")
    def _pulls_of_commit(self, commit_sha):
        return [
            pull
            for number, pull in self.pulls.items()
            if commit_sha in self.brought.get(number, [pull["head"]["sha"]])
        ]

    @route("GET", "~/labels")
    def _labels(self):
        return [{"name": name} for name in self.labels]

    @route("POST", "~/issues/{issue_number}/labels")
    def _add_labels(self, issue_number, labels):
        # GitHub makes a label that it does not know.
        self.labels += [name for name in labels if name not in self.labels]
        pull = self.pulls[int(issue_number)]
        self.set_labels(pull["number"], *(label["name"] for label in pull["labels"]), *labels)
        return pull["labels"]

    @route("GET", "~/collaborators/{username}/permission")
    def _permission(self, username):
        if username == "ghost":
            raise RefusalError(404, "ghost is not a user")
        return {"permission": "write" if username in self.writers else "read"}

    @route("GET", "~/issues/{issue_number}/comments")
    def _comments(self, issue_number):
        return self.comments.get(int(issue_number), [])

    @route("POST", "~/issues/{issue_number}/comments", 201)
    def _add_comment(self, issue_number, body):
        self._insist(len(body) <= 65536, "Body is too long")
        return self.say(int(issue_number), self.login, body)

    @route("PATCH", "~/issues/comments/{comment_id}")
    def _edit_comment(self, comment_id, body):
        self._insist(len(body) <= 65536, "Body is too long")
        for comment in itertools.chain(*self.comments.values()):
            if comment["id"] == int(comment_id):
                comment["body"] = body
                return comment
        raise RefusalError(404, "Not Found")

    @route("GET", "~/commits/{ref}/statuses")
    def _statuses(self, ref):
        return [status for sha, status in reversed(self.statuses) if sha == ref]

    @route("POST", "~/statuses/{sha}", 201)
    def _add_status(self, sha, context, description, **fields):
        self._insist(len(description) <= 140, "description is too long")
        self._insist(max(description) <= "\uffff", "description doesn't accept 4-byte Unicode")
        earlier = [status for status in self._statuses(sha) if status["context"] == context]
        self._insist(len(earlier) < 1000, "too many statuses for this SHA and context")
        return self.set_status(sha, context, description=description, **fields)

    @route("GET", "~/commits/{ref}/check-runs")
    def _check_runs(self, ref, check_name):
        runs = [r for r in self.check_runs if (r["head_sha"], r["name"]) == (ref, check_name)]
        return {"total_count": len(runs[-1:]), "check_runs": runs[-1:]}

    @route("POST", "~/check-runs", 201)
    def _add_check_run(self, **fields):
        self._insist(self.app_key, "You must authenticate via a GitHub App")
        self.check_runs.append({"id": next(self._ids), "conclusion": None})
        return self._edit_check_run(self.check_runs[-1]["id"], **fields)

    @route("PATCH", "~/check-runs/{check_run_id}")
    def _edit_check_run(self, check_run_id, **fields):
        run = next(run for run in self.check_runs if run["id"] == int(check_run_id))
        self._insist(len(fields["output"]["summary"].encode()) <= 65535, "summary is too long")
        self._insist(("conclusion" in fields) == (fields["status"] == "completed"), "conclusion")
        if not run["conclusion"] or "conclusion" in fields:
            run.update(fields)
        return run

    def _insist(self, condition, message):
        if not condition:
            self.violations.append(message)
            raise RefusalError(422, message)

    def _authenticate(self, template, header):
        token = header.removeprefix("Bearer ")
        self._person = self.people.get(token)
        if not (template.startswith("/app") or template.endswith("/installation")):
            if token not in self.tokens and not self._person:
                raise RefusalError(401, "Bad credentials")
            return
        claim = jwt.decode(token, self.app_key.public_key(), ["RS256"], issuer=APP_ID)
        self._insist(claim["exp"] <= time.time() + 600, "the claim expires too late")

    def _count(self, method, path):
        if method == "GET":
            self.reads += 1
            self._insist(self.reads + len(self.writes) <= 5000, "API rate limit exceeded")
            return
        now = self.clock()
        for limit, span in ((80, 60), (500, 3600)):
            if len(self.writes) >= limit and now - self.writes[-limit][0] < span:
                self.violations.append(f"more than {limit} writes in {span} s")
                raise RefusalError(403, "You have exceeded a secondary rate limit")
        self.writes.append((now, method, path))

    def answer(self, method, target, headers, data):
        with self._lock:
            try:
                address = urlsplit(target)
                if address.path == "/login/oauth/authorize":
                    return self._authorize(**dict(parse_qsl(address.query)))
                if address.path == "/login/oauth/access_token":
                    assert headers["Accept"] == "application/json"
                    return self._redeem(**dict(parse_qsl(data.decode())))
                return self._answer(method, address, headers, json.loads(data or "{}"))
            except RefusalError as refusal:
                return refusal.reply
            except Exception:
                self.violations.append(traceback.format_exc())
                return 500, {}, {}

    def _answer(self, method, address, headers, body):
        self._insist(address.path.startswith(self.prefix), f"{address.path} is outside the API")
        path = address.path.removeprefix(self.prefix)
        self.requests.append((method, path))
        if trouble := self.trouble:
            trouble(method, path)
        routes = [each for each in ROUTES if each[0] == method and each[2].fullmatch(path)]
        self._insist(routes, f"no route for {method} {path}")
        _, template, pattern, status, function = routes[0]
        self._authenticate(template, headers.get("Authorization", ""))
        operation = self.spec.operation(method, template)
        query = dict(parse_qsl(address.query))
        problems = self.spec.request_problems(operation, query, body)
        self._insist(not problems, f"{method} {path}: {problems}")
        names = {key: unquote(value) for key, value in pattern.match(path).groupdict().items()}
        if "owner" in names and f"{names.pop('owner')}/{names.pop('repo')}" != REPO:
            raise RefusalError(404, "Not Found")
        size, page = min(int(query.pop("per_page", 30)), 100), int(query.pop("page", 1))
        if method != "GET":
            self._count(method, path)
        value, extra = function(self, **names, **query, **body), {}
        if method != "GET" and self.lost_replies:
            self.lost_replies -= 1
            raise RefusalError(502, "Server Error")
        if method == "GET":
            if isinstance(value, list):
                if len(value) > page * size:
                    extra["Link"] = f'<{self.api}{path}?page={page + 1}>; rel="next"'
                value = value[(page - 1) * size : page * size]
            extra["ETag"] = f'"{hashlib.sha256(json.dumps(value).encode()).hexdigest()}"'
            if headers.get("If-None-Match") == extra["ETag"]:
                return 304, None, {}
            self._count(method, path)
        schema = self.spec.reply_schema(operation, status)
        value = self.spec.fill(schema, value)
        problems = self.spec.problems(schema, value)
        self._insist(not problems, f"the reply to {method} {path}: {problems}")
        return status, value, extra


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        github = self.server.github
        status, value, headers = github.answer(self.command, self.path, self.headers, data)
        reply = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        for name, text in (headers | {"Content-Length": len(reply)}).items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PATCH = handle_any  # noqa: N815

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def running_github(**options):
    github = GitHub(**options)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.github = github
        github.api = f"http://127.0.0.1:{server.server_port}{github.prefix}"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield github
        finally:
            server.shutdown()
            thread.join()
    assert not github.violations, "\n".join(github.violations)
