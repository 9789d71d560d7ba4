"""The top level of a flow file, and the whole file's JSON Schema for editors."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from pydantic.json_schema import GenerateJsonSchema

from rigci.flows.expressions import check_distinct
from rigci.flows.schema import github
from rigci.flows.schema.events import On, Triggers
from rigci.flows.schema.job import Job, JobHead
from rigci.flows.schema.step import KEYS_OF_ANY_STEP
from rigci.flows.schema.values import (
    BARE,
    Environment,
    Line,
    Many,
    Name,
    Text,
    also,
    spelled,
    without_expressions,
)
from rigci.flows.wire.spec import StepKind
from rigci.flows.yamlfile import BadValueError, FileModel, describe

JobKey = Annotated[
    str, spelled(r"\w[\w.-]{0,99}", "a job's name; use up to 100 letters, digits, _ . and -")
]


class Input(FileModel):
    advice = github.INPUT
    may_be_bare = frozenset({"default"})

    default: Annotated[Text, without_expressions("defaults")] | None = None
    description: Text = ""
    required: bool = Field(False, description="Without a default, a run must give a value.")
    options: Many[Text] = Field((), description="The only values allowed.")

    @model_validator(mode="before")
    @classmethod
    def _not_a_bare_default(cls, data: Any) -> Any:
        if data and isinstance(data, str) and type(data) is str:
            raise BadValueError(f"an input has keys; write {{default: {describe(data)}}}")
        return data

    @model_validator(mode="after")
    def _default_is_an_option(self) -> Self:
        if self.options and self.default is not None and self.default not in self.options:
            raise BadValueError("the default is not among `options`; add it there", "default")
        return self


class FlowFile(FileModel):
    advice = github.FLOW

    name: Annotated[Line, without_expressions("names of flows")] | None = Field(
        None, description="By default, the file's stem."
    )
    on: On = Field(Triggers.model_construct(), description="What starts the flow, besides people.")
    inputs: dict[Name, Annotated[Input, also(BARE)]] = Field({}, description="Values for a run.")
    env: Environment = Field({}, description="Variables for every job.")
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
    ]
    return {"$schema": _AsWritten.schema_dialect, **schema, "title": "rigci flow"}
