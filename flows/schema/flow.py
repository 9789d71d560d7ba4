"""The top level of a flow file, and the whole file's JSON Schema for editors."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import GenerateJsonSchema

from rigci.flows.expressions import check_distinct
from rigci.flows.expressions.values import number
from rigci.flows.schema.events import On, Triggers
from rigci.flows.schema.github import FLOW
from rigci.flows.schema.job import Job, JobHead
from rigci.flows.schema.sharing import Group
from rigci.flows.schema.step import KEYS_OF_ANY_STEP, KEYS_WITH_USES
from rigci.flows.schema.values import (
    BARE,
    Environment,
    Line,
    Many,
    Name,
    Text,
    Values,
    also,
    spelled,
    without_expressions,
)
from rigci.flows.wire.steps import StepKind
from rigci.flows.yamlfile import BadValueError, FileModel, describe
from rigci.flows.yamltree import Blank

JobKey = Annotated[
    str, spelled(r"\w[\w.-]{0,99}", "a job's name; use up to 100 letters, digits, _ . and -")
]


class Input(FileModel):
    may_be_bare = frozenset({"default"})

    default: Annotated[Text, without_expressions("defaults")] | None = None
    description: Text = ""
    required: bool = Field(False, description="Without a default, a run must give a value.")
    options: Many[Text] = Field((), description="The only values allowed.")
    type: Literal["string", "boolean", "number", "choice"] = "string"

    @property
    def fallback(self) -> str:
        return self.default or {"boolean": "false", "number": "0"}.get(self.type, "")

    def read(self, text: str, *, may_be_empty: bool = True) -> str | bool | float:
        """Its value in expressions. An error's message completes "the input ..."."""
        text = text.lower() if self.type == "boolean" else text
        allowed = self.options or (("true", "false") if self.type == "boolean" else ())
        if allowed and text not in allowed and (text or not may_be_empty):
            raise BadValueError(f"cannot be {describe(text)}; use one of {', '.join(allowed)}")
        if self.type == "number" and not math.isfinite(number(text)):
            raise BadValueError(f"cannot be {describe(text)}; use a number")
        return {"boolean": text == "true", "number": number(text)}.get(self.type, str(text))

    @model_validator(mode="before")
    @classmethod
    def _not_a_bare_default(cls, data: Any) -> Any:
        if data and isinstance(data, str) and not isinstance(data, Blank):
            raise BadValueError(f"an input has keys; write {{default: {describe(data)}}}")
        return data

    @model_validator(mode="after")
    def _default_is_an_option(self) -> Self:
        if self.options and self.default is not None and self.default not in self.options:
            raise BadValueError("the default is not among `options`; add it there", "default")
        try:
            self.read(self.fallback)
        except BadValueError as error:
            raise BadValueError(f"the default {error}", "default") from None
        return self


Inputs = dict[Name, Annotated[Input, also(BARE)]]


class StepsFile(FileModel):
    """A list of steps that `uses` can name. The steps are checked where they are used."""

    inputs: Inputs = Field({}, description="Values that `with` sets.")
    outputs: Values = Field({}, description="Values for the steps after the one that uses it.")
    steps: list[Any] = Field(min_length=1)

    @model_validator(mode="after")
    def _inputs_are_distinct(self) -> Self:
        check_distinct("inputs", self.inputs, "inputs")
        return self


class FlowFile(FileModel):
    advice = FLOW

    name: Annotated[Line, without_expressions("names of flows")] | None = Field(
        None, description="By default, the file's stem."
    )
    on: On = Field(Triggers.model_construct(), description="What starts the flow, besides people.")
    inputs: Inputs = Field({}, description="Values for a run.")
    outputs: Values = Field({}, description="Values for a flow that uses this one.")
    env: Environment = Field({}, description="Variables for every job.")
    github: bool = Field(False, description="Give steps GitHub's variables and default shell.")
    concurrency: Group = Field(None, description="A group in which one run goes on at a time.")
    jobs: Mapping[JobKey, JobHead] = Field(min_length=1)

    @model_validator(mode="after")
    def _inputs_can_be_filled(self) -> Self:
        check_distinct("inputs", self.inputs, "inputs")
        if self.on.pull_request or self.on.push or self.on.schedule:
            for name, declared in self.inputs.items():
                if declared.required and declared.default is None:
                    raise BadValueError(
                        "nobody can fill this in when `on:` starts the flow; give it a `default`",
                        *("inputs", name),
                    )
        return self


class _WholeFlow(FlowFile):
    jobs: Mapping[JobKey, Job] = Field(min_length=1)


class _AsWritten(GenerateJsonSchema):
    """Leaves out what describes the models rather than the file: None, defaults and titles."""

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    schema = _WholeFlow.model_json_schema(schema_generator=_AsWritten)
    schema["$defs"]["Step"]["oneOf"] = [
        {
            "required": [kind],
            "propertyNames": {"enum": [kind, *KEYS_OF_ANY_STEP, *kind.traits.keys]},
        }
        for kind in StepKind
    ] + [{"required": ["uses"], "propertyNames": {"enum": list(KEYS_WITH_USES)}}]
    schema["$defs"]["Job"] |= {"if": {"required": ["uses"]}, "else": {"required": ["steps"]}}
    schema["patternProperties"] = {"^x-": {}}
    schema["properties"]["steps"] = schema["$defs"]["Job"]["properties"]["steps"]
    of_a_list = {"anyOf": [{"enum": list(StepsFile.model_fields)}, {"pattern": "^x-"}]}
    schema |= {"if": {"required": ["steps"]}, "then": {"propertyNames": of_a_list}}
    schema["else"] = {"required": schema.pop("required")}
    return {"$schema": _AsWritten.schema_dialect, **schema, "title": "rigci flow"}
