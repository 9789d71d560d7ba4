"""The JSON Schema of a flow file, for editors."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field
from pydantic.json_schema import GenerateJsonSchema

from flows.schema.flow import FlowFile, JobKey
from flows.schema.job import Job
from flows.schema.step import KEYS_BY_KIND, KEYS_OF_ANY_STEP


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
        {"required": [kind], "propertyNames": {"enum": [kind, *KEYS_OF_ANY_STEP, *keys]}}
        for kind, keys in KEYS_BY_KIND.items()
    ]
    return {"$schema": _AsWritten.schema_dialect, **schema, "title": "rigci flow"}
