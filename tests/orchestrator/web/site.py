"""The pages of a threadless farm, served on loopback, and people who visit them."""

import contextlib
import html
import re

import requests

from rigci.orchestrator import web
from rigci.orchestrator.api.app import create_app
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.server.listener import HttpListener, bind
from rigci.orchestrator.store import tokens

PATIENCE_MS = 90_000


class Site:
    def __init__(self, farm, url):
        self.farm, self.url = farm, url

    def token(self, name, role, **limits):
        with self.farm.write() as db:
            return tokens.create(db, name, Role(role), actor="test", now=self.farm.now(), **limits)

    def visitor(self, role=None, name=None, **limits):
        """Signed in with a new token of the role, if one is given."""
        visitor = Visitor(self.url)
        if role:
            visitor.token = self.token(name or f"{role}-{tokens.generate()[-8:]}", role, **limits)
            visitor.sign_in(visitor.token)
        return visitor


class Visitor:
    def __init__(self, url):
        self.url = url
        self.session = requests.Session()
        self.session.headers["Connection"] = "close"

    def get(self, path, **options):
        return self.session.get(self.url + path, allow_redirects=False, **options)

    def html(self, path):
        response = self.get(path)
        assert response.status_code == 200, words(response.text)
        return response.text

    def read(self, path):
        return words(self.html(path))

    def form_token(self):
        page = self.session.get(f"{self.url}/sign-in").text
        return re.search(r'name="csrf" value="(\w+)"', page)[1]

    def post(self, path, fields=None):
        fields = {"csrf": self.form_token(), **(fields or {})}
        return self.session.post(self.url + path, fields, allow_redirects=False)

    def forms(self, page):
        """The hidden fields of each form that the page offers, by its address and its flow."""
        found = {}
        for action, body in re.findall(r'(?s)"post" action="([^"]*)(.*?)</form>', self.html(page)):
            fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)', body))
            found[html.unescape(action), fields.get("flow")] = fields
        return found

    def offered(self, page):
        return {action for action, _ in self.forms(page)} - {"/sign-out"}

    def open_form(self, page, action, fields=None):
        """A function that sends the form as it is now, like a tab that is left open."""
        fields = fields or {}
        sent = self.forms(page)[action, fields.get("flow")] | fields
        return lambda: self.session.post(self.url + action, sent, allow_redirects=False)

    def press(self, page, action, fields=None):
        """Returns where it leads."""
        response = self.open_form(page, action, fields)()
        assert response.status_code == 303, words(response.text)
        return response.headers["Location"]

    def sign_in(self, token, query=""):
        return self.post(f"/sign-in{query}", {"token": token})


def words(page):
    """What a page's main part says, on one line."""
    main = re.sub(r"(?s).*<main[^>]*>", "", page, count=1) if "<main" in page else page
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


@contextlib.contextmanager
def serving(farm, *, open_to_owner=False):
    limits = farm.config.limits.model_copy(update={"anonymous_rate": 10_000})
    farm.config = farm.config.model_copy(update={"limits": limits})
    app = create_app(farm, open_to_owner=open_to_owner)
    web.mount(app, farm)
    listening = bind("127.0.0.1", 0)
    farm.url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    listener = HttpListener(app, listening)
    listener.start()
    try:
        yield Site(farm, farm.url)
    finally:
        listener.stop(wait=True)
