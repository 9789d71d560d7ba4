"""The acts of a `console` step, as the file has them."""

import re
from math import prod
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rigci.flows.schema.values import Duration, Text, Variable, also
from rigci.flows.yamlfile import BadValueError, FileModel

Wanted = Annotated[Text, Field(min_length=1, max_length=1000)]


def _pattern(text: str) -> str:
    # A worker's matcher spells out each repeat, and would run out of memory.
    counts = re.findall(r"(\)?)\s*\{(\d{1,50})", text)
    nested = prod(max(int(count), 1) for of_group, count in counts if of_group)
    if nested * max(sum(int(count) for of_group, count in counts if not of_group), 1) > 20_000:
        raise BadValueError("this repeats too often; write `+` in place of a large count")
    try:
        matches_anything = re.compile(text.encode()).fullmatch(b"")
    except (re.error, RecursionError, OverflowError) as error:
        raise BadValueError(
            f"this is no regular expression ({error}); for plain text, use `expect`"
        ) from None
    if matches_anything:
        raise BadValueError("this matches even when nothing is printed; make it need some text")
    return text


Pattern = Annotated[Wanted, AfterValidator(_pattern)]


class Act(FileModel):
    may_be_bare = frozenset({"send"})

    expect: Wanted | None = Field(None, description="Wait for this plain text.")
    match: Pattern | None = Field(None, description="Wait for this regular expression.")
    send: Annotated[Text, Field(max_length=4000)] | None = Field(
        None, description="Type this, and a newline."
    )
    send_env: Variable | None = Field(None, description="Likewise, the value of this variable.")
    fail: Pattern | None = Field(None, description="Fail if this regular expression matches.")
    timeout: Duration | None = Field(None, description="How long this wait may take.")

    @property
    def keys(self) -> set[str]:
        return {name.replace("_", "-") for name, value in self if value is not None}

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        acts = sorted(self.keys - {"fail", "timeout"})
        if acts[1:]:
            raise BadValueError(f"this has both `{acts[0]}` and `{acts[1]}`; give each its own `-`")
        if not (acts or self.fail):
            raise BadValueError("this does nothing; give it `expect`, `match`, `send` or `fail`")
        waits = self.expect or self.match
        for key in sorted(self.keys & {"fail", "timeout"}):
            if not waits and (acts or key == "timeout"):
                raise BadValueError(f"`{key}` goes with an `expect` or a `match` here", key)
        return self


def _one_is_a_list(value: Any) -> Any:
    if isinstance(value, str):
        raise BadValueError("write a list, as in [{expect: '=> '}, {send: version}]")
    return [value] if isinstance(value, dict) else value


Dialogue = Annotated[
    tuple[Act, ...],
    Field(max_length=200),
    BeforeValidator(_one_is_a_list),
    also({"type": "object"}),
]
