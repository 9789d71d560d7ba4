"""A rig behind the real API on loopback, with one finished run and one claimed attempt."""

import hashlib
import json
from contextlib import closing, contextmanager

import requests

from rigci import VERSION
from rigci.orchestrator.api.app import create_app
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.runs import cancel
from rigci.orchestrator.server.listener import HttpListener, bind
from rigci.orchestrator.store import tokens
from tests.orchestrator.harness import Rig, phone, ran

FLOW = """
on: {schedule: [{cron: "0 2 * * *"}]}
inputs: {size: {default: small}}
jobs:
  build: {steps: [{test: make}], artifacts: [out]}
  test: {needs: build, cache: {paths: kept, key: k}, steps: [{run: check}]}
"""
BLOB = b"built"
DIGEST = hashlib.sha256(BLOB).hexdigest()


class Served:
    def __init__(self, rig, app, port):
        self.rig, self.app, self.port = rig, app, port
        self.url = f"http://127.0.0.1:{port}"
        self.session = requests.Session()
        self.session.trust_env = False
        self.tokens = {"nobody": None, "stranger": tokens.generate()}
        for name, role in {"admin": "admin", "user": "user", "worker": "worker"}.items():
            self.add_token(name, role)
        rig.repo.commit({".rigci/ci.yml": FLOW})
        self.hold()
        rig.finish(self.held)
        self.hold()

    def add_token(self, name, role, **limits):
        with self.rig.farm.write() as db:
            self.tokens[name] = tokens.create(
                db, name, Role(role), actor="t", now=self.rig.time, **limits
            )

    def revoke(self, name):
        with self.rig.farm.write() as db:
            tokens.revoke(db, name, actor="t", now=self.rig.time)

    def hold(self):
        """Have the worker hold the attempt `held`, which needs BLOB."""
        rig = self.rig
        rig.worker("worker", phone("p1"), slots=10_000)
        rig.trigger()
        build = rig.claim("build")
        rig.farm.log(build.attempt).append(0, b"compiling\n")
        artifacts = (rig.upload(build, "out", BLOB),)
        rig.finish(build, ran({"t": "passed"}).model_copy(update={"artifacts": artifacts}))
        self.held = rig.claim("test")

    def keep_holding(self):
        if self.held.attempt not in {attempt.id for attempt in self.rig.live()}:
            self.ask("admin", "POST", "/api/v1/workers/worker/resume")
            for run in {attempt.run_id for attempt in self.rig.offered()}:
                cancel.cancel_run(self.rig.farm, run, "tester")
            self.hold()

    def headers(self, who):
        signed = {"Authorization": f"Bearer {self.tokens[who]}"} if self.tokens[who] else {}
        return {"X-Rigci-Version": VERSION, "X-Rigci-Nonce": "nonce", **signed}

    def ask(self, who, method, path, body=None, params=None, **headers):
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        headers = self.headers(who) | headers
        return self.session.request(
            method, self.url + path, data=body, params=params, headers=headers, timeout=90
        )


@contextmanager
def served(folder, database=None, **config):
    with closing(Rig(folder, database, **config)) as rig:
        app, listening = create_app(rig.farm), bind("127.0.0.1", 0)
        api = Served(rig, app, listening.getsockname()[1])
        listener = HttpListener(app, listening)
        listener.start()
        try:
            with api.session:
                yield api
        finally:
            listener.stop(wait=True)
