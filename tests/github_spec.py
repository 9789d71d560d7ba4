"""GitHub's own descriptions of its REST API and its webhooks, from the npm packages."""

import functools
import json
import re

import jsonschema
import referencing
from referencing.jsonschema import DRAFT7

from tests.programs import TOOLS, missing

PACKAGES = TOOLS / "github" / "node_modules" / "@octokit"
PLAIN_VALUES = {"integer": 1, "number": 1, "boolean": False, "array": []}
FORMATS = {
    "date-time": "2026-01-01T00:00:00Z",
    "uri": "https://github.example/",
    "uri-template": "https://github.example/",
}


class Schemas:
    def __init__(self, document):
        self.document = document
        self._registry = referencing.Registry().with_resource("", DRAFT7.create_resource(document))

    def resolve(self, node):
        while "$ref" in node:
            names = node["$ref"].split("/")[1:]
            node = functools.reduce(dict.__getitem__, names, self.document)
        return node

    def problems(self, schema, value):
        resolver = self._registry.resolver()
        errors = jsonschema.Draft7Validator(schema, _resolver=resolver).iter_errors(value)
        return [f"{error.json_path}: {error.message[:200]}" for error in errors]

    def fill(self, schema, given=...):
        """`given`, with a plain value for each field that the schema requires and it lacks."""
        schema = self.resolve(schema)
        if given is None or (given is ... and not self.problems(schema, None)):
            return None
        choices = schema.get("anyOf") or schema.get("oneOf")
        if choices and "properties" not in schema:
            filled = [self.fill(choice, given) for choice in choices]
            fitting = (v for c, v in zip(choices, filled, strict=True) if not self.problems(c, v))
            return next(fitting, filled[0])
        for part in schema.get("allOf", ()):
            given = self.fill(part, given)
        kinds = schema.get("type", "object")
        kinds = [kinds] if isinstance(kinds, str) else kinds
        if isinstance(given, list):
            return [self.fill(schema.get("items", {}), item) for item in given]
        if given is not ... and not isinstance(given, dict):
            return given
        if given is ... and "enum" in schema:
            return schema["enum"][0]
        if given is ... and "object" not in kinds:
            return PLAIN_VALUES.get(kinds[0], FORMATS.get(schema.get("format"), "x"))
        fields = dict.fromkeys(schema.get("required", ()), ...) | ({} if given is ... else given)
        known = schema.get("properties", {})
        return {name: self.fill(known.get(name, {}), value) for name, value in fields.items()}


class RestSpec(Schemas):
    def operation(self, method, template):
        return self.document["paths"][template][method.lower()]

    def request_problems(self, operation, query, body):
        declared = [self.resolve(parameter) for parameter in operation.get("parameters", ())]
        schemas = {each["name"]: each["schema"] for each in declared if each["in"] == "query"}
        problems = [f"no query parameter {name}" for name in query.keys() - schemas.keys()]
        for name in query.keys() & schemas.keys():
            is_number = schemas[name].get("type") == "integer"
            problems += self.problems(schemas[name], int(query[name]) if is_number else query[name])
        if "requestBody" not in operation:
            return problems + (["takes no body"] if body else [])
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        if "properties" in schema:
            problems += [f"no field {name}" for name in body.keys() - schema["properties"].keys()]
        return problems + self.problems(schema, body)

    def reply_schema(self, operation, status):
        response = self.resolve(operation["responses"][str(status)])
        return response["content"]["application/json"]["schema"]


def _as_json_schema(node):
    """OpenAPI 3.0 says `nullable` where JSON Schema has a type."""
    if node.get("nullable") is True and isinstance(node.get("type"), str):
        node["type"] = [node["type"], "null"]
        if "enum" in node:
            node["enum"] = [*node["enum"], None]
    elif node.get("nullable") is True:
        return {"anyOf": [node, {"type": "null"}]}
    return node


def _load(name):
    if not (PACKAGES / name).exists():
        missing(f"@octokit/{name}")
    return json.loads((PACKAGES / name).read_bytes(), object_hook=_as_json_schema)


@functools.cache
def rest_spec(enterprise=False):
    name = "ghes-3.19" if enterprise else "api.github.com"
    return RestSpec(_load(f"openapi/generated/{name}.json"))


@functools.cache
def webhook_spec():
    return Schemas(_load("webhooks-schemas/schema.json"))


def webhook_payload(event, **fields):
    """A whole, valid payload with these fields."""
    name = f"{event}${fields.get('action', 'event')}"
    schema = {"$ref": f"#/definitions/{name}"}
    payload = webhook_spec().fill(schema, fields)
    problems = webhook_spec().problems(schema, payload)
    assert not problems, problems
    return payload


def path_pattern(template):
    return re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template))
