"""A job as the file has it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from rigci.flows.expressions.values import items
from rigci.flows.schema import github
from rigci.flows.schema.events import Paths
from rigci.flows.schema.sharing import Caches, Group, NeedList
from rigci.flows.schema.step import Step
from rigci.flows.schema.values import (
    NO,
    OR_EXPRESSION,
    OR_FLAG,
    YES,
    Condition,
    Duration,
    Environment,
    FileGlobs,
    Filled,
    Flag,
    Line,
    Many,
    Name,
    Retries,
    Text,
    UsedFile,
    Values,
    Variable,
    spelled,
)
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import BadValueError, FileModel, describe, keys_of

MAX_SHARDS = 256
MAX_STEPS = 200
_KEYS_WITH_USES = (
    "uses",
    "with",
    "secrets",
    "name",
    "needs",
    "if",
    "matrix",
    "only",
    "concurrency",
)
_MAX_MATRIX_VALUE = 2000


def _lines_only(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"[^\x00-\x1f\x7f]{0,200}", value):
        raise BadValueError(f"{describe(value)} is not one line of up to 200 characters")
    if isinstance(value, dict | list) and len(str(value)) > _MAX_MATRIX_VALUE:
        raise BadValueError(f"a matrix value may have {_MAX_MATRIX_VALUE:,} characters in all")
    for item in items(value):
        _lines_only(item)
    return value


Events = Annotated[Many[Event], Field(min_length=1)]
MatrixValue = Annotated[Any, AfterValidator(_lines_only)]


def _flag(key: str) -> BeforeValidator:
    """Reads `true` and `false` where the long form is a mapping: as no options, and as None."""

    def read(value: Any) -> Any:
        if isinstance(value, dict):
            return value
        word = str(value).lower()
        if word in YES:
            return {}
        if word in NO:
            return None
        raise BadValueError(f"expected true, false or {{{key}: ...}}, found {describe(value)}")

    return BeforeValidator(read)


def _image(value: Any) -> Any:
    if isinstance(value, dict):
        raise BadValueError(
            "give only the image, as in `container: debian:12`; variables go in the job's `env`"
        )
    return value.strip() if isinstance(value, str) else value


_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REGISTRY = r"[A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]{1,5})?"
Image = Annotated[
    Text,
    BeforeValidator(_image),
    spelled(
        rf"(?a)|(?=.{{1,500}}$)(?:{_REGISTRY}/)?{_PART}(?:/{_PART})*"
        r"(?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?",
        "an image's name; write it in lower case, as in registry.example.org/tools:12",
    ),
]


def _device(value: Any) -> Any:
    if isinstance(value, str):
        raise BadValueError("say what to match, as in `device: {soc: SM8650}`, or `{}` for any")
    return value


class Include(FileModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Name, MatrixValue] = Field(init=False)

    only: Events = tuple(Event)

    @property
    def values(self) -> dict[str, Any]:
        return self.__pydantic_extra__


class Matrix(FileModel):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Name, Annotated[Many[MatrixValue], Field(min_length=1)]] = Field(
        init=False
    )

    include: Annotated[tuple[Include, ...], OR_EXPRESSION] = ()
    exclude: Annotated[
        tuple[Annotated[dict[Name, MatrixValue], Field(min_length=1)], ...], OR_EXPRESSION
    ] = ()

    @property
    def axes(self) -> dict[str, tuple[Any, ...]]:
        return self.__pydantic_extra__


class Device(FileModel):
    soc: Line | None = None
    serial: Line | None = None
    labels: Many[Line] = ()
    allow_virtual: Flag = False


class Checkout(FileModel):
    submodules: Flag = False

    @model_validator(mode="before")
    @classmethod
    def _always_recursive(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "submodules": True} if data.get("submodules") == "recursive" else data


class Reuse(FileModel):
    unless_changed: Paths | None = None


class Metric(FileModel):
    better: Annotated[Literal["lower", "higher"], OR_EXPRESSION]
    tolerance: Annotated[
        Filled,
        spelled(
            r"([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)([eE]-?[0-9]{1,2})? ?%?",
            "a tolerance; write a percentage such as 5%, or a number in the metric's unit",
        ),
    ] = "0%"


class JobHead(FileModel):
    """What is read of a job before its expressions are filled in."""

    model_config = ConfigDict(extra="ignore")

    only: Events = Field(tuple(Event), description="The events for which the job exists.")


class Job(JobHead):
    model_config = ConfigDict(extra="forbid")
    advice = github.JOB
    # Were it taken as left out, the job would pass on the host, with no device at all.
    may_be_bare = frozenset({"device"})

    steps: tuple[Step, ...] = Field((), min_length=1, max_length=MAX_STEPS)
    name: Line | None = Field(None, description="Its name in reports, in place of its key.")
    matrix: Annotated[Matrix | None, OR_EXPRESSION] = Field(
        None, description="One job for each combination of values."
    )
    condition: Condition = Field("", alias="if", description="Run it only if this is true.")
    outputs: Values = Field({}, description="Values for the jobs that need it.")
    uses: UsedFile | None = Field(None, description="A flow whose jobs run in place of this one.")
    given: Values = Field({}, alias="with", description="The inputs of the flow that it uses.")
    runs_on: Many[Line] = Field((), description="Labels that the worker must have.")
    container: Image = Field("", description="An image in which the steps on the host run.")
    needs: NeedList = Field((), description="Jobs to wait for and take artifacts from.")
    device: Annotated[Device | None, BeforeValidator(_device)] = Field(
        None, description="Lease one device that matches."
    )
    shards: Annotated[int, Field(ge=1, le=MAX_SHARDS), OR_EXPRESSION] = Field(
        1, description="Split the job over this many slots or devices."
    )
    timeout: Duration | None = Field(None, description="Running time; 2h by default.")
    queue_timeout: Duration | None = Field(
        None, description="How long to wait while nothing could serve the job; 1h by default."
    )
    retries: Retries | None = Field(None, description="Further tries of failed tests.")
    flaky: Annotated[Literal["allow", "block"], OR_EXPRESSION] = "allow"
    checkout: Annotated[Checkout | None, _flag("submodules"), OR_FLAG] = Checkout.model_construct()
    env: Environment = Field({}, description="Variables for every step.")
    secrets: Many[Variable] = Field((), description="Secrets to pass as variables.")
    artifacts: FileGlobs = Field((), description="Files to keep, also after a failure.")
    cache: Caches = Field((), description="Folders to keep between runs, under a key.")
    concurrency: Group = Field(None, description="A group in which one job runs at a time.")
    reuse: Annotated[Reuse | None, _flag("unless-changed"), OR_FLAG] = Field(
        None, description="Take an earlier clean pass instead of running."
    )
    unstable: Flag = Field(False, description="Its failures do not block.")
    metrics: dict[str, Metric] = Field({}, description="Figures to compare with the base's.")

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if not (self.uses or self.steps):
            raise BadValueError("'steps' is missing; add it", "steps")
        if "inherit" in self.secrets and self.uses:
            raise BadValueError("name each secret that the used flow may have", "secrets")
        if self.given and not self.uses:
            raise BadValueError("`with` is for a job that has `uses`; write `env:`", "with")
        for key, field in keys_of(Job).items() if self.uses else ():
            if field in self.model_fields_set and key not in _KEYS_WITH_USES:
                raise BadValueError(f"a job with `uses` takes no `{key}`; set it in that flow", key)
        for name in self.metrics:
            if not re.fullmatch(r"\S{1,200}", name):
                raise BadValueError(
                    "a metric's name is one word; use _ for spaces", "metrics", name
                )
        return self
