"""The base of every record that is stored as JSON or sent over HTTP."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Frozen and keyword-only. Its validator is built on first use, to keep imports quick."""

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)
