"""A run as one self-contained page. The live pages are built from the same parts."""

import base64
import hashlib

from markupsafe import Markup

from rigci.orchestrator.farm import Farm
from rigci.orchestrator.reports.html.render import STYLE, environment
from rigci.orchestrator.reports.html.run import run_view
from rigci.orchestrator.store import runs
from rigci.orchestrator.store.database import Db

_MOST_FAILURES = 500
_MOST_ROWS = 2000


def render(farm: Farm, db: Db, run_id: int) -> str:
    style = STYLE.read_text(encoding="utf-8")
    template = environment().get_template("report.html")
    return template.render(
        view=run_view(farm, db, runs.get(db, run_id), _MOST_FAILURES, _MOST_ROWS),
        root=farm.url,
        now=None,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )
