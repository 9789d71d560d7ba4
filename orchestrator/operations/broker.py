"""Asking Redis about itself, for `rigci doctor`."""

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

_IDENTITY_SECONDS = 3


def connect(url: str, seconds: float) -> redis.Redis:
    """A client that tries once."""
    waits = {"socket_timeout": seconds, "socket_connect_timeout": seconds}
    return redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), **waits)


def identity(url: str) -> str | None:
    """The same for all addresses of one Redis database. None if it does not say."""
    try:
        with connect(url, _IDENTITY_SECONDS) as client:
            process = client.info("server").get("run_id")
            number = client.get_connection_kwargs().get("db", 0)
    except (redis.RedisError, ValueError):
        return None
    return f"{process}/{number}" if process else None
