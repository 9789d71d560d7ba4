"""What a job shares with others: the artifacts that it takes, its caches, and its group."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rigci.flows.paths import is_below
from rigci.flows.schema.values import (
    NO,
    OR_FLAG,
    YES,
    FileGlobs,
    Filled,
    Flag,
    InnerPath,
    Many,
    also,
    spelled,
)
from rigci.flows.yamlfile import BadValueError, FileModel, describe

MAX_CACHES = 10
OR_TEXT = also({"type": ["string", "number", "boolean"]})


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


def _all_or_none(value: Any) -> Any:
    word = value.lower() if isinstance(value, str) else None
    return ("**",) if word in YES else () if word in NO else value


def _folder(path: str) -> str:
    if re.search(r"[*?\\]|^!|(?i:(^|/)\.git(/|$))", path) or not path.isprintable():
        raise BadValueError(f"{describe(path)} is not a plain folder, such as libs/android")
    return path


class Need(FileModel):
    job: Filled = Field(description="The job, or one of its combinations.")
    artifacts: Annotated[FileGlobs, BeforeValidator(_all_or_none), OR_FLAG] = Field(
        ("**",), description="Take only these of its artifacts; `false` takes none."
    )
    into: Annotated[InnerPath, AfterValidator(_folder)] = Field(
        "", description="The folder to put them in."
    )
    separate: Flag = Field(False, description="Give each combination's a folder of its own.")


NeedList = Annotated[Many[Annotated[Need, _short_for("job"), OR_TEXT]], BeforeValidator(_as_list)]


class Needs(FileModel):
    """The planner reads this key apart from the job's others."""

    needs: NeedList = ()


class Concurrency(FileModel):
    group: Filled = Field(description="Of all that name it, one runs and one waits.")
    cancel_in_progress: Flag = Field(False, description="Cancel the one that runs.")

    @model_validator(mode="before")
    @classmethod
    def _before_a_run_fills_it_in(cls, data: Any) -> Any:
        if isinstance(data, dict) and "${{" in str(data.get("cancel-in-progress")):
            return {**data, "cancel-in-progress": False}
        return data


Group = Annotated[Concurrency | None, _short_for("group"), OR_TEXT]


class Grouped(FileModel):
    """The planner reads this key apart from the flow's others."""

    concurrency: Group = None


def _lines(value: Any) -> Any:
    """GitHub's users write a list as a block of lines."""
    if isinstance(value, str):
        return [line.strip() for line in value.splitlines() if line.strip()]
    return value


def _cacheable(path: str) -> str:
    glob = path.removeprefix("!")
    if re.match(r"\$|~(?!/)", glob) or not is_below(glob.removeprefix("~/")):
        raise BadValueError(
            f"{describe(path)} cannot be cached; name a place within the workspace, "
            "or within the home folder as in ~/.cache/pip, without variables or '..'"
        )
    if re.match(r"~/[^/]*[*?\[]", path):
        raise BadValueError(f"{describe(path)} starts with a wildcard; name the folder under ~")
    return path


def _keeps_something(paths: tuple[str, ...]) -> tuple[str, ...]:
    if all(path.startswith("!") for path in paths):
        raise BadValueError("this matches nothing; name a folder to keep")
    return paths


Key = Annotated[Filled, spelled(r"[^\x00-\x1f\x7f]{1,512}", "one line of up to 512 characters")]


class Cache(FileModel):
    advice = {"path": "write `paths`"}

    paths: Annotated[
        Many[Annotated[Filled, AfterValidator(_cacheable)]],
        BeforeValidator(_lines),
        AfterValidator(_keeps_something),
    ] = Field(description="Globs of the files and folders to keep.")
    key: Key = Field(description="The name under which they are kept.")
    restore_keys: Annotated[Many[Key], BeforeValidator(_lines), Field(max_length=10)] = Field(
        (), description="Beginnings of other keys to start from."
    )


Caches = Annotated[Many[Cache], BeforeValidator(_as_list), Field(max_length=MAX_CACHES)]
