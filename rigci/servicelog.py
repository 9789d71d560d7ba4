"""The log of a server or worker process: text or JSON lines, with no credential in either."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from pydantic import BaseModel

from rigci.workers.agent.masking import Secrets

FIELDS = ("repo", "run", "job", "attempt", "worker", "device", "status")
"""What a line is about. Give those that are known as logging's `extra`."""

_MASK = "***"
_TOKEN = re.compile(r"rigci_[\w-]{43}")
_IN_ADDRESS = re.compile(r"(?<=://)[^/\s]+(?=@)")
_SIGNED = re.compile(r"(?i)(?<=X-Amz-)(Signature|Credential|Security-Token)=[^&\s]+")
_TOO_SHORT = 4


def named_variables(config: object) -> Iterator[tuple[str, str]]:
    """Each `-env` key at any depth of a config, with the variable that it names."""
    if isinstance(config, BaseModel | Mapping):
        for key, value in dict(config).items():
            if isinstance(value, str) and key.endswith("_env"):
                yield key.replace("_", "-"), value
            for inner, variable in named_variables(value):
                yield f"{key}.{inner}", variable


class CredentialMasker:
    """Hides tokens, what is secret in addresses, and the values of a config's variables."""

    def __init__(self, config: object) -> None:
        values = (os.environ.get(variable, "") for _, variable in named_variables(config))
        self._secrets = Secrets(value for value in values if len(value.strip()) > _TOO_SHORT)

    def __call__(self, text: str) -> str:
        text = _SIGNED.sub(rf"\1={_MASK}", self._secrets.mask(text))
        return _IN_ADDRESS.sub(_MASK, _TOKEN.sub(_MASK, text))


class TextLines(logging.Formatter):
    def __init__(self, mask: CredentialMasker) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._mask = mask

    def format(self, record: logging.LogRecord) -> str:
        # Indented, so that a job's name cannot pass for a line of the log.
        return "\n  ".join(self._mask(super().format(record)).replace("\x1b", "").splitlines())


class JsonLines(logging.Formatter):
    def __init__(self, mask: CredentialMasker, always: Mapping[str, object]) -> None:
        super().__init__()
        self._mask = mask
        self._always = always

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        line = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **self._always,
            **{name: value for name in FIELDS if (value := vars(record).get(name)) is not None},
        }
        if record.exc_info:
            line["traceback"] = record.exc_text or self.formatException(record.exc_info)
        masked = {k: v if isinstance(v, int) else self._mask(str(v)) for k, v in line.items()}
        return json.dumps(masked)


def start_logging(config: object, form: str, **always: object) -> None:
    """Log to standard error. `always` are fields for every JSON line."""
    mask = CredentialMasker(config)
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(mask, always) if form == "json" else TextLines(mask))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("rigci").setLevel(logging.INFO)
