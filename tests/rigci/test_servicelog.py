import json
import logging

import pytest

from rigci.orchestrator.config.server import ServerConfig
from rigci.orchestrator.store import tokens
from rigci.servicelog import CredentialMasker, JsonLines, TextLines

CONFIG = {"repos": {"r": {"clone": "x", "secrets": {"KEY": {"value-env": "THE_KEY"}}}}}


@pytest.fixture
def mask(monkeypatch):
    monkeypatch.setenv("THE_KEY", 'first "line"\nsecond-line')
    return CredentialMasker(ServerConfig.model_validate(CONFIG))


def record(message, **fields):
    usual = {"name": "workers", "levelname": "INFO", "msg": message, "created": 0}
    return logging.makeLogRecord(usual | fields)


def test_a_json_line_has_the_fields_that_are_known(mask):
    line = JsonLines(mask, {"worker": "lab-1"}).format(
        record("a\nb", run=7, attempt=9, device=None)
    )
    assert json.loads(line) == {
        "time": "1970-01-01T00:00:00.000+00:00",
        "level": "info",
        "logger": "workers",
        "message": "a\nb",
        "worker": "lab-1",
        "run": 7,
        "attempt": 9,
    }


@pytest.mark.parametrize("form", [TextLines, lambda mask: JsonLines(mask, {})])
def test_no_credential_is_in_a_message_a_field_or_a_traceback(mask, form):
    token = tokens.generate()
    words = f'{token} redis://:p@ss@host/0 first "line" second-line'
    line = form(mask).format(record(words, job=words, exc_info=(OSError, OSError(words), None)))
    assert line.count("*** redis://***@host/0 ***") >= 2
    assert not any(secret in line for secret in (token, "p@ss", "first", "second-line"))


def test_a_name_cannot_pass_for_a_line_of_the_log(mask):
    assert TextLines(mask).format(record("a\nINFO b\rc")).endswith("a\n  INFO b\n  c")
