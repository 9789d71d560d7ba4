"""The kinds of value in a flow file, each with its check and its JSON Schema."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema, WithJsonSchema

from rigci.flows import fields
from rigci.flows.paths import is_relative
from rigci.flows.yamlfile import BadValueError, describe

T = TypeVar("T")

YES, NO = ("true", "yes", "on"), ("false", "no", "off")
_EXPRESSION = {"type": "string", "pattern": r"\$\{\{.+\}\}"}


def also(*others: dict[str, Any]) -> GetPydanticSchema:
    """Adds to the JSON Schema the other spellings that a validator accepts."""
    return GetPydanticSchema(
        get_pydantic_json_schema=lambda schema, handler: {"anyOf": [handler(schema), *others]}
    )


def spelled(pattern: str, rule: str) -> AfterValidator:
    compiled = re.compile(pattern)

    def check(text: str) -> str:
        if not compiled.fullmatch(text):
            raise BadValueError(f"{describe(text)} is not {rule}")
        return text

    return AfterValidator(check)


def without_expressions(what: str) -> AfterValidator:
    return spelled(r"(?s)(?!.*\$\{\{).*", f"plain text; {what} hold no expressions")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise BadValueError("this is empty; give it a value")
    return text


def _inside(path: str) -> str:
    plain = path.removeprefix("!")
    if not is_relative(plain):
        raise BadValueError(
            f"{describe(path)} leads out of the job's folder; use a relative path without '..'"
        )
    if plain.startswith("~/"):
        raise BadValueError(
            f"~ is not expanded in {describe(path)}; "
            "copy the files into the workspace in a `run` step"
        )
    if re.match(r"\$\{?[A-Za-z_]", plain):
        raise BadValueError(
            f"variables are not expanded in {describe(path)}; "
            "use ${{ inputs.NAME }}, or copy the files into the workspace in a `run` step"
        )
    return path


def _can_match(globs: tuple[str, ...]) -> tuple[str, ...]:
    if globs and all(glob.startswith("!") for glob in globs):
        raise BadValueError("this matches nothing; add a glob without `!`, such as '**', first")
    return globs


def _inside_or_absolute(path: str) -> str:
    return path if re.match(r"/|[A-Za-z]:[/\\]", path) else _inside(path)


def _list_schema(schema: Any, handler: Any) -> dict[str, Any]:
    array = handler(schema)
    return {"anyOf": [array, array["items"]]}


BARE = {"type": "null"}
OR_EXPRESSION = also(_EXPRESSION)
OR_FLAG = also({"type": "boolean"}, {"enum": [*YES, *NO]}, _EXPRESSION)

# Other YAML readers, such as an editor's, see numbers and booleans where rigci sees text.
Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean", "null"]})]
Filled = Annotated[
    str, AfterValidator(_not_blank), WithJsonSchema({"type": ["string", "number", "boolean"]})
]
Line = Annotated[Filled, spelled(r"[^\x00-\x1f\x7f]{1,200}", "one line of up to 200 characters")]
InnerPath = Annotated[Filled, AfterValidator(_inside)]
Folder = Annotated[Filled, AfterValidator(_inside_or_absolute)]
Variable = Annotated[
    str, spelled(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name; use letters, digits and _")
]
Name = Annotated[
    str, spelled(r"[A-Za-z_][A-Za-z0-9_-]{0,99}", "a name; use up to 100 letters, digits, _ and -")
]
Flag = Annotated[bool, also({"enum": [*YES, *NO]}, _EXPRESSION)]
Duration = Annotated[
    fields.Duration,
    WithJsonSchema({"type": "string", "pattern": f"^{fields.DURATION_PATTERN}$"}),
    OR_EXPRESSION,
]
Retries = Annotated[int, Field(ge=0, le=100), OR_EXPRESSION]
Many = Annotated[
    tuple[T, ...],
    BeforeValidator(fields.one_or_more),
    GetPydanticSchema(get_pydantic_json_schema=_list_schema),
]
FileGlobs = Annotated[Many[InnerPath], AfterValidator(_can_match)]
Environment = dict[Variable, Text]
Condition = Annotated[
    Filled, spelled(r"(?s).{1,21000}", "an expression of up to 21,000 characters")
]
Values = dict[Name, Text]
UsedFile = Annotated[Filled, WithJsonSchema({"type": "string", "pattern": r"^\./.+\.ya?ml$"})]
