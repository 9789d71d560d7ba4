"""The `on:` section."""

import zoneinfo
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rigci.flows import patterns
from rigci.flows.schema import github
from rigci.flows.schema.values import BARE, Filled, Line, Many, also, spelled, without_expressions
from rigci.flows.yamlfile import BadValueError, FileModel, describe, suggest
from rigci.flows.yamltree import Blank

_MAX_PATTERNS = 500
_CRON_EXAMPLE = "write minute, hour, day, month and weekday, as in '0 2 * * *'"


def _can_match(filters: tuple[str, ...]) -> tuple[str, ...]:
    if all(pattern.startswith("!") for pattern in filters):
        raise BadValueError("this matches nothing; add a pattern without `!`, such as '**', first")
    return filters


def _cron(expression: str) -> str:
    if len(expression.split()) != 5:
        raise BadValueError(f"{describe(expression)} does not have five fields; {_CRON_EXAMPLE}")
    try:
        next(CronSim(expression, datetime(2024, 1, 1, tzinfo=UTC)))
    except (CronSimError, ValueError) as error:
        raise BadValueError(
            f"{describe(expression)} is no cron schedule ({str(error).lower()}); {_CRON_EXAMPLE}"
        ) from None
    except StopIteration:
        raise BadValueError(f"{describe(expression)} never comes; {_CRON_EXAMPLE}") from None
    return expression


_LONGEST_ZONE = 100
"""Python would import each part of a name as a package, and run out of stack."""


def _timezone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name if len(name) <= _LONGEST_ZONE else "/")
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        remedy = suggest(name, sorted(zoneinfo.available_timezones()), "time zones")
        if not remedy.endswith("?"):
            remedy = "use a name such as UTC or America/Los_Angeles"
        raise BadValueError(f"unknown time zone {describe(name)}; {remedy}") from None
    return name


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        raise BadValueError('a schedule needs times, as in `schedule: [{cron: "0 2 * * *"}]`')
    return [value] if isinstance(value, dict) else value


Pattern = Annotated[Filled, without_expressions("filters"), AfterValidator(patterns.check)]
PathPattern = Annotated[
    Pattern, spelled(r"(?s)(?!!?\.?/).*", "a path from the repository's root; drop the / or ./")
]
Names = Annotated[Many[Pattern], Field(max_length=_MAX_PATTERNS), AfterValidator(_can_match)]
Paths = Annotated[Many[PathPattern], Field(max_length=_MAX_PATTERNS), AfterValidator(_can_match)]


class Filters(FileModel):
    branches: Names = ()
    branches_ignore: Names = ()
    paths: Paths = ()
    paths_ignore: Paths = ()

    @model_validator(mode="after")
    def _one_of_each_pair(self) -> Self:
        for key in ("branches", "tags", "paths"):
            if {key, f"{key}_ignore"} <= self.model_fields_set:
                raise BadValueError(
                    f"`{key}` and `{key}-ignore` cannot be combined; "
                    f"list the exceptions last in `{key}`, each with a `!`",
                    f"{key}-ignore",
                )
        return self


class Push(Filters):
    tags: Names = ()
    tags_ignore: Names = ()


class PullRequest(Filters):
    advice = github.PULL_REQUEST

    labels: Many[Line] = Field((), description="Labels that start the flow whatever the paths.")


class Schedule(FileModel):
    cron: Annotated[str, AfterValidator(_cron)]
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"


class Triggers(FileModel):
    advice = github.TRIGGERS
    may_be_bare = frozenset({"pull_request", "push", "schedule"})

    pull_request: Annotated[PullRequest | None, also(BARE)] = Field(None, alias="pull_request")
    push: Annotated[Push | None, also(BARE)] = None
    schedule: Annotated[Many[Schedule], BeforeValidator(_listed)] = ()


def _named_events(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names, Blank())
    return value


_EVENT = {"enum": ["pull_request", "push"]}
On = Annotated[
    Triggers, BeforeValidator(_named_events), also(_EVENT, {"type": "array", "items": _EVENT})
]
