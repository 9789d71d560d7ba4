"""The base of every record that is stored as JSON or sent over HTTP."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Frozen and keyword-only. Its validator is built on first use, which most never see."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)
