"""Types of values that flow and config files share."""

import os
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from rigci.flows.yamlfile import BadValueError, describe

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION_PART = rf"({_NUMBER}) ?(ms|s|m|h|d|w) ?"
DURATION_PATTERN = rf"(?:{_DURATION_PART})+"
_MAX_SECONDS = 100 * 365 * 86400


def parse_duration(text: str) -> float:
    """Seconds, from `500ms`, `90s`, `1h30m` or `7d`. A bare number could mean any of them."""
    if not re.fullmatch(DURATION_PATTERN, text.strip()):
        raise BadValueError(
            f"{describe(text)} is not a duration; write a number and a unit, as in 90s, 30m or 2h"
        )
    parts = re.findall(_DURATION_PART, text)
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if not 0 < seconds <= _MAX_SECONDS:
        raise BadValueError(f"{describe(text)} is out of range; use more than 0s, up to 100 years")
    return seconds


def parse_size(text: str) -> int:
    """Bytes, from `4096`, `500MB` (powers of 1000) or `2GiB` (powers of 1024)."""
    found = re.fullmatch(rf"({_NUMBER}) ?(?:([KMGT])(I?))?B?", text.strip().upper())
    if not found:
        raise BadValueError(f"{describe(text)} is not a size; write it as in 500MB or 2GiB")
    number, prefix, binary = found.groups()
    power = "KMGT".index(prefix) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def one_or_more(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


def _duration(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


def _size(value: Any) -> Any:
    return parse_size(value) if isinstance(value, str) else value


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder") or ""
    return Path(folder, os.path.expanduser(path))


Duration = Annotated[float, BeforeValidator(_duration)]
Size = Annotated[int, BeforeValidator(_size)]
Strings = Annotated[tuple[str, ...], BeforeValidator(one_or_more)]
ConfigPath = Annotated[Path, AfterValidator(_beside_the_file)]

IN_MEMORY = "memory://"
"""The broker of single-process mode."""


def is_address(text: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(text)
        valid = parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return valid and not any(map(str.isspace, text))


def check_farm_broker(text: str) -> str:
    """The messages do not repeat the value, since it may hold a password."""
    if text.startswith("memory:"):
        raise BadValueError(
            f"{IN_MEMORY} reaches no other process; "
            "name a Redis that the server and all workers share"
        )
    is_redis = is_address(text, "redis", "rediss") and "#" not in text
    if not (is_redis and re.fullmatch(r"/?[0-9]*", urlsplit(text).path)):
        raise BadValueError(
            "expected redis://[:PASSWORD@]HOST:PORT/NUMBER, with any / ? # %-encoded"
        )
    # kombu checks nothing if it does not know the word.
    if set(parse_qs(urlsplit(text).query).get("ssl_cert_reqs", ())) - {"required", "CERT_REQUIRED"}:
        raise BadValueError(
            "Redis's certificate is always verified, so remove `ssl_cert_reqs`; "
            "to trust a certificate of your own, add `?ssl_ca_certs=FILE`"
        )
    return text


def _broker(text: str) -> str:
    return text if text == IN_MEMORY else check_farm_broker(text)


Broker = Annotated[str, AfterValidator(_broker)]
